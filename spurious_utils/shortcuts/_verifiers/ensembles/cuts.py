"""Turn thresholds on the head's inputs into cuts on the spurious columns themselves.

Scalers round, so undoing them by algebra would misplace a cut by a few floats. But they keep
order. So we start there, and ask the real pipeline about neighbours until the cut is exact.
"""

import numpy as np

from spurious_utils.shortcuts import _batch
from spurious_utils.shortcuts._batch import Batch
from spurious_utils.shortcuts._sets.columns import write_numbers
from spurious_utils.shortcuts._verifiers.base import NUMBERS_IN_MEMORY, Task
from spurious_utils.shortcuts._verifiers.head import Head, Opaque


def find_cuts(head: Head, sample: Task, entries: np.ndarray, thresholds: np.ndarray) -> np.ndarray:
    """For each entry of the feed and threshold, return the last spurious value that goes left."""
    cuts, finite = thresholds.copy(), np.isfinite(thresholds)
    # Complex numbers sort as pairs, and far faster than rows do.
    pairs, inverse = np.unique(entries[finite] + 1j * thresholds[finite], return_inverse=True)
    try:
        cuts[finite] = _search(head, sample, pairs.real.astype(int), pairs.imag)[inverse]
    except ValueError as error:
        raise Opaque(f"the pipeline refuses values near the trees' thresholds ({error})") from None
    return cuts


def _search(head: Head, sample: Task, entries: np.ndarray, thresholds: np.ndarray) -> np.ndarray:
    kind, feed = sample.region.low.dtype, head.feed
    largest = np.finfo(kind).max
    with np.errstate(over="ignore"):
        guess = ((thresholds - feed.offset[entries]) / feed.slope[entries]).clip(-largest, largest)
    # Floats are numbered in order. The last that goes left lies from ``left`` to before ``right``.
    end = _number(np.array([np.inf], dtype=kind))
    left, right = np.repeat(-end, len(guess)), np.repeat(end, len(guess))
    probe, open_, stride = _number(guess.astype(kind)), np.arange(len(guess)), 1
    while len(open_):
        goes_left = (
            _features(head, sample, entries[open_], _float(probe, kind)) <= thresholds[open_]
        )
        left[open_[goes_left]], right[open_[~goes_left]] = probe[goes_left], probe[~goes_left]
        low, high = left[open_], right[open_]
        # Stride away from the guess until the cut is passed, and then halve the gap.
        probe = probe + np.where(goes_left, stride, -stride)
        probe = np.where((low < probe) & (probe < high), probe, low // 2 + (high + 1) // 2)
        is_open = low + 1 < high
        probe, open_ = probe.clip(low + 1, high - 1)[is_open], open_[is_open]
        stride = min(4 * stride, 2**60)
    return _float(left, kind)


def _features(head: Head, sample: Task, entries: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Run the pipeline on these values. Values of different spurious columns share a row."""
    sources, columns = head.feed.source[entries], head.feed.column[entries]
    order, rows = np.argsort(sources, kind="stable"), np.empty(len(sources), dtype=int)
    rows[order] = np.arange(len(order)) - np.searchsorted(sources[order], sources[order])
    size = max(1, NUMBERS_IN_MEMORY // max(head.model.n_features_in_, _batch.width(sample.X)))
    found = np.empty(len(values))
    for start in range(0, rows.max() + 1, size):
        here = np.flatnonzero((start <= rows) & (rows < start + size))
        lines, copies = rows[here] - start, np.zeros(min(size, rows.max() + 1 - start), dtype=int)
        table: Batch = sample.region.centre[copies]
        table[lines, sources[here]] = values[here]
        members = write_numbers(_batch.take(sample.X, copies), sample.region.columns, table)
        wanted, places = np.unique(columns[here], return_inverse=True)
        found[here] = head.features(members, wanted)[lines, places]
    return found


def _number(floats: np.ndarray) -> np.ndarray:
    size = abs(floats).view(f"i{floats.itemsize}").astype(np.int64)
    return np.where(floats < 0, -size, size)


def _float(numbers: np.ndarray, kind: np.dtype) -> np.ndarray:
    size = abs(numbers).astype(f"i{kind.itemsize}").view(kind)
    return np.where(numbers < 0, -size, size)
