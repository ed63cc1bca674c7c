"""From a problem to verdicts: the quick proof first, then a search on the rows left."""

from collections.abc import Iterable

import numpy as np

from spurious_utils.data_bias._problem.edit import Edit
from spurious_utils.data_bias._problem.moves import Move
from spurious_utils.data_bias._problem.training_set import TrainingSet
from spurious_utils.data_bias._tree.learner import Tree
from spurious_utils.data_bias._tree.nodes import Bins, Problem
from spurious_utils.data_bias._tree.proof.walk import Threat, Walk, check_method
from spurious_utils.data_bias._tree.search.threats import Outcome, Searcher
from spurious_utils.data_bias.prover import Verdicts, Work
from spurious_utils.data_bias.witness import Witness

# Steps for each threat, round by round: easy witnesses often make a hard proof needless.
_ROUNDS = (12, 60, 600)
_TIE_BREAKS = 12


class TreeProver:
    """The `Prover` of a decision tree."""

    def __init__(self, tree: Tree, train: TrainingSet, X_test: np.ndarray, method: str, seed: int):
        check_method(method)
        self.tree, self.X_test, self.method, self.seed = tree, X_test, method, seed
        self.bins = Bins(train)
        self.predicted = tree.predict(train.X, train.y, X_test, seed)

    def decide(
        self, moves: list[Move], rows: np.ndarray, proof: Work, search: Work | None
    ) -> Verdicts:
        problem = Problem(self.tree, self.bins, moves)
        decision = _Decision(problem, self.X_test[rows], self.predicted[rows])
        decision.prove(self.method, proof)
        if search is not None:
            decision.search(self.method, self.seed, search)
        return Verdicts(decision.certified, decision.witnesses)


class _Decision:
    """Which test rows are certified, and a witness for each refuted one."""

    def __init__(self, problem: Problem, X_test: np.ndarray, predicted: np.ndarray) -> None:
        self.problem, self.X_test, self.predicted = problem, X_test, predicted
        self.certified = np.zeros(len(X_test), dtype=bool)
        self.witnesses: dict[int, Witness] = {}

    def prove(self, method: str, work: Work) -> None:
        """Certify the rows that meet no threat."""
        safe = np.ones(len(self.X_test), dtype=bool)
        for threat in Walk(self.X_test, self.predicted, safe, method, work).threats(self.problem):
            safe[threat.rows] = False
        self.certified = safe

    def search(self, method: str, seed: int, work: Work) -> None:
        """Refute the other rows where possible. The tight method also certifies more of them."""
        pending = ~self.certified
        if not pending.any() or work.exhausted:
            return
        searcher = Searcher(
            self.X_test,
            pending,
            lambda edit, tied: self._confirm(edit, pending, seed, _TIE_BREAKS if tied else 1, work),
            work,
            np.random.default_rng(seed),
        )

        doubtful = np.zeros(len(pending), dtype=bool)
        walk = Walk(self.X_test, self.predicted, pending, "tight", work, pruner=searcher)
        threats: Iterable[Threat] = walk.threats(self.problem)
        for steps in _ROUNDS:
            unfinished = []
            for threat in threats:
                rows = threat.rows[pending[threat.rows]]
                if work.exhausted:
                    pending[rows] = False
                elif len(rows):
                    outcome = searcher.settle(threat, steps)
                    if outcome == Outcome.UNFINISHED and steps < _ROUNDS[-1]:
                        unfinished.append(threat)
                    elif outcome != Outcome.SETTLED:
                        doubtful[rows] = True
            threats = unfinished
        if method == "tight":
            self.certified |= pending & ~doubtful

    def _confirm(
        self, edit: Edit, pending: np.ndarray, seed: int, tie_breaks: int, work: Work
    ) -> None:
        train = self.problem.train
        X, y = edit.apply(train.X, train.y)
        for state in range(seed, seed + tie_breaks) if len(y) else ():
            work.spend()
            after = self.problem.tree.predict(X, y, self.X_test, state)
            changed = after != self.predicted
            if (changed & self.certified).any():
                raise RuntimeError("A witness contradicts a certificate. Please report this bug.")
            refuted, classes = np.flatnonzero(changed & pending), train.classes.tolist()
            witnesses = {z: Witness(classes[z], state, edit, train) for z in set(after[refuted])}
            self.witnesses.update({int(row): witnesses[after[row]] for row in refuted})
            pending[refuted] = False
            if len(refuted):
                return
