"""All that `certify` and `find_budgets` ask of a learner."""

from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np
from tqdm import tqdm

from spurious_utils.data_bias._problem.moves import Move
from spurious_utils.data_bias.witness import Witness

BAR_TITLE = "Steps, out of the work limit"


@dataclass
class Work:
    """Steps taken so far. Unlike seconds, they give the same verdicts on any machine."""

    limit: int
    bar: tqdm
    spent: int = 0

    def spend(self) -> None:
        self.spent += 1
        self.bar.update()

    @property
    def exhausted(self) -> bool:
        return self.spent >= self.limit


class Verdicts(NamedTuple):
    """Which of the rows asked about are certified, and by position, the others' witnesses."""

    certified: np.ndarray
    witnesses: dict[int, Witness]


class Prover(Protocol):
    """A learner with its training set and test rows, ready for any bias model."""

    # Each test row's class from the unchanged training set, as a position among the classes.
    predicted: np.ndarray

    def decide(
        self, moves: list[Move], rows: np.ndarray, proof: Work, search: Work | None
    ) -> Verdicts:
        """Decide some test rows. Without ``search``, only the quick proof runs."""
