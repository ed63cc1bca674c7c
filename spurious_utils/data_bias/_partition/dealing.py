"""Deal the rows into parts, so that a changed row changes few of them.

*Copies* are rows with the same features. A hash of the features picks an order of the parts. Sorted
by label, the first two copies go to the first of these, and each further one to the next.
"""

from dataclasses import dataclass
from functools import cached_property
from hashlib import sha256

import numpy as np
import pandas as pd

from spurious_utils.data_bias._problem.moves import Move
from spurious_utils.data_bias._problem.tables import RawTable

_LONGEST_STRIDE = 2**20


@dataclass(frozen=True)
class Deal:
    """For each row: the number that it shares with its copies, their order of parts, its label."""

    parts: int
    copy_of: np.ndarray
    first: np.ndarray
    stride: np.ndarray
    y: np.ndarray

    @cached_property
    def identity(self) -> np.ndarray:
        """A number that sorts the rows by their cells and labels, whatever order they came in."""
        return self.copy_of << 32 | self.y

    @cached_property
    def part(self) -> np.ndarray:
        order, place = np.argsort(self.identity, kind="stable"), np.empty(len(self.y), dtype=int)
        copy_of = self.copy_of[order]
        place[order] = np.arange(len(order)) - np.searchsorted(copy_of, copy_of)
        return (self.first + self.stride * np.maximum(place - 1, 0)) % self.parts

    @cached_property
    def by_part(self) -> dict[int, np.ndarray]:
        """The rows of each part that has any, in sorted order."""
        rows = np.lexsort((self.identity, self.part))
        parts, starts = np.unique(self.part[rows], return_index=True)
        return dict(zip(parts.tolist(), np.split(rows, starts)[1:], strict=True))

    def contents(self) -> dict[int, bytes]:
        """Return a key for each part, which is equal only for the same cells and labels."""
        return {
            part: sha256(self.identity[rows].data).digest() for part, rows in self.by_part.items()
        }

    def of(self, rows: np.ndarray, y: np.ndarray) -> "Deal":
        """Deal a table that is made of some of these rows, with new labels."""
        return Deal(self.parts, self.copy_of[rows], self.first[rows], self.stride[rows], y)


def deal(table: RawTable, y: np.ndarray, parts: int, seed: int) -> Deal:
    """Deal a table whose labels ``y`` are positions among the sorted classes."""
    # No cell is infinite, so that can stand for an empty one. Adding 0 turns -0 into 0.
    cells = np.where(np.isnan(table.numbers), np.inf, table.numbers + 0.0)
    bits = cells.copy().view(np.uint64)
    for j, texts in table.texts.items():
        filled, words = texts.codes >= 0, texts.categories.to_numpy(dtype=object)
        cells[filled, j] = words.argsort().argsort()[texts.codes[filled]]
        bits[filled, j] = pd.util.hash_array(words)[texts.codes[filled]]
    hashes = pd.util.hash_pandas_object(pd.DataFrame(bits).assign(seed=seed), index=False)
    # Copies are found by their cells, so that the proof does not rest on the hash.
    copy_of = np.unique(cells, axis=0, return_inverse=True)[1].ravel()
    stride, first = np.divmod(hashes.to_numpy(), np.uint64(parts))
    # A stride with no factor in common with the number of parts visits them all.
    stride = (stride % _LONGEST_STRIDE).astype(int)
    while (repeats := np.gcd(stride, parts) > 1).any():
        stride += repeats
    return Deal(parts, copy_of, first.astype(int), stride, y)


def most_touched(moves: list[Move], dealt: Deal) -> int:
    """Bound the number of parts whose rows can change."""
    # A move with two terms is one change by each of them, so those are counted already.
    direct = [move for move in moves if len(move.terms) == 1]
    by_labels = sum(move.budget * parts_per_change(move) for move in direct)
    spare_copies = len(dealt.copy_of) - 1 - int(dealt.copy_of.max())
    return min(by_labels, sum(move.budget for move in direct) + spare_copies)


def parts_per_change(move: Move) -> int:
    """Among sorted copies, a change moves each border between two labels that it crosses."""
    labels, last = np.flatnonzero(move.labels).tolist(), len(move.labels) - 1
    if move.kind == "flip":
        return max(labels[-1], last - labels[0])
    return last - labels[0] + 1


def within_reach(moves: list[Move], dealt: Deal) -> np.ndarray | None:
    """Return the parts that the bias can touch, or None for all of them."""
    if any(move.kind == "add" for move in moves):
        return None
    changeable = np.zeros(len(dealt.part), dtype=bool)
    for move in moves:
        changeable |= move.rows
    return np.unique(dealt.part[np.isin(dealt.copy_of, dealt.copy_of[changeable])])
