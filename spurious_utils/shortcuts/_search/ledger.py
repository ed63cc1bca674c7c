"""What is known about each row so far, and what each stage of the search cost."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

import numpy as np

from spurious_utils.shortcuts import _batch
from spurious_utils.shortcuts._batch import Batch
from spurious_utils.shortcuts._models.base import Classifier
from spurious_utils.shortcuts._sets.base import ConvexSet
from spurious_utils.shortcuts._sets.columns import write_numbers
from spurious_utils.shortcuts._sets.region import Region
from spurious_utils.shortcuts._verifiers.base import Task, Verifier

_PROBE_ROWS = 32


@dataclass(frozen=True)
class Effort:
    """What a search may spend, and where its randomness comes from."""

    draws: int
    steps: int
    time_limit: float
    rng: np.random.Generator
    time_share: float = 1.0
    # Reading a model is costly, so it is done once for each kind of table.
    verifiers: dict[str, Verifier] = field(default_factory=dict)
    # Likewise the check that it is repeatable.
    repeatable: set[Classifier] = field(default_factory=set)


class Ledger:
    """Each row is "wrong" as it stands, "flipped" by a member, proved "safe", or "unknown"."""

    def __init__(
        self,
        classifier: Classifier,
        X: Batch,
        y: np.ndarray,
        prediction: np.ndarray,
        effort: Effort,
    ) -> None:
        self.classifier, self.X, self.y, self.effort = classifier, X, y, effort
        self.verdict = np.where(prediction == y, "unknown", "wrong")
        # For each stage: the rows that it tried, flipped and proved safe, and its seconds.
        self.stages: dict[str, np.ndarray] = {}
        self.notes: list[str] = []
        self.idle: list[str] = []  # The parts of the set that changed no row.
        self.doubt = ""  # Why nothing can be proved, for any row.
        self.why_open = ""  # Failing that, why some rows are still unknown.
        self._settled = np.zeros(2)
        self._flips = [(np.arange(0), _batch.take(X, np.arange(0)), prediction[:0])]

    def count(self, verdict: str) -> int:
        return int(np.sum(self.verdict == verdict))

    def open_rows(self) -> np.ndarray:
        return np.flatnonzero(self.verdict == "unknown")

    def open_batches(self, size: int = 0) -> Iterator[tuple[np.ndarray, Batch]]:
        """Yield the numbers and inputs of the rows that are still unknown."""
        for rows in _batch.chunks(self.open_rows(), size or self.classifier.batch_size):
            yield rows, _batch.take(self.X, rows)

    def open_tasks(self, spurious: ConvexSet, size: int = 0) -> Iterator[tuple[np.ndarray, Task]]:
        for rows, X in self.open_batches(size):
            yield rows, Task(X, spurious._region(X), self.y[rows])

    def probe(self) -> Batch:
        """Return a few rows, spread over X, for quick checks."""
        spread = np.linspace(0, len(self.X) - 1, _PROBE_ROWS).astype(int)
        return _batch.take(self.X, np.unique(spread))

    def try_members(self, rows: np.ndarray, members: Batch) -> None:
        """Show the real model one member for each row. Only this can mark a row as flipped."""
        prediction = self.classifier.predict(members)
        flips = np.flatnonzero(prediction != self.y[rows])
        if len(flips):
            self.verdict[rows[flips]] = "flipped"
            self._flips.append((rows[flips], _batch.take(members, flips), prediction[flips]))

    def try_values(self, rows: np.ndarray, region: Region, values: Batch) -> None:
        """The same for values of a region's columns, which are first moved into the region."""
        inside = region.project(_batch.like(_batch.to_numpy(values), region.low))
        X = _batch.take(self.X, rows)
        self.try_members(rows, write_numbers(X, region.columns, inside))

    def part(self, rows: np.ndarray, X: Batch, effort: Effort) -> "Ledger":
        """Start a search from one member of each of these rows, which the model gets right."""
        return Ledger(self.classifier, X, self.y[rows], self.y[rows], effort)

    def take_flips(self, rows: np.ndarray, part: "Ledger") -> None:
        flipped, members, _ = part.flips()
        if len(flipped):
            self.try_members(rows[flipped], members)
        self.notes += [note for note in part.notes if note not in self.notes]

    def mark_safe(self, rows: np.ndarray) -> None:
        self.verdict[rows[self.verdict[rows] == "unknown"]] = "safe"

    def flips(self) -> tuple[np.ndarray, Batch, np.ndarray]:
        """Return the flipped rows in order, the members that flip them, and the wrong labels."""
        rows, members, labels = zip(*(self._flips[1:] or self._flips), strict=True)
        order = np.argsort(np.concatenate(rows))
        return (
            np.concatenate(rows)[order],
            _batch.take(_batch.stack(members), order),
            np.concatenate(labels)[order],
        )

    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        """Record what a stage settled, unless no row was left for it."""
        tried, start = self.count("unknown"), time.perf_counter()
        yield
        if tried:
            before, self._settled = self._settled, np.array([*map(self.count, ("flipped", "safe"))])
            self.stages[name] = np.r_[tried, self._settled - before, time.perf_counter() - start]
