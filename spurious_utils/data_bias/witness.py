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
    """The rows to add, flip or remove so that the model predicts otherwise.

    ``len(witness)`` is the number of changed rows. It is within the budget, and need not be the
    least that works: `find_budgets` looks for that.

    Attributes
    ----------
    prediction
        The test row's class after the change.
    random_state : int
        The seed of the tree or the ensemble that confirmed it. To a tree it matters only where
        splits tie, and to a ridge classifier not at all.
    """

    prediction: Any
    random_state: int
    _edit: Edit
    _train: TrainingSet
    _learner: str = "tree"

    def __len__(self) -> int:
        return len(self._edit.added) + len(self._edit.flipped) + len(self._edit.removed)

    def to_frame(self) -> pd.DataFrame:
        """Return one line for each changed row: what happens to it, then its cells.

        ``row`` is a position in the training set. If a feature shares its name with one of the
        first four columns, the name appears twice. A row that one term adds and another flips, or
        that one flips and another removes, shows only the outcome, and counts against both budgets.
        """
        return list_changes([self])

    def _lines(self) -> list[tuple]:
        edit, train = self._edit, self._train
        flips, classes = np.argsort(edit.flipped), train.classes.tolist()
        lines: list[tuple] = [("add", None, None, classes[new]) for new in edit.added_labels]
        lines += [
            ("flip", row, classes[train.y[row]], classes[new])
            for row, new in zip(edit.flipped[flips], edit.flipped_labels[flips], strict=True)
        ]
        lines += [("remove", row, classes[train.y[row]], None) for row in np.sort(edit.removed)]
        return lines

    def _record(self) -> dict[str, object]:
        """Return all that a replay needs. Training rows are given by position alone."""
        edit, classes, added = self._edit, self._train.classes, []
        if len(edit.added):
            cells = self._train.table(edit.added, np.full(len(edit.added), -1)).to_dict("records")
            labels = classes[edit.added_labels]
            added = [{"cells": c, "label": label} for c, label in zip(cells, labels, strict=True)]
        flips = zip(edit.flipped, classes[edit.flipped_labels], strict=True)
        return {
            "prediction": self.prediction,
            "random_state": self.random_state,
            "add": added,
            "flip": [{"row": row, "label": label} for row, label in flips],
            "remove": edit.removed,
        }

    def describe(self) -> str:
        """Return the change in a few words, such as ``"add 3, flip 1"``."""
        edit = self._edit
        sizes = {"add": edit.added, "flip": edit.flipped, "remove": edit.removed}
        changes = ", ".join(f"{verb} {len(rows)}" for verb, rows in sizes.items() if len(rows))
        return changes or "break a tie between splits the other way"

    def apply(self, X_train: Rows, y_train: Rows) -> tuple[Rows, Rows]:
        """Return changed copies of the training set that was certified.

        Added rows come last. Any data frame comes back as pandas', with a new index. To
        replay the witness, fit ``sklearn.base.clone(result.model)`` on them, for a tree after
        ``set_params(model__random_state=witness.random_state)``.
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
        rows = np.delete(np.arange(len(train.y)), self._edit.removed)
        rows = np.append(rows, np.full(len(self._edit.added), -1))
        y, frame = classes[codes], train.table(X, rows)
        if isinstance(y_train, pd.Series):
            y = pd.Series(y, name=y_train.name, dtype=y_train.dtype)
        if isinstance(X_train, pd.DataFrame):
            by_name = train.encoding.named and set(X_train.columns) <= set(frame.columns)
            return frame.reindex(columns=X_train.columns) if by_name else frame, y
        rounds = train.own_cells is not None and X_train.dtype.kind in "iuO"
        if train.encoding.text_columns or rounds:
            return frame.astype(object).to_numpy(), y
        return frame.to_numpy(dtype=float), y

    def _summary(self) -> tuple[str, pd.DataFrame, list[str]]:
        title = f"Witness: {self.describe()}"
        table = self.to_frame().head(_ROWS_SHOWN).astype(object).dropna(axis=1, how="all")
        notes = [f"The {self._learner} then predicts {self.prediction!r}."]
        if len(self) > _ROWS_SHOWN:
            notes.append(f"These are the first {_ROWS_SHOWN} rows; to_frame() gives all.")
        return title, table.where(table.notna(), ""), notes


def list_changes(witnesses: list[Witness]) -> pd.DataFrame:
    """Return the changed rows of some witnesses of one training set, one after another."""
    train = witnesses[0]._train
    lines = [line for witness in witnesses for line in witness._lines()]
    what = pd.DataFrame(lines, columns=list(CHANGE_COLUMNS), dtype=object)
    what["row"] = what["row"].astype("Int64")
    rows = what["row"].fillna(-1).to_numpy(dtype=int)
    features = train.X[rows]
    features[rows < 0] = np.vstack([witness._edit.added for witness in witnesses])
    return pd.concat([what, train.table(features, rows)], axis=1)
