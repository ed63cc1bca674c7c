"""Look for a witness by walking down one test row's path, and meddling on the way.

At a node, a walk may spend changes to let a rival cut win, or to *taint* the node with rows of
another class near the test row. At the leaf it spends the rest on the vote. The best draft so far
is the start of half of the later walks.
"""

from collections.abc import Iterator

import numpy as np

from spurious_utils.data_bias._tree.nodes import Node
from spurious_utils.data_bias._tree.search import trial
from spurious_utils.data_bias._tree.search.draft import Draft
from spurious_utils.data_bias._tree.search.refits import TIE_BREAKS, Ledger

_RIVALS = 24
_NEIGHBOURS = 60
# The operations that a walk may spend, on average, on refits that promise nothing.
_BLIND_REFITS = 300_000


class Attack:
    """The search for one test row."""

    def __init__(
        self, ledger: Ledger, row: int, donors: list[np.ndarray], rng: np.random.Generator
    ):
        """``donors`` marks, for each move, the training rows that lie in its region."""
        self.ledger, self.problem, self.row = ledger, ledger.problem, row
        self.donors, self.rng = donors, rng
        self.x, self.label = ledger.test.X[row], int(ledger.test.predicted[row])
        self.bins = self.problem.bins.locate(self.x[None])[0]
        self.best, self.best_lead, self.futile_refits = Draft(self.problem), np.inf, 0
        self._pools: dict[bytes, np.ndarray] = {}

    def try_once(self) -> Iterator[None]:
        """Make one draft, and refit the tree if it looks like a witness."""
        rng, n_features = self.rng, len(self.x)
        keep = rng.random() if rng.random() < 0.5 else 0
        self.draft = self.best.part(rng.random(len(self.best)) < keep)
        # "Near" means near in a few random features, measured in ranks.
        counted = rng.random(n_features) < rng.random() ** 2 + 1 / n_features
        self.metric = counted / np.diff(self.problem.bins.starts)
        self._descend(0.15 + 0.6 * rng.random())
        lead, tied = self._descend(0)
        if lead < 0:
            tie_breaks = TIE_BREAKS // 4 if tied else 1
            yield from self.ledger.refit(self.draft.edit(), tie_breaks, self.futile_refits * tied)
            self.futile_refits += tie_breaks
            return
        if lead <= self.best_lead:
            self.best, self.best_lead = self.draft, lead
        # A draft that spares its own row often upsets others.
        if len(self.draft) and rng.random() < _BLIND_REFITS / self.ledger.cost_of_a_fit:
            yield from self.ledger.refit(self.draft.edit(), 1, int(rng.integers(TIE_BREAKS)))

    def _descend(self, boldness: float) -> tuple[float, bool]:
        """Follow the test row to its leaf. Return its class's lead, and whether cuts tied."""
        problem, rng, node, tied = self.problem, self.rng, self.problem.root, False
        self.inside = np.ones(len(self.draft), dtype=bool)
        for depth in range(1, problem.tree.max_depth + 1):
            last = depth == problem.tree.max_depth
            at, tie, sides = self._choose(node)
            if boldness and self.draft.spare.any() and (at == node.stop or rng.random() < boldness):
                if at == node.stop or rng.random() < 0.2:
                    self._taint(node.rows, sides.sum(axis=0), rng.choice([rng.random(), 1.0]))
                else:
                    self._promote(node, at, sides, last)
                at, tie, sides = self._choose(node)
            side = int(_goes_right(self.x, node.cuts[at]))
            self.inside &= _goes_right(self.draft.X, node.cuts[at]) == side
            tied = tied or tie
            if last or at == node.stop or np.isinf(node.cuts[at]["high"] - node.cuts[at]["low"]):
                break
            node = problem.child(node, at, side)
        votes = sides[side] * problem.rules.impurity.weights
        rival = self._strongest_rival(votes)
        lead = votes[self.label] - votes[rival] + (1e-6 if rival > self.label else -1e-6)
        if boldness and 0 < lead <= 2 * self.draft.spare.sum():
            self._taint(problem.rows_beside(node, at, side), sides[side], 1.0, rival)
        return lead, tied

    def _choose(self, node: Node) -> tuple[int, bool, np.ndarray]:
        changed = self.draft.changed(self._inside())
        at, tied, sides, operations = trial.choose_cut(
            self.draft.rules(), node.cuts, node.left, changed, self.rng.random()
        )
        self.problem.spend(60_000 + operations)
        return at, tied, sides

    def _inside(self) -> np.ndarray:
        """Mark the changed rows that reach the current node, which the newest all do."""
        if newest := len(self.draft) - len(self.inside):
            self.inside = np.append(self.inside, np.ones(newest, dtype=bool))
        return self.inside

    def _strongest_rival(self, counts: np.ndarray) -> int:
        return max((z for z in range(len(counts)) if z != self.label), key=counts.__getitem__)

    def _some_rival(self, counts: np.ndarray) -> int:
        return self._strongest_rival((counts + 1) * self.rng.random(len(counts)))

    def _taint(
        self, rows: np.ndarray, counts: np.ndarray, share: float, rival: int | None = None
    ) -> None:
        """Spend a share of what is left against the test row's class, near the test row."""
        draft, rival = self.draft, self._some_rival(counts) if rival is None else rival
        label = self.label
        if self.problem.rules.split_most > 2 and self.rng.random() < 0.2:
            # Under least sizes, rows of either class can forbid a split or allow one.
            label, rival = rival, label
        for move in np.flatnonzero(draft.spare).tolist():
            wanted = int(np.ceil(share * draft.spare[move]))
            if self.problem.moves[move].kind == "add":
                draft.add(move, self._invent(move, rows, wanted), rival)
            else:
                usable = draft.usable(move, rows[self.problem.bins.y[rows] == label])
                draft.alter(move, self._nearest(usable, wanted), rival)
        self.problem.spend(120_000 + 10 * len(rows))

    def _promote(self, node: Node, winner: int, sides: np.ndarray, last: bool) -> None:
        """Pick a rival cut that is within reach, and change rows until it wins."""
        problem, draft, rng, y = self.problem, self.draft, self.rng, self.problem.bins.y
        labels = np.array([self.label, self._some_rival(sides.sum(axis=0))])
        aim = trial.Aim(draft.spare, labels, self.x, rng.choice([0.0, rng.random()]))
        changed = draft.changed(self._inside())
        at = self._pick_rival(node, winner, changed, aim, last)
        if at is None:
            return
        ours, theirs = node.cuts[at], node.cuts[winner]
        right = [problem.bins.of_row[:, c["feature"]][node.rows] > c["bin"] for c in (ours, theirs)]
        cell = np.zeros(len(y), dtype=np.int8)
        cell[node.rows] = 2 * right[0] + right[1]
        room, usable = np.zeros((len(draft.spare), 2, 2, 2), dtype=np.int64), {}
        for move in np.flatnonzero(draft.spare).tolist():
            if problem.moves[move].kind == "add":
                usable[move] = node.rows[self.donors[move][node.rows]]
                found = np.bincount(cell[usable[move]], minlength=4).reshape(2, 2, 1) > 0
                found |= ours["feature"] != theirs["feature"]
                room[move] = found * problem.moves[move].labels[labels] * draft.spare[move]
            else:
                rows = usable[move] = draft.usable(move, node.rows)
                counts = np.bincount(4 * y[rows] + cell[rows], minlength=4 * len(sides[0]))
                room[move] = counts.reshape(-1, 2, 2)[labels].transpose(1, 2, 0)
        rival = trial.count_after(ours, node.left, at, changed)
        taken = trial.plan(problem.rules, ours, rival, sides.copy(), room, aim)
        for move, side, their_side, which in np.argwhere(taken):
            rows, wanted = usable[move], taken[move, side, their_side, which]
            in_cell = rows[cell[rows] == 2 * side + their_side]
            if problem.moves[move].kind == "add":
                X = self._invent(move, in_cell if len(in_cell) else rows, wanted)
                for cut, on in ((theirs, their_side), (ours, side)):
                    self._move_to_side(X, cut, on, in_cell if len(in_cell) else rows)
                draft.add(move, X, labels[which])
            else:
                rows = draft.usable(move, in_cell[y[in_cell] == labels[which]])
                draft.alter(move, self._nearest(rows, wanted), labels[1 - which])
            problem.spend(120_000 + 5 * len(node.rows))
        problem.spend(200_000 + 20 * len(node.rows))

    def _pick_rival(
        self, node: Node, winner: int, changed: trial.Changed, aim: trial.Aim, last: bool
    ) -> int | None:
        rng = self.rng
        aimed = rng.random() < (0.9 if last else 0.5)
        pool = self._near_a_turn(node) if aimed else np.arange(node.stop)
        if not (size := len(pool)):
            return None
        # Mostly good cuts, since those are cheap to promote, and a few from anywhere.
        draws, kinds = rng.random((2, rng.integers(1, _RIVALS + 1)))
        rivals = pool[np.where(kinds < 0.3, draws * size, (size + 1) ** draws - 1).astype(int)]
        own, other, cost = trial.rate_rivals(
            self.problem.rules, node.cuts, node.left, changed, winner, rivals, aim
        ).T
        self.problem.spend(120_000 + 300 * len(rivals) * aim.spare.sum() * len(aim.spare))
        if np.isnan(cost).all():
            return None
        if last:
            keys = own - other + 2 * cost
        else:
            keys = own / (own + other + 1e-9) if kinds[0] < 0.6 else draws + 0 * cost
        return int(rivals[np.nanargmin(keys)])

    def _near_a_turn(self, node: Node) -> np.ndarray:
        """Return the cuts that put the test row on a side whose vote the budget could turn."""
        if node.key not in self._pools:
            left, right = node.left[:-1], _goes_right(self.x, node.cuts[:-1])[:, None]
            counts = np.where(right, node.left[-1] - left, left)
            votes = counts * self.problem.rules.impurity.weights
            lead = votes[:, self.label] - np.delete(votes, self.label, axis=1).max(axis=1)
            self._pools[node.key] = np.flatnonzero(lead <= 2 * self.problem.budgets.sum())
            self.problem.spend(30_000 + 20 * left.size)
        return self._pools[node.key]

    def _nearest(self, rows: np.ndarray, wanted: int) -> np.ndarray:
        """Return a few of the rows, those nearest to the test row within a random sample."""
        sample = self.rng.choice(rows, min(len(rows), _NEIGHBOURS * wanted), replace=False)
        distance = np.abs(self.problem.bins.of_row[sample] - self.bins) @ self.metric
        self.problem.spend(5 * len(sample) * len(self.bins))
        return sample[np.argsort(distance, kind="stable")[:wanted]]

    def _invent(self, move: int, rows: np.ndarray, wanted: int) -> np.ndarray:
        """Return copies of the test row, or of random rows, to be added."""
        rows, X = rows[self.donors[move][rows]], np.tile(self.x, (wanted, 1))
        if len(rows):
            copied = self.rng.random(wanted) < self.rng.choice([0, 0.4, 1])
            copied |= ~self.problem.moves[move].region.holds(X[:1])
            X[copied] = self.problem.train.X[self.rng.choice(rows, copied.sum())]
        return X

    def _move_to_side(self, X: np.ndarray, cut: np.void, side: int, donors: np.ndarray) -> None:
        """Give the rows on the wrong side of a cut that whole column from rows on the right one."""
        train, wrong = self.problem.train, np.flatnonzero(_goes_right(X, cut) != side)
        if not len(wrong):
            return
        donors = donors[(self.problem.bins.of_row[donors, cut["feature"]] > cut["bin"]) == side]
        if len(donors):
            features = next(
                c.features for c in train.encoding.columns if cut["feature"] in c.features
            )
            span = slice(features.start, features.stop)
            X[wrong, span] = train.X[self.rng.choice(donors, len(wrong)), span]


def _goes_right(X: np.ndarray, cut: np.void | np.ndarray) -> np.ndarray:
    return X[..., cut["feature"]] > cut["low"] / 2 + cut["high"] / 2
