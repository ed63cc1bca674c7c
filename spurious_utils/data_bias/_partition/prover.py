"""From votes to certificates. Nothing here looks for a witness."""

from copy import copy
from itertools import islice

import numpy as np

from spurious_utils._inputs import Rows
from spurious_utils.data_bias._partition import dealing
from spurious_utils.data_bias._partition.ensemble import PartitionEnsemble
from spurious_utils.data_bias._problem.moves import Move
from spurious_utils.data_bias._problem.tables import read_raw
from spurious_utils.data_bias._problem.training_set import TrainingSet
from spurious_utils.data_bias.prover import Verdicts, Work

_PARTS_FITTED_TWICE = 5
_ROWS_COMPARED = 1_000


class PartitionProver:
    """The `Prover` of an ensemble that was fitted on ``X``, the caller's table."""

    def __init__(
        self, ensemble: PartitionEnsemble, train: TrainingSet, X: Rows, X_test: Rows
    ) -> None:
        self.ensemble, self.X_test = ensemble, X_test
        table = read_raw(X, "X_train")
        self.dealt = dealing.deal(table, train.y, ensemble.parts, ensemble.random_state)
        self.votes = ensemble.votes(X_test)
        self.predicted = self.votes.argmax(axis=1)
        self._votes_within = {np.unique(self.dealt.part).tobytes(): self.votes}
        self._check_repeatable(X, train)

    def decide(
        self, moves: list[Move], rows: np.ndarray, proof: Work, search: Work | None
    ) -> Verdicts:
        parts = dealing.within_reach(moves, self.dealt)
        exposed, n_exposed = self.votes, self.ensemble.parts
        if parts is not None:
            if parts.tobytes() not in self._votes_within:
                self._votes_within[parts.tobytes()] = self.ensemble._count(self.X_test, parts)
            exposed, n_exposed = self._votes_within[parts.tobytes()], len(parts)
        touched = min(dealing.most_touched(moves, self.dealt), n_exposed)
        proof.decided(len(rows))
        return Verdicts(lead_holds(self.votes[rows], exposed[rows], n_exposed, touched), {})

    def _check_repeatable(self, X: Rows, train: TrainingSet) -> None:
        """Fit a few parts again. This can catch hidden randomness, and cannot rule it out."""
        mixed = (pair for pair in self.dealt.by_part().items() if np.ptp(train.y[pair[1]]))
        chosen, twin = dict(islice(mixed, _PARTS_FITTED_TWICE)), copy(self.ensemble)
        twin._voters = twin._fit_parts(X, train.classes[train.y], chosen)
        for rows in (X[:_ROWS_COMPARED], self.X_test):
            if not np.array_equal(twin._count(rows, chosen), self.ensemble._count(rows, chosen)):
                raise ValueError(
                    f"{type(twin.estimator).__name__} is not deterministic: two fits on the same "
                    "rows predict differently, so no vote is safe. Fix every seed within it."
                )


def lead_holds(votes: np.ndarray, exposed: np.ndarray, n_exposed: int, touched: int) -> np.ndarray:
    """Say for each row whether its winner stays, if ``touched`` of the exposed parts vote anew.

    ``exposed`` counts the votes of the ``n_exposed`` parts that the bias can reach.
    """
    winner, rivals = votes.argmax(axis=1)[:, None], np.arange(votes.shape[1])
    lead = votes.max(axis=1, keepdims=True) - votes
    loyal = np.take_along_axis(exposed, winner, axis=1)
    # A part that leaves the winner costs 2 of the lead; any other that joins the rival costs 1.
    deserters = np.minimum(touched, loyal)
    joiners = np.minimum(touched - deserters, n_exposed - loyal - exposed)
    left = lead - 2 * deserters - joiners
    return ((left > 0) | (left == 0) & (winner < rivals) | (winner == rivals)).all(axis=1)
