"""Turn a linear program's counts into actual rows. A refit then checks that they work."""

import numpy as np

from spurious_utils.data_bias._problem.edit import Edit
from spurious_utils.data_bias._problem.encoding import LOWEST
from spurious_utils.data_bias._problem.tables import LARGEST
from spurious_utils.data_bias._problem.targeting import OFF_OR_ON, Region
from spurious_utils.data_bias._tree import impurity
from spurious_utils.data_bias._tree.programs.cells import Addition, Cells
from spurious_utils.data_bias._tree.programs.flags import FlagWishes, one_category_each
from spurious_utils.data_bias._tree.programs.paths import Step
from spurious_utils.data_bias._tree.rules import LEFT


def place(cells: Cells, x: np.ndarray, targets: np.ndarray, rng: np.random.Generator) -> Edit:
    """Round ``x`` within the budgets, and pick or make rows so that ``targets`` follow the path."""
    whole = _round(cells, x)
    steering = _reserve_steering_rows(cells, whole, targets)
    limits, capacity = cells.limits()
    # A refit confirms that an edit works, but not that it is allowed.
    if (whole < 0).any() or (whole > cells.upper).any() or (limits @ whole > capacity).any():
        raise RuntimeError("An edit exceeds the budget. Please report this bug.")
    added = [np.empty((0, targets.shape[1]))]
    added_labels: list[int] = []
    for addition in cells.additions:
        if count := whole[addition.unknown]:
            rows = _make_rows(cells, addition, count, x, targets, rng)
            for step in steering.get(addition.unknown, []):
                rows[0, step.cut.feature] = _reach(step, targets)
            rows = rows.clip(-LARGEST, LARGEST)
            region, encoding = addition.move.region, cells.problem.train.encoding
            rows = rows[region.holds(rows) & one_category_each(rows, encoding, region)]
            added.append(rows)
            added_labels += [addition.label] * len(rows)

    flipped: list[int] = []
    flipped_labels: list[int] = []
    removed: list[int] = []
    unused: dict[int, np.ndarray] = {}
    for change in cells.changes:
        if count := whole[change.unknown]:
            if change.cell not in unused:
                unused[change.cell] = rng.permutation(change.rows)
            chosen, unused[change.cell] = np.split(unused[change.cell], [count])
            (removed if change.new_label is None else flipped).extend(chosen)
            if change.new_label is not None:
                flipped_labels += [change.new_label] * len(chosen)
    lists = added_labels, flipped, flipped_labels, removed
    return Edit(np.vstack(added), *(np.array(values, dtype=int) for values in lists))


def _round(cells: Cells, x: np.ndarray) -> np.ndarray:
    """Round down, then round up the largest remainders while the limits allow."""
    x = x * cells.cost.any(axis=0)
    whole = np.floor(x + 1e-6).astype(int)
    limits, capacity = cells.limits()
    spare, remainder = capacity - limits @ whole, x - whole
    if (spare < 0).any():
        return np.zeros_like(whole)
    for unknown in np.argsort(-remainder)[: (remainder > 0.01).sum()]:
        if (spare >= limits[:, unknown]).all():
            whole[unknown] += 1
            spare -= limits[:, unknown]
    return whole


def _reach(step: Step, targets: np.ndarray) -> float:
    """Return the target value that lies nearest to the side which the path does not take."""
    values = targets[:, step.cut.feature]
    return values.max() if step.side == LEFT else values.min()


def _reserve_steering_rows(
    cells: Cells, whole: np.ndarray, targets: np.ndarray
) -> dict[int, list[Step]]:
    """Where a target lies in a cut's gap, past its midpoint, set a row aside to put beside it."""
    steering: dict[int, list[Step]] = {}
    for level, step in enumerate(cells.path):
        middle = step.cut.low / 2 + step.cut.high / 2
        if not np.isfinite(middle) or (_reach(step, targets) > middle) == step.side:
            continue
        losses = impurity.tangents(step.cut.counts, cells.problem.rules.impurity)
        pull = losses[step.side] - losses[1 - step.side]
        able = [addition for addition in cells.additions if addition.depth > level]
        if not able:
            continue
        chosen = min(able, key=lambda one: (pull[one.label], -whole[one.unknown])).unknown
        if not whole[chosen]:
            for term in np.flatnonzero(cells.cost[:, chosen]):
                # Freeing one row may make room in two budgets at once.
                if cells.cost[term] @ whole >= cells.problem.budgets[term]:
                    whole[np.argmax(whole * cells.cost[term])] -= 1
            whole[chosen] = 1
        steering.setdefault(chosen, []).append(step)
    return steering


