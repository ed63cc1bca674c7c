"""Settle one threat: prove that no training set brings it about, or find one that does."""

from collections.abc import Callable
from dataclasses import dataclass, field
from enum import Enum

import numpy as np

from spurious_utils.data_bias._problem.edit import Edit
from spurious_utils.data_bias._problem.tables import as_tree_sees
from spurious_utils.data_bias._tree import impurity
from spurious_utils.data_bias._tree.nodes import RIGHT, Node, Step, both_sides
from spurious_utils.data_bias._tree.proof.duels import choose_references
from spurious_utils.data_bias._tree.proof.intervals import share_range
from spurious_utils.data_bias._tree.proof.walk import Threat
from spurious_utils.data_bias._tree.search.cells import Cells, Reference
from spurious_utils.data_bias._tree.search.placement import place
from spurious_utils.data_bias._tree.search.program import (
    Branch,
    Row,
    Solution,
    Spending,
    Tangent,
    solve,
)
from spurious_utils.data_bias.prover import Work

_FIRST_REFERENCES = 3
_NEW_REFERENCES = 3
_REMEMBERED_REFERENCES = 8
_FUTILE_REFITS = 3
_STEPS_FOR_A_PATH = 30
_BISECTIONS = 7
_STEPS_FOR_A_BISECTION = 6


class Outcome(Enum):
    SETTLED = "ruled out, or all its rows are refuted"
    UNFINISHED = "more steps may settle it"
    STUCK = "the program can be met, yet its edits change no prediction"


@dataclass(frozen=True)
class Searcher:
    """What the searches of one call share.

    ``confirm`` refits the tree on an edit, and clears ``pending`` for the rows that it refutes.
    Its second argument says that the edit relies on a tie between splits.
    """

    X_test: np.ndarray
    pending: np.ndarray
    confirm: Callable[[Edit, bool], None]
    work: Work
    rng: np.random.Generator
    _useful: dict[tuple, list[int]] = field(default_factory=dict)

    def settle(self, threat: Threat, steps: int) -> Outcome:
        """Work on a threat for some steps."""
        return _Search(self, threat).run(self.work.spent + steps, Spending(0, 0))

    def plausible(self, path: tuple[Step, ...], rows: np.ndarray) -> bool:
        """Say whether a path might be taken at all, whatever lies at its end."""
        return self.settle(Threat(path, rows), _STEPS_FOR_A_PATH) != Outcome.SETTLED

    def allowance(self, path: tuple[Step, ...], rows: np.ndarray) -> np.ndarray:
        """Bound, for each class, the changes that winning a path leaves for the node at its end."""
        search = _Search(self, Threat(path, rows))
        most = np.full(search.problem.bins.n_classes, search.problem.budgets.sum())
        for label in range(len(most)):
            possible, wanted = 0, most[label]
            for _ in range(_BISECTIONS):
                deadline = self.work.spent + _STEPS_FOR_A_BISECTION
                if search.run(deadline, Spending(label, wanted)) == Outcome.SETTLED:
                    most[label] = wanted - 1
                else:
                    possible = wanted
                if possible >= most[label]:
                    break
                wanted = (possible + most[label] + 1) // 2
        return most

    def references(self, node: Node) -> list[int]:
        """Return the bins of a node's best cuts, then of those that won there in other searches."""
        key = tuple((step.cut.bin, step.cut.high, step.side) for step in node.path)
        if key not in self._useful:
            best = choose_references(node, node.cuts())[:_FIRST_REFERENCES]
            self._useful[key] = [int(step.cut.bin) for step in best]
        return self._useful[key]


