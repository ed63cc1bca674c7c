"""What the ledgers of all the blocks come to."""

import re
from collections import Counter

import numpy as np
import pandas as pd

from spurious_utils.shortcuts import _batch
from spurious_utils.shortcuts._batch import Batch
from spurious_utils.shortcuts._search.ledger import Ledger

_BYTES_OF_FLIPS = 4_000_000
_FEWEST_FLIPS = 12
_LEFT_UNKNOWN = re.compile(r"(?<=counted in c_upper: )\d+")
_NO_VERIFIER = "No verifier applies"
_IDLE = "changed no row"


class Tally:
    """A verdict and two labels for each row. Of a stream, only the first flips keep their rows."""

    def __init__(self, *, is_stream: bool) -> None:
        self._is_stream, self.rows, self._blocks = is_stream, 0, 0
        self._columns: list[tuple[np.ndarray, ...]] = []
        self._examples: list[tuple[Batch, Batch]] = []
        self._stages: dict[str, np.ndarray] = {}
        self._notes: Counter[str] = Counter()
        self._left_unknown: Counter[str] = Counter()

    def add(self, ledger: Ledger, prediction: np.ndarray) -> None:
        rows, members, flipped_to = ledger.flips()
        self._columns.append((ledger.verdict, ledger.y, prediction, flipped_to))
        self._keep_examples(ledger.X, rows, members)
        self._add_stages(ledger)
        for note in dict.fromkeys(ledger.notes):
            count = _LEFT_UNKNOWN.search(note)
            note = _LEFT_UNKNOWN.sub("0", note)
            self._notes[note] += 1
            self._left_unknown[note] += int(count[0]) if count else 0
        self.rows += len(ledger.X)
        self._blocks += ledger.share("wrong") < 1

    def distrust(self, why: str) -> None:
        """Withdraw every proof, for a reason that the ledgers could not see."""
        self._notes[f"{_NO_VERIFIER}, because {why}."] += 1

    def columns(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """Return each row's verdict, label and prediction, and each flip's new prediction."""
        verdict, y, prediction, flipped_to = map(np.concatenate, zip(*self._columns, strict=True))
        if self._is_distrusted():
            verdict[verdict == "safe"] = "unknown"
        return verdict, y, prediction, flipped_to

    def examples(self) -> tuple[Batch, Batch]:
        """Return the flipped rows that were kept, and the members that flip them."""
        filled = [pair for pair in self._examples if len(pair[0])] or self._examples[:1]
        rows, members = zip(*filled, strict=True)
        return _batch.stack(rows), _batch.stack(members)

    def stages(self) -> pd.DataFrame:
        names = pd.Index(list(self._stages), name="stage")
        tried, flipped, proved, seconds = np.reshape(list(self._stages.values()), (-1, 4)).T
        right = np.sum(self.columns()[0] != "wrong")
        table = {
            "rows": tried.astype(int),
            "c_lower": flipped.cumsum() / self.rows,
            "c_upper": (right - proved.cumsum() * (not self._is_distrusted())) / self.rows,
            "seconds": seconds,
        }
        return pd.DataFrame(table, names)

    def notes(self) -> list[str]:
        return [
            _LEFT_UNKNOWN.sub(str(self._left_unknown[note]), note)
            for note, blocks in self._notes.items()
            if _IDLE not in note or blocks >= self._blocks
        ]

    def _is_distrusted(self) -> bool:
        # Whatever one block showed about the model or the set holds for the others too.
        return any(note.startswith(_NO_VERIFIER) for note in self._notes)

    def _keep_examples(self, X: Batch, rows: np.ndarray, members: Batch) -> None:
        if self._is_stream:
            most = max(_FEWEST_FLIPS, _BYTES_OF_FLIPS // _batch.bytes_in_row(X))
            room = most - sum(len(kept) for kept, _ in self._examples)
            all_kept = most - room == sum(len(block[3]) for block in self._columns[:-1])
            rows = rows[: max(room, 0) * all_kept]
            members = _batch.take(members, np.arange(len(rows)))
        if len(rows) or not self._examples:
            self._examples.append((_batch.take(X, rows), members))

    def _add_stages(self, ledger: Ledger) -> None:
        """Blocks stop at different stages, so add up what each stage settled, not its bracket."""
        before = np.array([0, np.sum(ledger.verdict != "wrong")])
        for stage in ledger.stages:
            after = np.rint(len(ledger.X) * np.array([stage["c_lower"], stage["c_upper"]]))
            flipped, proved = (after - before) * [1, -1]
            totals = self._stages.setdefault(str(stage["stage"]), np.zeros(4))
            totals += np.array([stage["rows"], flipped, proved, stage["seconds"]])
            before = after
