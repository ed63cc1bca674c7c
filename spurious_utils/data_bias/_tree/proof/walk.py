"""Walk the abstract tree once for all test rows, and list what could change a prediction."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol

import numpy as np

from spurious_utils.data_bias._problem.moves import Move
from spurious_utils.data_bias._tree.nodes import LEFT, RIGHT, Cuts, Node, Problem, Step
from spurious_utils.data_bias._tree.proof.duels import (
    can_win_cut_and_leaf,
    choose_references,
    keep_by_duels,
)
from spurious_utils.data_bias._tree.proof.intervals import keep_by_intervals
from spurious_utils.data_bias.prover import Work

METHODS = {"tight": keep_by_duels, "interval": keep_by_intervals}
# Up to this many cuts, taking them one by one is cheaper than screening them together.
_FEW_CUTS = 8
# From this many dangerous cuts on, it pays to work out how much budget the path has left.
_MANY_CUTS = 40
_TURNS = 16


@dataclass(frozen=True)
class Threat:
    """Test rows that may follow ``path`` to a leaf in which ``rival`` beats their ``label``.

    ``rival`` is None where the work limit left the rest of the path unexplored. If ``outvotes`` is
    false, the path ends in a node of added rows alone, where any class present could win.
    """

    path: tuple[Step, ...]
    rows: np.ndarray
    label: int = 0
    rival: int | None = None
    outvotes: bool = True


class _Visit(NamedTuple):
    node: Node
    rows: np.ndarray
    by_best_cut: bool


class Pruner(Protocol):
    """Slower proofs that a walk may use to skip parts of the tree."""

    def plausible(self, path: tuple[Step, ...], rows: np.ndarray) -> bool: ...

    def allowance(self, path: tuple[Step, ...], rows: np.ndarray) -> np.ndarray: ...


def check_method(method: str) -> None:
    if method not in METHODS:
        raise ValueError(f"method={method!r}: choose one of {list(METHODS)}.")


def surviving_cuts(node: Node, method: str) -> Cuts:
    """Return the cuts that the tree could choose at a node, best first."""
    cuts = node.cuts()
    ends = np.flatnonzero((cuts.low == -np.inf) | (cuts.high == np.inf))
    usable, beyond = np.ones(len(cuts), dtype=bool), cuts[ends]
    usable[ends] = beyond.stops
    for move in node.problem.moves:
        if move.kind == "add":
            usable[ends] |= node.takes(move, beyond.feature, beyond.low, beyond.high)
    cuts = METHODS[method](node, cuts if usable.all() else cuts[usable])
    return cuts[np.argsort(cuts.score, kind="stable")]


def can_overtake(
    counts: np.ndarray, moves: list[Move], rooms: list[np.ndarray], method: str
) -> np.ndarray:
    """Say whether class z could beat class y in each leaf; the last two axes are y and z."""
    lead = counts[..., :, None] - counts[..., None, :]
    for move, room in zip(moves, rooms, strict=True):
        own = np.minimum(room, move.budget)
        if move.kind == "add":
            lead = lead - own[..., None, :]
            continue
        lead = lead - own[..., :, None]
        if move.kind == "flip":
            arrivals = np.minimum(room.sum(axis=-1, keepdims=True) - room, move.budget)
            lead = lead - arrivals[..., None, :]
    classes = np.arange(counts.shape[-1])
    y, z = classes[:, None], classes
    # scikit-learn gives a tied leaf to the class that sorts first. Intervals leave a tie open.
    wins_tie = (z < y) | (method == "interval")
    return ((lead < 0) | (lead == 0) & wins_tie) & _can_appear(counts, moves, rooms)


@dataclass(frozen=True)
class Walk:
    """One pass over the abstract tree. The consumer clears ``pending`` for rows it is done with."""

    X_test: np.ndarray
    predicted: np.ndarray
    pending: np.ndarray
    method: str
    work: Work
    pruner: Pruner | None = None

    def threats(self, problem: Problem) -> Iterator[Threat]:
        """Yield every threat to a pending row. A row that meets none is certified."""
        # Each node of the unchanged tree has a stack of its own, and they take turns. Otherwise
        # one hard corner of the tree could use up the work limit for everybody.
        stacks = deque([[self._expand(problem.root(), np.flatnonzero(self.pending))]])
        turn_began = self.work.spent
        while stacks:
            stack = stacks[0]
            found = next(stack[-1], None)
            if isinstance(found, Threat):
                yield found
            elif found is None:
                stack.pop()
                if not stack:
                    stacks.popleft()
            elif found.by_best_cut and len(stack) == 1:
                stacks.appendleft([self._expand(found.node, found.rows)])
            else:
                stack.append(self._expand(found.node, found.rows))
            if self.work.spent - turn_began > self.work.limit // _TURNS:
                stacks.rotate(-1)
                turn_began = self.work.spent

    def _expand(self, node: Node, rows: np.ndarray) -> Iterator[Threat | _Visit]:
        # Another branch may have settled these rows while this one waited for its turn.
        rows = rows[self.pending[rows]]
        if not len(rows):
            return
        self.work.spend()
        cuts = surviving_cuts(node, self.method)
        moves, rooms = node.problem.moves, node.room(cuts)
        empty = cuts.counts.sum(axis=-1) == 0
        last = len(node.path) + 1 == node.problem.tree.max_depth
        is_leaf = empty | cuts.stops[:, None] | last
        overtakes = can_overtake(cuts.counts, moves, rooms, self.method)
        # Further down, any class that can be present might win a leaf of its own.
        appears = _can_appear(cuts.counts, moves, rooms)
        by_vote = (is_leaf & ~empty) | last
        danger = np.where(by_vote[:, :, None, None], overtakes, appears)
        if self.method == "tight" and last:
            _drop_unaffordable(node, cuts, danger)
        crowded = danger.any(axis=(1, 2, 3)).sum() >= _MANY_CUTS
        if self.pruner and crowded and node.path and np.isinf(node.allowance).all():
            allowance = self.pruner.allowance(node.path, rows)
            if (allowance < node.problem.budgets.sum()).any():
                yield _Visit(replace(node, allowance=allowance), rows, by_best_cut=False)
                return

        unsafe = np.asarray(danger.any(axis=-1))
        for index, side, reached in self._branches(node, cuts, unsafe, rows):
            step = Step(node, cuts[index], side)
            path = (*node.path, step)
            if self.work.exhausted:
                yield Threat(path, reached)
            elif not is_leaf[index, side]:
                if self.pruner is None or self.pruner.plausible(path, reached):
                    yield _Visit(step.child, reached, by_best_cut=index == 0)
            else:
                for label, rival in np.argwhere(danger[index, side]):
                    at_risk = reached[(self.predicted[reached] == label) & self.pending[reached]]
                    if len(at_risk):
                        yield Threat(path, at_risk, label, rival, by_vote[index, side])

    def _branches(
        self, node: Node, cuts: Cuts, unsafe: np.ndarray, rows: np.ndarray
    ) -> Iterator[tuple[int, int, np.ndarray]]:
        """Yield each cut and side with the pending rows that may go there and come to harm."""
        queue = np.argwhere(unsafe.any(axis=-1))
        least, greatest = node.thresholds(cuts)
        while len(queue):
            (index, side), queue = queue[0], queue[1:]
            rows = rows[self.pending[rows]]
            values = self.X_test[rows, cuts.feature[index]]
            goes = values <= greatest[index] if side == LEFT else values > least[index]
            reached = rows[goes & unsafe[index, side][self.predicted[rows]]]
            if len(reached):
                yield index, side, reached
            elif len(queue) > _FEW_CUTS:
                # Thousands of neighbouring cuts may have nobody left: drop them in one go.
                at, sides = queue.T
                needed = np.zeros(len(queue), dtype=bool)
                for label in np.unique(self.predicted[rows]):
                    X = self.X_test[rows[self.predicted[rows] == label]]
                    right = X.max(axis=0)[cuts.feature[at]] > least[at]
                    left = X.min(axis=0)[cuts.feature[at]] <= greatest[at]
                    needed |= unsafe[at, sides, label] & np.where(sides == RIGHT, right, left)
                queue = queue[needed]


def _drop_unaffordable(node: Node, cuts: Cuts, danger: np.ndarray) -> None:
    """Clear the dangers for which the budget covers the cut or the leaf, but never both."""
    for side, label, other in np.argwhere(danger.sum(axis=0) > _FEW_CUTS):
        references = choose_references(node, cuts)[:3]
        at = np.flatnonzero(danger[:, side, label, other])
        danger[at, side, label, other] = can_win_cut_and_leaf(
            cuts[at], references, side, label, other
        )


def _can_appear(counts: np.ndarray, moves: list[Move], rooms: list[np.ndarray]) -> np.ndarray:
    """Say whether a class z other than y could be present; the last two axes are y and z."""
    present = counts > 0
    for move, room in zip(moves, rooms, strict=True):
        if move.kind == "add":
            present |= room > 0
        elif move.kind == "flip":
            present |= room.sum(axis=-1, keepdims=True) > room
    return present[..., None, :] & ~np.eye(counts.shape[-1], dtype=bool)
