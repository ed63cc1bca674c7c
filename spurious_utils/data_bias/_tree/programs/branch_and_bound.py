"""Settle one threat: prove that no training set brings it about, or find one that does."""

from collections.abc import Generator
from enum import Enum

import numpy as np

from spurious_utils.data_bias._problem.tables import MAX_CELLS, as_tree_sees
from spurious_utils.data_bias._tree.cuts import UNSPLIT_WIDTH, both_sides
from spurious_utils.data_bias._tree.impurity import scores, secants, tangents
from spurious_utils.data_bias._tree.programs.cells import Cells, Reference
from spurious_utils.data_bias._tree.programs.paths import Step, Threat
from spurious_utils.data_bias._tree.programs.placement import place
from spurious_utils.data_bias._tree.programs.program import Branch, Row, Solution, Tangent, solve
from spurious_utils.data_bias._tree.proof.intervals import share_ranges
from spurious_utils.data_bias._tree.rules import RIGHT
from spurious_utils.data_bias._tree.search.refits import TIE_BREAKS, Ledger

_FIRST_REFERENCES = 3
_NEW_REFERENCES = 3
_REMEMBERED_REFERENCES = 8
_FUTILE_REFITS = 3
# A program's size grows with about the fourth power of the classes, so larger ones are not built.
_MOST_CLASS_LEVELS = 60


class Outcome(Enum):
    SETTLED = "ruled out, or all its rows are refuted"
    UNFINISHED = "more programs may settle it"
    STUCK = "the program can be met, yet its edits change no prediction"


