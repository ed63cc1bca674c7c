"""The rows that a search uses, in random order, within limits on their number and their memory."""

import heapq
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from typing import Self

import numpy as np

from spurious_utils._inputs import Rows, read_labels, read_rows
from spurious_utils.shortcuts import _batch
from spurious_utils.shortcuts._batch import Batch
from spurious_utils.shortcuts._rows.stream import Stream, is_stream, refuse_samples

FEWEST_ROWS = 20
_BYTES_OF_A_STREAM = 500_000_000
_BLOCK = 64


@dataclass(frozen=True, eq=False)
class Sample:
    X: Batch
    y: np.ndarray | None
    positions: np.ndarray  # Where each row stood among the ``total`` that were given.
    total: int

    def take(self, rows: np.ndarray) -> Self:
        y = None if self.y is None else self.y[rows]
        return type(self)(_batch.take(self.X, rows), y, self.positions[rows], self.total)


def draw_sample(X: Rows, y: object, most: int, rng: np.random.Generator) -> Sample:
    if is_stream(X):
        sample = _from_stream(Stream(X, y, "X"), most, rng)
    else:
        refuse_samples(X, "X")
        rows = read_rows(X, "X")
        labels = None if y is None else read_labels(y, len(rows), "y")
        tickets = rng.random(len(rows))
        whole = Sample(rows, labels, np.arange(len(rows)), len(rows))
        sample = whole.take(np.argsort(tickets)[:most])
    if sample.total < FEWEST_ROWS:
        raise ValueError(
            f"X has {sample.total} rows. Two halves need {FEWEST_ROWS} or more in all."
        )
    return sample


def _from_stream(stream: Stream, most: int, rng: np.random.Generator) -> Sample:
    """Read a stream once, and keep the rows that draw the lowest tickets."""
    blocks, total = stream.blocks(_BLOCK), 0
    first = next(blocks)
    fits = max(FEWEST_ROWS, _BYTES_OF_A_STREAM // _batch.bytes_in_row(first[0]))

    def with_tickets() -> Iterator[tuple[float, int, Batch, object]]:
        nonlocal total
        for X, y in chain([first], blocks):
            for row in range(len(X)):
                label = None if y is None else y[row]
                yield rng.random(), total, _batch.take(X, np.array([row])), label
                total += 1

    _, positions, rows, labels = zip(*heapq.nsmallest(min(most, fits), with_tickets()), strict=True)
    y = None if first[1] is None else read_labels(np.array(labels, dtype=object), len(rows), "y")
    return Sample(read_rows(_batch.stack(rows), "X"), y, np.array(positions), total)
