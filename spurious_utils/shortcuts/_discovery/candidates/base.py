"""What a model may rely on. A new kind of input is one subclass."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Sequence

import numpy as np
import pandas as pd

from spurious_utils.shortcuts._batch import Batch
from spurious_utils.shortcuts._sets.base import SpuriousSet


class Candidates(ABC):
    """The candidates of one kind of input, and how to change each.

    An instance is built from the rows and labels of the choosing half alone. Its probes change each
    row independently, which is what makes the count of flips on the confirming half binomial.
    """

    noun: str
    method: str  # How the probes work, for a reader of the saved page.
    blind_spot: str
    has_donors: bool  # Whether a probe borrows from a row of the choosing half.
    names: list[Hashable]

    @abstractmethod
    def probe(self, indices: list[int], X: Batch, y: np.ndarray, rng: np.random.Generator) -> Batch:
        """Return a copy of the rows in which the candidates at these places are changed."""

    @abstractmethod
    def describe(self, X: Batch) -> pd.DataFrame:
        """Return the columns by which these rows can be sliced."""

    @abstractmethod
    def spurious(self, indices: Sequence[int]) -> SpuriousSet:
        """Return the set in which these candidates may change."""
