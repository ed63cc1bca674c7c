"""Whole paths through the abstract tree, and the threats at their ends."""

from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from spurious_utils.data_bias._tree.cuts import both_sides
from spurious_utils.data_bias._tree.nodes import Node, Problem
from spurious_utils.data_bias._tree.proof.branches import Branch, branches
from spurious_utils.data_bias._tree.proof.contest import Contest, open_contest
from spurious_utils.data_bias._tree.proof.votes import find_rivals
from spurious_utils.data_bias._tree.proof.walk import DEEPEST, Walker
from spurious_utils.data_bias._tree.rules import LEFT, totals


class Cut(NamedTuple):
    """One cut of a node. ``counts`` is side × class, and ``handed`` has each side's allowance."""

    feature: int
    bin: int
    low: float
    high: float
    counts: np.ndarray
    handed: np.ndarray

    @property
    def stops(self) -> bool:
        return self.low == np.inf


@dataclass(frozen=True)
class Site:
    """A node as one path meets it. Added rows that follow the path lie in ``(low, high)``."""

    problem: Problem
    key: bytes
    rows: np.ndarray
    low: np.ndarray
    high: np.ndarray
    best_bins: list[int]
    # Whether the node may have too few rows to be split, however good a cut is.
    may_be_small: bool

    @property
    def left(self) -> np.ndarray:
        """Class counts at or below each bin."""
        problem, key = self.problem, (self.key, "left")
        if (left := problem.memory.get(key)) is None:
            left = problem.bins.count_left(self.rows)
            problem.memory.put(key, left, left.nbytes)
        return left


@dataclass(frozen=True)
class Step:
    """From ``node``, one side of one cut."""

    node: Site
    cut: Cut
    side: int

    def bounds(self, side: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the open box in which added rows on one side of the cut lie."""
        low, high, feature = self.node.low.copy(), self.node.high.copy(), self.cut.feature
        if side == LEFT:
            high[feature] = min(high[feature], self.cut.high)
        else:
            low[feature] = max(low[feature], self.cut.low)
        return low, high


@dataclass(frozen=True)
class Threat:
    """Test rows that may follow ``path`` to a leaf in which ``rival`` beats their ``label``.

    ``rival`` is None for a path whose end is left open. If ``outvotes`` is false, the path ends in
    a node of added rows alone, where any class present could win.
    """

    path: tuple[Step, ...]
    rows: np.ndarray
    label: int = 0
    rival: int | None = None
    outvotes: bool = True


@dataclass(frozen=True)
class ThreatFinder:
    """Lists the threats to open rows. ``ruled_out`` may prove that a path is never taken."""

    walker: Walker
    is_open: np.ndarray
    ruled_out: Callable[[Threat], Generator[None, None, bool]]

    def threats(
        self, node: Node, allowance: np.ndarray, path: tuple[Step, ...], rows: np.ndarray
    ) -> Iterator[Threat | None]:
        """Yield every threat below a node, and None to pause."""
        problem, test = self.walker.problem, self.walker.test
        contest = open_contest(problem, node, allowance)
        site, last = _site(problem, node, contest, path), len(path) + 1 == problem.tree.max_depth
        for branch in branches(problem, contest, last, test, rows, self.is_open):
            if branch is None:
                yield None
                continue
            cut, handed = node.cuts[branch.at], contest.handed[branch.at].copy()
            ends = int(cut["feature"]), int(cut["bin"]), float(cut["low"]), float(cut["high"])
            step = Step(site, Cut(*ends, both_sides(node.left, branch.at), handed), branch.side)
            if branch.ends:
                yield from self._at_leaf((*path, step), branch.rows, last or step.cut.stops)
            elif len(path) == DEEPEST:
                yield Threat((*path, step), branch.rows)
            else:
                yield from self._below(node, branch, (*path, step))

    def _below(self, node: Node, branch: Branch, path: tuple[Step, ...]) -> Iterator[Threat | None]:
        child = self.walker.problem.child(node, branch.at, branch.side)
        allowance, safe = path[-1].cut.handed[branch.side], self.is_open.copy()
        yield from self.walker.walk(child, allowance, len(path), branch.rows, safe)
        rows = branch.rows[~safe[branch.rows] & self.is_open[branch.rows]]
        if len(rows) and not (yield from self.ruled_out(Threat(path, rows))):
            yield from self.threats(child, allowance, path, rows)

    def _at_leaf(self, path: tuple[Step, ...], rows: np.ndarray, by_vote: bool) -> Iterator[Threat]:
        rules, predicted = self.walker.problem.rules, self.walker.test.predicted
        cut, side = path[-1].cut, path[-1].side
        for label in np.unique(predicted[rows]).tolist():
            leads = np.empty(cut.counts.shape[1])
            find_rivals(rules, cut.counts[side], cut.handed[side], label, by_vote, leads)
            for rival in np.flatnonzero(np.isfinite(leads)).tolist():
                yield Threat(path, rows[predicted[rows] == label], label, rival, by_vote)


def _site(problem: Problem, node: Node, contest: Contest, path: tuple[Step, ...]) -> Site:
    unbounded = np.full(problem.train.X.shape[1], np.inf)
    low, high = path[-1].bounds(path[-1].side) if path else (-unbounded, unbounded)
    fewest = len(node.rows) - totals(problem.rules.kinds, contest.allowance)[2]
    # A node of one row has no better cut either, so the default of two needs no exception.
    may_be_small = problem.rules.split_most > max(fewest, 2)
    best_bins = node.cuts["bin"][contest.references].tolist()
    return Site(problem, node.key, node.rows, low, high, best_bins, may_be_small)
