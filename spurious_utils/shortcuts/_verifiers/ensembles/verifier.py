"""The verifier of decision trees, forests and boosted trees."""

import time
from dataclasses import dataclass
from typing import Self

import numpy as np

from spurious_utils.shortcuts._batch import Batch
from spurious_utils.shortcuts._sets.columns import read_numbers, write_numbers
from spurious_utils.shortcuts._sets.region import Region
from spurious_utils.shortcuts._verifiers import base
from spurious_utils.shortcuts._verifiers.base import Findings, Stage, Task, Verifier
from spurious_utils.shortcuts._verifiers.ensembles.forest import Forest, pack
from spurious_utils.shortcuts._verifiers.ensembles.read_lightgbm import read_lightgbm
from spurious_utils.shortcuts._verifiers.ensembles.read_sklearn import read_sklearn
from spurious_utils.shortcuts._verifiers.ensembles.read_xgboost import read_xgboost
from spurious_utils.shortcuts._verifiers.ensembles.trees import Ensemble
from spurious_utils.shortcuts._verifiers.head import Head, Opaque

# In twigs for each row: a few hundredths of a second.
_QUICK_WORK = 2e6
_ROWS_AT_ONCE = 2048
_ROWS_BETWEEN_CLOCK_CHECKS = 8


@dataclass(frozen=True, eq=False)
class EnsembleVerifier(Verifier):
    ensemble: Ensemble
    forest: Forest

    @classmethod
    def read(cls, head: Head, sample: Task) -> Self | None:
        try:
            inputs = head.inputs(sample.X)
            found = read_sklearn(head) or read_xgboost(head, inputs) or read_lightgbm(head)
        except (AttributeError, KeyError) as error:
            raise Opaque(
                f"this version of the library stores trees in a new way ({error})"
            ) from None
        if found is None:
            return None
        ensemble = found.with_a_score_for_each_class()
        verifier = cls(head, ensemble, pack(ensemble, head, sample))
        verifier._settle(sample, 0)  # Numba compiles now, before the time limit starts.
        return verifier

    def check(self, task: Task) -> None:
        from spurious_utils.shortcuts._verifiers.ensembles import cells

        X, region, _ = task
        values = region.draw(np.random.default_rng(0))
        inputs = self.head.inputs(write_numbers(X, region.columns, values))
        forest, scores = self.forest, self.ensemble.scores(inputs).astype(float)
        ours = cells.margins_over(forest, self._matrix(inputs), _boxes(values, values), 0)
        sums = scores - self.ensemble.base
        tolerance = forest.unit * (forest.slack + 2 * len(forest.roots) * forest.charge.max())
        if not (abs(sums - sums[:, :1] - ours) <= tolerance + 1e-14 * len(forest.roots)).all():
            raise Opaque("the model's scores differ from those of its trees, as they were read")

    def stages(self, region: Region, *, has_time: bool) -> list[Stage]:
        if len(self.forest.roots) == 1:  # One tree takes no search.
            return [Stage("tree cells", lambda task, _: self._settle(task, np.inf))]
        bounds = Stage("tree bounds", lambda task, _: self._settle(task, 0))
        return [
            bounds,
            Stage("tree cells", self._briefly),
            Stage("long search", self._at_length, slow=True),
        ]

    def rows_at_once(self) -> int:
        return min(_ROWS_AT_ONCE, super().rows_at_once())

    def _briefly(self, task: Task, deadline: float) -> Findings:
        return self._settle(task, _QUICK_WORK, deadline)

    def _at_length(self, task: Task, deadline: float) -> Findings:
        """Compiled code cannot watch the clock, so retry with more work while there is time."""
        work = 2 * _QUICK_WORK
        while True:
            start = time.perf_counter()
            findings = self._settle(task, work)
            growth = min(8, (deadline - time.perf_counter()) / (time.perf_counter() - start))
            if findings.why != base.OUT_OF_TIME or growth < 1.5:
                return findings
            work *= growth

    def _settle(self, task: Task, work: float, deadline: float = np.inf) -> Findings:
        from spurious_utils.shortcuts._verifiers.ensembles import cells  # Numba is slow to import.

        X, region, labels = task
        matrix = self._matrix(self.head.inputs(write_numbers(X, region.columns, region.centre)))
        boxes, centres = _boxes(region.low, region.high), np.ascontiguousarray(region.centre, float)
        radii, own = _radii(region), self.class_numbers(labels)
        status = np.full(len(X), cells.UNFINISHED)
        for start in range(0, len(X), _ROWS_BETWEEN_CLOCK_CHECKS):
            if time.perf_counter() < deadline:
                at = slice(start, start + _ROWS_BETWEEN_CLOCK_CHECKS)
                rows = matrix[at], boxes[at], centres[at], radii[at], own[at]
                status[at], boxes[at] = cells.settle(self.forest, *rows, float(work))
        why = base.OUT_OF_TIME if (status == cells.UNFINISHED).any() else base.NEAR_TIE
        found = np.isin(status, [cells.FLIPS, cells.TIES]).any()
        return Findings(status == cells.SAFE, _points_in(boxes, task) if found else None, why)

    def _matrix(self, inputs: Batch) -> np.ndarray:
        return np.array(self.ensemble.matrix(inputs), dtype=float, order="C")


def _boxes(low: np.ndarray, high: np.ndarray) -> np.ndarray:
    ends = np.nextafter(low.astype(float), -np.inf), high.astype(float)
    return np.ascontiguousarray(np.stack(ends, axis=1))


def _radii(region: Region) -> np.ndarray:
    """Rounding a member of a Euclidean ball to the rows' type may take it just outside."""
    if region.radius is None:
        return np.full(len(region.low), np.inf)
    spacing = np.spacing(np.maximum(abs(region.low), abs(region.high))).astype(float)
    return region.radius * (1 + 1e-9) + 2 * np.linalg.norm(spacing, axis=1)


def _points_in(boxes: np.ndarray, task: Task) -> np.ndarray:
    """Return a point of each box that is easy to read: the row's own values, or round ones."""
    X, region, _ = task
    low, high, kind = boxes[:, 0], boxes[:, 1], region.low.dtype
    # The first value that the rows' type can store above the lower end.
    first = np.where(
        low.astype(kind) > low, low.astype(kind), np.nextafter(low.astype(kind), kind.type(np.inf))
    )
    middle = first / 2 + high / 2
    if region.radius is not None:
        nearest = region.centre.clip(first, high)
        distance, depth = (
            np.linalg.norm(move, axis=1, keepdims=True)
            for move in (nearest - region.centre, middle - nearest)
        )
        share = ((region.radius - distance) / (2 * depth + 1e-300)).clip(0, 1)
        return nearest + share * (middle - nearest)
    points = middle.clip(first, high)
    with np.errstate(over="ignore"):
        for better in (middle.astype(np.float32), middle.round(), read_numbers(X, region.columns)):
            points = np.where((first <= better) & (better <= high), better, points)
    return points