def _make_rows(
    cells: Cells,
    addition: Addition,
    count: int,
    x: np.ndarray,
    targets: np.ndarray,
    rng: np.random.Generator,
) -> np.ndarray:
    """Copy random rows of the same cell, so that features without a role favour no split."""
    X, bins = cells.problem.train.X, cells.problem.bins
    donors = np.flatnonzero(cells.depth == addition.depth)
    donors = (
        donors if len(donors) else cells.path[min(addition.depth, len(cells.path) - 1)].node.rows
    )
    rows = X[rng.choice(donors, count)]
    clear = _clear_of_gaps(cells.path, addition.depth, targets)
    region, encoding = addition.move.region, cells.problem.train.encoding
    wishes = FlagWishes(encoding, count)
    for feature in clear.keys() | addition.spread.keys() | region.spans.keys():
        is_flag = encoding.is_flag[feature]
        if is_flag and feature not in clear and feature not in addition.spread:
            continue
        first, end = bins.starts[feature : feature + 2]
        slots = addition.spread.get(feature, [(addition.unknown, first, end - 1)])
        shares = np.cumsum([x[slot[0]] + 1e-9 for slot in slots])
        order = rng.permutation(count)
        order = wishes.free_rows_last(feature, order) if is_flag else order
        parts = np.split(order, np.rint(shares / shares[-1] * count).astype(int))
        spans = region.spans.get(feature, OFF_OR_ON if is_flag else np.array([[-np.inf, np.inf]]))
        for (_, below, last), part in zip(slots, parts, strict=False):
            if not len(part):
                continue
            least, greatest = clear.get(feature, (-np.inf, np.inf))
            wanted = _within(
                spans,
                least if below == first else max(least, bins.next_value[below]),
                greatest if last == end - 1 else min(greatest, bins.value[last]),
            )
            if not len(wanted):
                low = max(addition.low[feature], bins.value[below])
                high = min(addition.high[feature], bins.next_value[last])
                wanted = _within(spans, *_inside(low, high))
            wanted = wanted if len(wanted) else spans
            rows[part, feature] = _draw(rows[part, feature], X[donors, feature], wanted, rng)
        if is_flag:
            wishes.record(feature, rows[:, feature], on_path=feature in clear)
    wishes.grant(rows, X, donors, region, rng)
    return rows


def _clear_of_gaps(
    path: tuple[Step, ...], depth: int, targets: np.ndarray
) -> dict[int, tuple[float, float]]:
    """Return closed ranges that send a row down ``depth`` steps whatever the thresholds are."""
    clear: dict[int, tuple[float, float]] = {}
    for level, step in enumerate(path[: depth + 1]):
        follows, reach = level < depth, _reach(step, targets)
        left = (step.side == LEFT) == follows
        feature, low, high = int(step.cut.feature), float(step.cut.low), float(step.cut.high)
        edge, other = (low, high) if left else (high, low)
        if step.cut.stops:
            continue
        if np.isinf(edge):
            # Beyond the observed values: sit on the targets, or stay well away from them.
            nearest = min(reach, other) if left else max(reach, other)
            edge = reach if follows else nearest + (-1 if left else 1) * max(1, abs(nearest) / 2)
        least, greatest = clear.get(feature, (-np.inf, np.inf))
        clear[feature] = (least, min(greatest, edge)) if left else (max(least, edge), greatest)
    return clear


def _inside(low: float, high: float) -> tuple[float, float]:
    """Return a closed range well inside an open one."""
    margin = (high - low) / 4 if np.isfinite(high - low) else 0.25
    return low + margin, high - margin


def _within(spans: np.ndarray, least: float, greatest: float) -> np.ndarray:
    low, high = np.maximum(spans[:, 0], least), np.minimum(spans[:, 1], greatest)
    return np.column_stack([low, high])[low <= high]


def _draw(
    values: np.ndarray, observed: np.ndarray, spans: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Keep the values within ``spans``; replace the rest by observed ones, or the nearest edge."""

    def inside(candidates: np.ndarray) -> np.ndarray:
        return Region({0: spans}).holds(candidates[:, None])

    keep = inside(values)
    if keep.all():
        return values
    pool = observed[inside(observed)]
    if not len(pool):
        # LOWEST only stands in for an open end, and 0 lies in any span that is open at both.
        edges = spans[np.isfinite(spans) & (spans != LOWEST)]
        edges = edges if len(edges) else np.array([0 if np.isinf(spans).any() else LOWEST])
        pool = edges[[np.abs(edges - values[0]).argmin()]]
    return np.where(keep, values, rng.choice(pool, len(values)))
