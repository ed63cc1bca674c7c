"""The interface of a verifier: can I read this model, and which rows are safe?"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from sklearn.base import BaseEstimator

from spurious_utils.shortcuts._batch import Batch
from spurious_utils.shortcuts._sets.region import Objective, Region
from spurious_utils.shortcuts._verifiers.head import Head

NEAR_TIE = "they come within rounding error of a decision boundary"
OUT_OF_TIME = "{stage} needs more than time_limit={limit:g} seconds"
NUMBERS_IN_MEMORY = 4_000_000


class Task(NamedTuple):
    """Some rows, where their spurious values may go, and the labels that they must keep."""

    X: Batch
    region: Region
    labels: np.ndarray


class Findings(NamedTuple):
    """Which rows are proved safe, values that may flip the others, and why any may stay open."""

    safe: np.ndarray
    candidates: np.ndarray | None = None
    why: str = NEAR_TIE


class Stage(NamedTuple):
    """One way to settle rows. ``run`` is also told when to stop, by `time.perf_counter`.

    A slow stage gets one row at a time, after a harder attack. Quick ones leave it half the time.
    """

    name: str
    run: Callable[[Task, float], Findings]
    slow: bool = False


@dataclass(frozen=True, eq=False)
class Verifier(ABC):
    """Proofs about one kind of head."""

    head: Head

    @classmethod
    @abstractmethod
    def read(cls, head: Head, sample: Task) -> Self | None:
        """Return None for another kind of head, and raise `Opaque` if this one cannot be trusted.

        The sample holds random members, with the labels that the real model gives them.
        """

    def check(self, task: Task) -> None:  # noqa: B027
        """Raise `Opaque` unless the reading agrees with the real model on these rows too."""

    def class_numbers(self, labels: np.ndarray) -> np.ndarray:
        """Return each label's position among the head's scores."""
        if not isinstance(self.head.model, BaseEstimator):
            return labels.astype(np.int64)
        return (labels[:, None] == self.head.model.classes_).argmax(axis=1)

    @abstractmethod
    def stages(self, region: Region, *, has_time: bool) -> list[Stage]:
        """Return the stages for regions of this kind, from the cheapest up."""

    def rows_at_once(self) -> int:
        """Return how many rows a stage can take within `NUMBERS_IN_MEMORY`."""
        return max(1, NUMBERS_IN_MEMORY // getattr(self.head.model, "n_features_in_", 1))

    def has_gradients(self) -> bool:
        """Would an attack on `objective` find flips sooner than the stages do?"""
        return False

    def objective(self, task: Task) -> Objective:
        raise NotImplementedError