class Search:
    """Branch and bound, which learns references and tangents from the edits that fail.

    ``useful_bins`` has each node's best cuts, then those that won there in other searches.
    """

    def __init__(
        self,
        ledger: Ledger,
        threat: Threat,
        useful_bins: dict[bytes, list[int]],
        rng: np.random.Generator,
    ) -> None:
        self.ledger, self.threat, self.path, self.rng = ledger, threat, threat.path, rng
        self.problem = problem = ledger.problem
        self.impurity, bins, last = problem.rules.impurity, problem.bins, self.path[-1]
        # A chain of added rows can close a narrow gap, so only wide ones are sure to be offered.
        gap = bins.next_value - bins.value
        self.wide = np.isfinite(gap) & (gap > (problem.total("add") + 1) * UNSPLIT_WIDTH)
        self.depth = np.zeros(len(bins.y), dtype=int)
        for step in self.path[1:]:
            self.depth[step.node.rows] += 1
        right = bins.of_row[last.node.rows, last.cut.feature] > last.cut.bin
        self.depth[last.node.rows[right == last.side]] += 1
        self.futile_refits = 0
        self.references: list[Reference] = []
        self.tangents: list[Tangent] = []
        self.useful = [
            useful_bins.setdefault(step.node.key, step.node.best_bins[:_FIRST_REFERENCES])
            for step in self.path
        ]
        for level, step in enumerate(self.path):
            for at in self.useful[level]:
                counts = both_sides(step.node.left, at)
                # A cut's twin ties with it for ever, and would hide every other margin.
                if not any(
                    (counts == twin).all() for twin in (step.cut.counts, step.cut.counts[::-1])
                ):
                    self._add_reference(Reference(level, at), counts)

    def run(self, programs: int) -> Generator[None, None, Outcome]:
        """Solve up to so many programs, with a pause after each."""
        problem = self.problem
        problem.spend(100_000 + 10 * len(self.depth))
        if problem.bins.n_classes * len(self.path) > _MOST_CLASS_LEVELS:
            return Outcome.STUCK
        goal, stack, ruled_out = self._goal(), [self._first_branch()], True
        self._lay_out_cells()
        for _ in range(programs):
            branch = stack.pop()
            solution = solve(self.cells, branch, self.tangents, goal)
            yield
            if self.threat.rival is not None and not len(self._targets()):
                return Outcome.SETTLED
            if solution is None:
                ruled_out = False
            elif not solution.impossible:
                if solution.x.max(initial=0) * problem.train.X.shape[1] > MAX_CELLS / 100:
                    return Outcome.STUCK
                counts, before = self.cells.counts(solution.x), self._progress()
                self._tighten(counts, branch, solution.margin)
                won = len(self._targets()) and (yield from self._try(solution))
                if not len(self._targets()):
                    return Outcome.SETTLED
                if self.futile_refits >= _FUTILE_REFITS or (won and self.threat.rival is None):
                    return Outcome.STUCK
                if len(self.references) > len(self.cells.references):
                    self._lay_out_cells()
                parts = [branch] if self._progress() != before else self._divide(branch, counts)
                ruled_out = ruled_out and bool(parts)
                stack += parts
            if not stack:
                return Outcome.SETTLED if ruled_out else Outcome.STUCK
        return Outcome.UNFINISHED

    def _lay_out_cells(self) -> None:
        self.cells = Cells(self.path, self.depth, self.references)
        self.problem.spend(10 * len(self.depth) * (len(self.references) + 5))

    def _first_branch(self) -> Branch:
        rules = self.problem.rules
        ranges = np.empty((len(self.path), 2, 2, self.problem.bins.n_classes))
        for step, both in zip(self.path, ranges, strict=True):
            for counts, handed, one in zip(step.cut.counts, step.cut.handed, both, strict=True):
                share_ranges(counts, rules.impurity.weights, rules.kinds, handed, one)
        branch = Branch(*np.concatenate(ranges).transpose(1, 0, 2))
        if self.threat.rival is None or not self.threat.outvotes:
            return branch
        # A class that another one matches holds at most half of the leaf.
        leaf, label = 2 * (len(self.path) - 1) + self.path[-1].side, self.threat.label
        return branch.split_share(leaf, label, min(0.5, branch.greatest[leaf, label]))[1]

    def _progress(self) -> tuple[int, int]:
        return len(self.tangents), len(self._targets())

    def _targets(self) -> np.ndarray:
        return self.threat.rows[self.ledger.open[self.threat.rows]]

    def _goal(self) -> list[Row]:
        """Return the rows that say: each side of the path is legal, and the rival wins the leaf."""
        rules, identity = self.problem.rules, np.eye(self.problem.bins.n_classes)
        everyone = np.ones((1, len(identity)))
        rows = [
            Row([2 * level + side], everyone, 1 if step.cut.stops else rules.leaf_least)
            for level, step in enumerate(self.path)
            for side in ([0] if step.cut.stops else [0, 1])
        ]
        label, rival = self.threat.label, self.threat.rival
        if rival is None:
            return rows
        leaf = [2 * (len(self.path) - 1) + self.path[-1].side]
        rows.append(Row(leaf, identity[[rival]], 1))
        if self.threat.outvotes:
            lead = (identity[[rival]] - identity[[label]]) * self.impurity.weights
            needed = int(rival > label and not rules.open_ties)
            margin = 0.0 if rules.open_ties else needed - 0.5
            rows += [Row(leaf, lead, needed), Row(leaf, lead, margin, soft=True)]
        return rows

    def _add_reference(self, reference: Reference, counts: np.ndarray) -> bool:
        """Add a split as a reference, if the path's cut always has to match it; say if it has."""
        rules, step = self.problem.rules, self.path[reference.level]
        smaller = both_sides(step.node.left, reference.bin).sum(axis=1).min()
        legal = rules.leaf_most == 1 or smaller - self.problem.total("remove") >= rules.leaf_most
        if not (legal and self.wide[reference.bin]) or (step.cut.stops and step.node.may_be_small):
            return False
        split = len(self.path) + len(self.references)
        self.tangents.append(Tangent(split, tangents(counts, self.impurity)))
        self.references.append(reference)
        return True

    def _tighten(self, counts: np.ndarray, branch: Branch, margin: float) -> None:
        """Add a tangent for each reference whose score the program overstated by much."""
        levels, splits = len(self.path), counts.reshape(-1, 2, counts.shape[1])
        actual = scores(splits, self.impurity)
        planes = secants(branch.least, branch.greatest, self.impurity)
        floors = (planes * counts[: 2 * levels]).reshape(levels, -1).sum(axis=1)
        for split, reference in enumerate(self.cells.references, start=levels):
            slopes = tangents(splits[split], self.impurity)
            known = any(t.split == split and np.allclose(t.losses, slopes) for t in self.tangents)
            if (
                not known
                and actual[split] - floors[reference.level] < margin - abs(margin) / 2 - 1e-4
            ):
                self.tangents.append(Tangent(split, slopes))

    def _try(self, solution: Solution) -> Generator[None, None, bool]:
        """Build an edit, learn from the splits that beat the path, and say whether none does."""
        bins, rules = self.problem.bins, self.problem.rules
        targets = self.ledger.test.X[self._targets()]
        edit = place(self.cells, solution.x, targets, self.rng)
        changed, added = np.append(edit.flipped, edit.removed), as_tree_sees(edit.added)
        # Rows that come (+1) and go (-1); a flip is one of each.
        where = np.vstack([bins.locate(added), bins.of_row[edit.flipped], bins.of_row[changed]])
        labels = np.concatenate([edit.added_labels, edit.flipped_labels, bins.y[changed]])
        comes = np.arange(len(labels)) < len(labels) - len(changed)
        values = np.vstack([added, bins.value[where[len(added) :]]])

        inside, lost, tied = np.ones(len(labels), dtype=bool), [], False
        offered = np.flatnonzero(self.wide)
        for level, step in enumerate(self.path):
            left = step.node.left.copy()
            for sign, rows in ((1, inside & comes), (-1, inside & ~comes)):
                left += sign * bins.count_others_left(where[rows], labels[rows])
            counts = both_sides(left, offered)
            others = scores(counts, self.impurity)
            if rules.split_least > 2:
                sizes = counts.sum(axis=2)
                illegal = sizes.min(axis=1) < rules.leaf_least
                others[illegal | (sizes.sum(axis=1) < rules.split_least)] = np.inf
            right = _goes_right(step, values[:, step.cut.feature], targets)
            own = step.cut.counts.copy()
            np.add.at(own, (right[inside].astype(int), labels[inside]), 2 * comes[inside] - 1)
            lead = scores(own[None], self.impurity)[0] - others
            better = np.flatnonzero(lead > rules.tolerance)
            close = offered[np.abs(lead) <= rules.tolerance]
            tied = tied or bool((bins.feature[close] != step.cut.feature).any())
            if len(better):
                lost.append(level)
                better = better[np.argsort(others[better], kind="stable")]
                self._learn(level, offered[better], counts[better])
            inside &= right == step.side
            self.problem.spend(200_000 + 30 * left.size)

        if self.threat.rival is not None and lost in ([], [level]):
            # Losing only the last cut may do no harm, if the winner misleads the targets too.
            leaves = own[[step.side]]
            if lost:
                at = offered[better[0]]
                leaves = counts[better[0]][(targets[:, bins.feature[at]] > bins.value[at]) * 1]
            winners = (leaves * self.impurity.weights).argmax(axis=1)
            if (winners != self.threat.label).any() or not self.threat.outvotes:
                yield from self.ledger.refit(edit, TIE_BREAKS if tied else 1)
                self.futile_refits += not lost and len(self._targets()) == len(targets)
        return not lost

    def _learn(self, level: int, ranked: np.ndarray, counts: np.ndarray) -> None:
        first_of_feature = np.unique(self.problem.bins.feature[ranked], return_index=True)[1]
        remembered = self.useful[level]
        for index in np.sort(first_of_feature)[:_NEW_REFERENCES]:
            reference = Reference(level, int(ranked[index]))
            is_new = reference not in self.references
            if is_new and self._add_reference(reference, counts[index]):
                if reference.bin not in remembered:
                    remembered.append(reference.bin)
                del remembered[_FIRST_REFERENCES:-_REMEMBERED_REFERENCES]

    def _divide(self, branch: Branch, counts: np.ndarray) -> list[Branch]:
        """Split a branch where the program is furthest from the truth."""
        own = counts[: len(branch.least)] * self.impurity.weights
        size = own.sum(axis=1, keepdims=True)
        shares = own / np.maximum(size, 1e-9)
        error = size * (shares - branch.least) * (branch.greatest - shares)
        fraction = np.abs(counts - np.rint(counts))
        if error.max() > max(1e-5, 0.05 * fraction.max()):
            side, label = np.unravel_index(error.argmax(), error.shape)
            return branch.split_share(int(side), int(label), shares[side, label])
        if fraction.max() > 1e-4:
            side, label = np.unravel_index(fraction.argmax(), fraction.shape)
            return branch.split_count(int(side), int(label), float(counts[side, label]))
        return []


def _goes_right(step: Step, values: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Route changed rows, with the threshold placed so that the targets stay on the path."""
    cut, reach = step.cut, targets[:, step.cut.feature]
    if step.side == RIGHT:
        return values >= min(cut.high, reach.min())
    return values > max(cut.low, reach.max())
