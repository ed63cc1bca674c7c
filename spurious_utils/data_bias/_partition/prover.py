"""From votes to verdicts."""

import numpy as np

from spurious_utils.data_bias._partition import dealing
from spurious_utils.data_bias._partition.parts import Parts
from spurious_utils.data_bias._partition.search import Search
from spurious_utils.data_bias._problem.moves import Move
from spurious_utils.data_bias.prover import Verdicts, Work


class PartitionProver:
    """The `Prover` of an ensemble. Its proof costs no work beyond the fit."""

    def __init__(self, parts: Parts, seed: int) -> None:
        self.parts, self.search = parts, Search(parts, seed)
        self.predicted = parts.votes.argmax(axis=1)
        self._votes_within = {np.unique(parts.dealt.part).tobytes(): parts.votes}

    def decide(
        self, moves: list[Move], rows: np.ndarray, proof: Work, search: Work | None
    ) -> Verdicts:
        parts, reach = self.parts, dealing.within_reach(moves, self.parts.dealt)
        exposed, n_exposed = parts.votes, parts.dealt.parts
        if reach is not None:
            if reach.tobytes() not in self._votes_within:
                self._votes_within[reach.tobytes()] = parts.ensemble._count(parts.X_test, reach)
            exposed, n_exposed = self._votes_within[reach.tobytes()], len(reach)
        touched = min(dealing.most_touched(moves, parts.dealt), n_exposed)
        certified = lead_holds(parts.votes[rows], exposed[rows], n_exposed, touched)
        proof.decided(certified.sum())
        found = {} if search is None else self.search.run(moves, rows[~certified], search)
        witnesses = {place: found[row] for place, row in enumerate(rows.tolist()) if row in found}
        return Verdicts(certified, witnesses)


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
