"""What the ledgers of all the blocks come to."""

from collections import Counter

import numpy as np
import pandas as pd

from spurious_utils.shortcuts import _batch
from spurious_utils.shortcuts._batch import Batch
from spurious_utils.shortcuts._search.ledger import Ledger

_BYTES_OF_FLIPS = 4_000_000
_FEWEST_FLIPS = 12


class Tally:
    """A verdict and two labels for each row. Of a stream, only the first flips keep their rows.

    A doubt that one block raises withdraws every proof. So source and target share ``doubts``.
    """

    def __init__(self, doubts: list[str], *, is_stream: bool) -> None:
        self._doubts, self._is_stream = doubts, is_stream
        self._columns: list[tuple[np.ndarray, ...]] = []
        self._examples: list[tuple[Batch, Batch]] = []
        self._room: int | None = None
        self._stages: dict[str, np.ndarray] = {}
        self._notes: dict[str, None] = {}
        self._idle: list[str] | None = None
        self._left_open: Counter[str] = Counter()

    def add(self, ledger: Ledger, prediction: np.ndarray) -> None:
        rows, members, flipped_to = ledger.flips()
        self._columns.append((ledger.verdict, ledger.y, prediction, flipped_to))
        self._keep_examples(ledger.X, rows, members)
        for name, counts in ledger.stages.items():
            self._stages[name] = self._stages.get(name, 0) + counts
        self._notes |= dict.fromkeys(ledger.notes)
        self._left_open[ledger.why_open] += ledger.count("unknown")
        if ledger.count("wrong") < len(ledger.X):
            self._idle = [part for part in ledger.idle if self._idle is None or part in self._idle]
        if not self._doubts and (doubt := ledger.classifier.doubt() or ledger.doubt):
            self._doubts.append(doubt)

    def columns(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """Return each row's verdict, label and prediction, and each flip's new prediction."""
        verdict, y, prediction, flipped_to = map(np.concatenate, zip(*self._columns, strict=True))
        if self._doubts:
            verdict[verdict == "safe"] = "unknown"
        return verdict, y, prediction, flipped_to

    def examples(self) -> tuple[Batch, Batch]:
        """Return the flipped rows that were kept, and the members that flip them."""
        filled = [pair for pair in self._examples if len(pair[0])] or self._examples[:1]
        rows, members = zip(*filled, strict=True)
        return _batch.stack(rows), _batch.stack(members)

    def stages(self) -> pd.DataFrame:
        tried, flipped, proved, seconds = np.reshape(list(self._stages.values()), (-1, 4)).T
        right = self.columns()[0] != "wrong"
        table = {
            "rows": tried.astype(int),
            "c_lower": flipped.cumsum() / len(right),
            "c_upper": (right.sum() - proved.cumsum() * (not self._doubts)) / len(right),
            "seconds": seconds,
        }
        return pd.DataFrame(table, pd.Index(list(self._stages), name="stage"))

    def notes(self) -> list[str]:
        notes = [f"{part} changed no row that it was given." for part in self._idle or []]
        if not self._doubts:
            notes += [
                f"Rows left unknown, and counted in c_upper: {count}, because {why}."
                for why, count in self._left_open.items()
                if why and count
            ]
        elif "unknown" in self.columns()[0]:
            notes.append(
                f"No verifier applies, because {self._doubts[0]}. So c_upper is the trivial bound, "
                "1 − error. A search that finds few flips guarantees nothing."
            )
        return [*notes, *self._notes]

    def _keep_examples(self, X: Batch, rows: np.ndarray, members: Batch) -> None:
        if self._is_stream:
            if self._room is None:
                self._room = max(_FEWEST_FLIPS, _BYTES_OF_FLIPS // _batch.bytes_in_row(X))
            rows = rows[: self._room]
            members, self._room = _batch.take(members, np.arange(len(rows))), self._room - len(rows)
        if len(rows) or not self._examples:
            self._examples.append((_batch.take(X, rows), members))