class _Search:
    """Branch and bound, which learns references and tangents from the edits that fail."""

    def __init__(self, searcher: Searcher, threat: Threat) -> None:
        self.searcher, self.threat, self.path = searcher, threat, threat.path
        self.problem = self.path[0].node.problem
        self.depth = np.zeros(len(self.problem.bins.y), dtype=int)
        for node in [step.node for step in self.path[1:]] + [self.path[-1].child]:
            self.depth[node.rows] += 1
        self.futile_refits = 0
        self.references: list[Reference] = []
        self.tangents: list[Tangent] = []
        for level, step in enumerate(self.path):
            for at in searcher.references(step.node):
                counts = both_sides(step.node.left, np.array([at]))[0]
                # A cut's twin ties with it for ever, and would hide every other margin.
                if not any(
                    (counts == twin).all() for twin in (step.cut.counts, step.cut.counts[::-1])
                ):
                    self._add_reference(Reference(level, at), counts)
        self.cells = Cells(self.path, self.depth, self.references)

    def run(self, deadline: int, spending: Spending) -> Outcome:
        work, goal = self.searcher.work, self._goal()
        stack, ruled_out = [self._first_branch()], True
        while stack:
            if work.exhausted or work.spent >= deadline:
                return Outcome.UNFINISHED
            branch = stack.pop()
            work.spend()
            solution = solve(self.cells, branch, self.tangents, goal, spending)
            if solution is None:
                ruled_out = False
            elif not solution.impossible:
                counts, before = self.cells.counts(solution.x), self._progress()
                self._tighten(counts, branch, solution.margin)
                won = self._try(solution)
                if self.threat.rival is not None and not len(self._targets()):
                    return Outcome.SETTLED
                if self.futile_refits >= _FUTILE_REFITS or (won and self.threat.rival is None):
                    return Outcome.STUCK
                if len(self.references) > len(self.cells.references):
                    self.cells = Cells(self.path, self.depth, self.references)
                parts = [branch] if self._progress() != before else self._divide(branch, counts)
                ruled_out = ruled_out and bool(parts)
                stack += parts
        return Outcome.SETTLED if ruled_out else Outcome.STUCK

    def _first_branch(self) -> Branch:
        ranges = []
        for step in self.path:
            rooms = [room[0] for room in step.node.room(step.cut[None])]
            ranges.append(share_range(step.cut.counts, self.problem.moves, rooms))
        least, greatest = np.concatenate(ranges, axis=1)
        branch = Branch(least, greatest)
        if self.threat.rival is None or not self.threat.outvotes:
            return branch
        # A class that another one matches holds at most half of the leaf.
        leaf, label = 2 * (len(self.path) - 1) + self.path[-1].side, self.threat.label
        return branch.split_share(leaf, label, min(0.5, branch.greatest[leaf, label]))[1]

    def _progress(self) -> tuple[int, int]:
        return len(self.tangents), len(self._targets())

    def _targets(self) -> np.ndarray:
        return self.threat.rows[self.searcher.pending[self.threat.rows]]

    def _goal(self) -> list[Row]:
        """Return the rows that say: no side of the path is empty, and the rival wins the leaf."""
        identity = np.eye(self.problem.bins.n_classes)
        everyone = np.ones((1, len(identity)))
        rows = [
            Row([2 * level + side], everyone, 1)
            for level, step in enumerate(self.path)
            for side in ([0] if step.cut.stops else [0, 1])
        ]
        label, rival = self.threat.label, self.threat.rival
        if rival is None:
            return rows
        leaf = [2 * (len(self.path) - 1) + self.path[-1].side]
        rows.append(Row(leaf, identity[[rival]], 1))
        if self.threat.outvotes:
            lead, needed = identity[[rival]] - identity[[label]], int(rival > label)
            rows += [Row(leaf, lead, needed), Row(leaf, lead, needed - 0.5, soft=True)]
        return rows

    def _add_reference(self, reference: Reference, counts: np.ndarray) -> None:
        self.tangents.append(
            Tangent(len(self.path) + len(self.references), impurity.tangent(counts))
        )
        self.references.append(reference)

    def _tighten(self, counts: np.ndarray, branch: Branch, margin: float) -> None:
        """Add a tangent for each reference whose score the program overstated by much."""
        levels = len(self.path)
        scores = impurity.score(counts).reshape(-1, 2).sum(axis=1)
        planes = impurity.secants(branch.least, branch.greatest)
        floors = (planes * counts[: 2 * levels]).reshape(levels, -1).sum(axis=1)
        for split, reference in enumerate(self.cells.references, start=levels):
            if scores[split] - floors[reference.level] < margin - abs(margin) / 2 - 1e-4:
                self.tangents.append(
                    Tangent(split, impurity.tangent(counts[2 * split : 2 * split + 2]))
                )

    def _try(self, solution: Solution) -> bool:
        """Build an edit, learn from the splits that beat the path, and say whether none does."""
        bins, targets = self.problem.bins, self.searcher.X_test[self._targets()]
        edit = place(self.cells, solution.x, targets, self.searcher.rng)
        changed = np.append(edit.flipped, edit.removed)
        added = as_tree_sees(edit.added)
        # Rows that come (+1) and go (-1); a flip is one of each.
        where = np.hstack(
            [bins.locate(added), bins.of_row[:, edit.flipped], bins.of_row[:, changed]]
        )
        labels = np.concatenate([edit.added_labels, edit.flipped_labels, bins.y[changed]])
        comes = np.arange(len(labels)) < len(labels) - len(changed)
        values = np.vstack([added, bins.value[where[:, len(added) :]].T])

        inside, lost, tied = np.ones(len(labels), dtype=bool), [], False
        for level, step in enumerate(self.path):
            left = step.node.left.copy(order="K")
            for sign, rows in ((1, inside & comes), (-1, inside & ~comes)):
                if rows.any():
                    left += sign * bins.count_left(where[:, rows], labels[rows])
            offered = np.flatnonzero(self.problem.sure)
            counts = both_sides(left, offered)
            scores = impurity.score(counts).sum(axis=1)
            right = self._goes_right(step, values[:, step.cut.feature], targets)
            own = step.cut.counts.copy()
            np.add.at(own, (right[inside].astype(int), labels[inside]), 2 * comes[inside] - 1)
            lead = impurity.score(own).sum() - scores
            better = np.flatnonzero(lead > self.problem.tolerance)
            close = offered[np.abs(lead) <= self.problem.tolerance]
            tied = tied or bool((bins.feature[close] != step.cut.feature).any())
            if len(better):
                lost.append(level)
                better = better[np.argsort(scores[better], kind="stable")]
                self._learn(level, offered[better], counts[better])
            inside &= right == step.side

        if self.threat.rival is not None and lost in ([], [level]):
            # Losing only the last cut may do no harm, if the winner misleads the targets too.
            leaves = own[[step.side]]
            if lost:
                at = offered[better[0]]
                leaves = counts[better[0]][(targets[:, bins.feature[at]] > bins.value[at]) * 1]
            if (leaves.argmax(axis=1) != self.threat.label).any() or not self.threat.outvotes:
                self.searcher.confirm(edit, tied)
                self.futile_refits += not lost and len(self._targets()) == len(targets)
        return not lost

    def _goes_right(self, step: Step, values: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """Route changed rows, with the threshold placed so that the targets stay on the path."""
        cut, reach = step.cut, targets[:, step.cut.feature]
        if step.side == RIGHT:
            return values >= min(cut.high, reach.min())
        return values > max(cut.low, reach.max())

    def _learn(self, level: int, ranked: np.ndarray, counts: np.ndarray) -> None:
        first_of_feature = np.unique(self.problem.bins.feature[ranked], return_index=True)[1]
        remembered = self.searcher.references(self.path[level].node)
        for index in np.sort(first_of_feature)[:_NEW_REFERENCES]:
            at = int(ranked[index])
            if Reference(level, at) not in self.references:
                self._add_reference(Reference(level, at), counts[index])
                if at not in remembered:
                    remembered.append(at)
                    del remembered[_FIRST_REFERENCES:-_REMEMBERED_REFERENCES]

    def _divide(self, branch: Branch, counts: np.ndarray) -> list[Branch]:
        """Split a branch where the program is furthest from the truth."""
        own = counts[: len(branch.least)]
        size = own.sum(axis=1, keepdims=True)
        shares = own / np.maximum(size, 1e-9)
        error = size * (shares - branch.least) * (branch.greatest - shares)
        fraction = np.abs(counts - np.rint(counts))
        if error.max() > max(1e-5, 0.05 * fraction.max()):
            side, label = np.unravel_index(error.argmax(), error.shape)
            parts = branch.split_share(int(side), int(label), shares[side, label])
        elif fraction.max() > 1e-4:
            side, label = np.unravel_index(fraction.argmax(), fraction.shape)
            parts = branch.split_count(int(side), int(label), float(counts[side, label]))
        else:
            parts = []
        return parts
