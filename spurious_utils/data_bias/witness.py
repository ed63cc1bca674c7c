"""A training set in the bias model that changes a prediction."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from spurious_utils._display import PrintsAsTable
from spurious_utils._inputs import Rows, read_rows
from spurious_utils.data_bias._problem.edit import Edit
from spurious_utils.data_bias._problem.training_set import TrainingSet, number_labels

CHANGE_COLUMNS = ("change", "row", "old label", "new label")
_ROWS_SHOWN = 10


@dataclass(frozen=True, repr=False, eq=False)
class Witness(PrintsAsTable):
    """The rows to add, flip or remove so that the tree predicts otherwise.

    ``len(witness)`` is the number of changed rows. It is within the budget, and need not be the
    least that works: `find_budgets` looks for that.

    Attributes
    ----------
    prediction
        The test row's class after the change.
    random_state : int
        The seed of the scikit-learn tree that confirmed it. It matters only where splits tie.
    """

    prediction: Any
    random_state: int
    _edit: Edit
    _train: TrainingSet

    def __len__(self) -> int:
        return len(self._edit.added) + len(self._edit.flipped) + len(self._edit.removed)

    def to_frame(self) -> pd.DataFrame:
        """Return one line for each changed row: what happens to it, then its cells.

        ``row`` is a position in the training set. If a feature shares its name with one of the
        first four columns, the name appears twice. A row that one term adds and another flips, or
        that one flips and another removes, shows only the outcome, and counts against both budgets.
        """
        edit, train = self._edit, self._train
        flips, classes = np.argsort(edit.flipped), train.classes.tolist()
        lines = [("add", None, None, classes[new]) for new in edit.added_labels]
        lines += [
            ("flip", row, classes[train.y[row]], classes[new])
            for row, new in zip(edit.flipped[flips], edit.flipped_labels[flips], strict=True)
        ]
        lines += [("remove", row, classes[train.y[row]], None) for row in np.sort(edit.removed)]
        what = pd.DataFrame(lines, columns=list(CHANGE_COLUMNS), dtype=object)
        what["row"] = what["row"].astype("Int64")
        existing = train.X[what["row"].dropna().to_numpy(dtype=int)]
        features = train.encoding.decode(np.vstack([edit.added, existing]))
        return pd.concat([what, features], axis=1)

    def describe(self) -> str:
        """Return the change in a few words, such as ``"add 3, flip 1"``."""
        edit = self._edit
        sizes = {"add": edit.added, "flip": edit.flipped, "remove": edit.removed}
        changes = ", ".join(f"{verb} {len(rows)}" for verb, rows in sizes.items() if len(rows))
        return changes or "break a tie between splits the other way"

    def apply(self, X_train: Rows, y_train: Rows) -> tuple[Rows, Rows]:
        """Return changed copies of the training set that was certified.

        Added rows come last. Any data frame comes back as pandas', with a new index. If the
        table has text or empty cells, pass it through `Certification.encode` before a refit.
        """
        train, X_train = self._train, read_rows(X_train, "X_train")
        given = train.encoding.read(X_train, "X_train")
        labels, classes = number_labels(y_train, len(given))
        if not (np.array_equal(given, train.X) and np.array_equal(labels, train.y)):
            raise ValueError(
                "This witness belongs to another training set. "
                "Pass the X_train and y_train that were certified, in the same order."
            )
        X, codes = self._edit.apply(train.X, train.y)
        y, frame = classes[codes], train.encoding.decode(X)
        if isinstance(y_train, pd.Series):
            y = pd.Series(y, name=y_train.name, dtype=y_train.dtype)
        if isinstance(X_train, pd.DataFrame):
            return frame.reindex(columns=X_train.columns) if train.encoding.named else frame, y
        return frame.to_numpy(dtype=object if train.encoding.text_columns else float), y

    def _summary(self) -> tuple[str, pd.DataFrame, list[str]]:
        title = f"Witness: {self.describe()}"
        table = self.to_frame().head(_ROWS_SHOWN).astype(object).dropna(axis=1, how="all")
        notes = [f"The tree then predicts {self.prediction!r}."]
        if len(self) > _ROWS_SHOWN:
            notes.append(f"These are the first {_ROWS_SHOWN} rows; to_frame() gives all.")
        return title, table.where(table.notna(), ""), notes
