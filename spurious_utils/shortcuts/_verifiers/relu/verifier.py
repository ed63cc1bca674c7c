"""The verifier of linear models and ReLU networks."""

import time
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from spurious_utils.shortcuts._batch import is_tensor, to_numpy
from spurious_utils.shortcuts._sets.columns import read_numbers
from spurious_utils.shortcuts._sets.region import Objective, Region
from spurious_utils.shortcuts._verifiers import base
from spurious_utils.shortcuts._verifiers.base import Findings, Stage, Task, Verifier
from spurious_utils.shortcuts._verifiers.head import MISREAD, Head, Opaque, Threshold
from spurious_utils.shortcuts._verifiers.relu import milp
from spurious_utils.shortcuts._verifiers.relu.linear_bounds import bound_margins
from spurious_utils.shortcuts._verifiers.relu.network import Layer, RowNetworks
from spurious_utils.shortcuts._verifiers.relu.read_sklearn import (
    has_logistic_probabilities,
    read_estimator,
)
from spurious_utils.shortcuts._verifiers.relu.split_bounds import split_cases

_LOOSE = "linear bounds are loose, and MILP cannot describe a Euclidean ball"
_UNRESOLVED = (
    "rounding and the MILP solver's tolerances could hide a flip, at the scale of this box and "
    "these weights (a narrower box may help)"
)


@dataclass(frozen=True, eq=False)
class ReluVerifier(Verifier):
    layers: list[Layer]

    @classmethod
    def read(cls, head: Head, sample: Task) -> Self | None:
        if is_tensor(inputs := head.inputs(sample.X)):
            from spurious_utils.shortcuts._verifiers.relu.read_torch import read_module

            layers = read_module(head.model, inputs)
        elif not (layers := read_estimator(head.model)):
            return None
        layers[-1] = layers[-1].with_a_score_for_each_class()
        if head.threshold:
            if head.threshold.on_probability and not has_logistic_probabilities(head.model):
                raise Opaque("the thresholded probabilities are no logistic function of the scores")
            layers[-1] = _moved(layers[-1], head.threshold, head.roundoff)
        verifier = cls(head, layers)
        networks = verifier._networks(sample)
        values = to_numpy(read_numbers(sample.X, sample.region.columns)).astype(np.float64)
        *hidden, scores = networks.activations(values, slice(None))
        margins = np.take_along_axis(scores, networks.labels[:, None], axis=1) - scores
        if not (margins >= -networks.rounding_allowance(hidden)).all():
            raise Opaque(MISREAD)
        return verifier

    def stages(self, region: Region, *, has_time: bool) -> list[Stage]:
        stages = [Stage("linear bounds", self._bound)]
        if len(self.layers) > 1 and region.radius is None:
            if len(self.layers) == 2 and has_time:
                stages.append(Stage("case splits", self._split))
            stages.append(Stage("MILP", self._solve, slow=True))
        return stages

    def rows_at_once(self) -> int:
        widths = [len(layer.bias) for layer in self.layers]
        per_row = 2 * max(widths[1:] or widths) * max(*widths, len(self.head.feed.column))
        return max(1, min(512, base.NUMBERS_IN_MEMORY // per_row))

    def has_gradients(self) -> bool:
        return len(self.layers) > 1

    def objective(self, task: Task) -> Objective:
        return self._networks(task).objective

    def _networks(self, task: Task) -> RowNetworks:
        positions = self.class_numbers(task.labels)
        return RowNetworks.build(self.head, self.layers, task._replace(labels=positions))

    def _bound(self, task: Task, deadline: float) -> Findings:
        bounds = bound_margins(self._networks(task))
        why = _LOOSE if len(self.layers) > 1 else base.NEAR_TIE
        return Findings(bounds.safe(), bounds.candidates, why)

    def _split(self, task: Task, deadline: float) -> Findings:
        networks = self._networks(task)
        bounds = split_cases(networks, bound_margins(networks), deadline)
        return Findings(bounds.safe(), bounds.candidates)

    def _solve(self, task: Task, deadline: float) -> Findings:
        networks = self._networks(task)
        bounds = bound_margins(networks)
        beaten, candidates = bounds.beaten, None
        for rival in np.flatnonzero(~beaten[0]).tolist():
            seconds = max(0, deadline - time.perf_counter())
            beaten[0, rival], values, timed_out = milp.solve(networks, bounds, 0, rival, seconds)
            if values is not None and not beaten[0, rival]:
                candidates = values[None]
                if networks.objective(candidates, np.arange(1))[1][0]:
                    break
            if timed_out:
                return Findings(bounds.safe(), candidates, base.OUT_OF_TIME)
        return Findings(bounds.safe(), candidates, _UNRESOLVED)


def _moved(last: Layer, threshold: Threshold, roundoff: float) -> Layer:
    """Give class 0 the score that class 1 must reach. Its rounding error covers the threshold's."""
    cut, blur = threshold.as_margin(1.0, roundoff)
    size = abs(cut) + blur / roundoff
    return replace(
        last, bias=last.bias + [cut, 0], bias_size=last.bias_size + [size / last.roundings, 0]
    )
