"""The source rows or the target rows, checked and searched a block at a time."""

import time
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from spurious_utils._inputs import column_names, read_rows
from spurious_utils._progress import progress_bar
from spurious_utils.shortcuts import _batch
from spurious_utils.shortcuts._batch import Batch
from spurious_utils.shortcuts._models.base import Classifier
from spurious_utils.shortcuts._rows.stream import Stream, is_stream, refuse_samples
from spurious_utils.shortcuts._rows.tally import Tally
from spurious_utils.shortcuts._search.ledger import Effort, Ledger
from spurious_utils.shortcuts._search.stages import search
from spurious_utils.shortcuts._search.texts import search_texts
from spurious_utils.shortcuts._sets.base import SpuriousSet
from spurious_utils.shortcuts._sets.combined import is_combined
from spurious_utils.shortcuts._sets.text import TextSet, is_text_set
from spurious_utils.shortcuts.domain_classifier import aligned, check_size

_BYTES_OF_SAMPLE = 32_000_000
_FEWEST_SAMPLED, _MOST_SAMPLED = 100, 5000


class Job(NamedTuple):
    """What the source and the target share."""

    classifier: Classifier
    spurious: SpuriousSet
    effort: Effort
    block_size: int
    has_target: bool
    doubts: list[str]


class Block(NamedTuple):
    """Rows as the set will see them. Target rows without labels have no predictions either."""

    X: Batch
    checked: tuple[np.ndarray, np.ndarray] | None


class Domain:
    """The first block is checked at once, so that bad input is refused before any search."""

    def __init__(self, job: Job, X: Batch, y: object, source: Self | None = None) -> None:
        self._job, self._source = job, source
        self._names = ("X_target", "y_target") if source else ("X", "y")
        self._stream = Stream(X, y, self._names[0]) if is_stream(X) else None
        if not self._stream:
            refuse_samples(X, self._names[0])
        elif y is None:
            self._names = self._names[0], f"{self._names[1]}, as the samples give it,"
        self._blocks = self._stream.blocks(job.block_size) if self._stream else iter([(X, y)])
        X, y = next(self._blocks)
        self.labelled: bool = y is not None and (source is None or source.labelled)
        self.gives_tensors = _batch.is_tensor(X)
        self.index = X.index if isinstance(X, pd.DataFrame | pd.Series) else None
        rows = read_rows(X, self._names[0])
        self.layout = _batch.take(rows, np.arange(0))
        # The user's own functions get a polars or Arrow table as an array.
        is_foreign = not isinstance(X, pd.DataFrame) and isinstance(rows, pd.DataFrame)
        self._as_array: bool = source._as_array if source else is_foreign and not _needs_names(job)
        self._waiting = [self._open(rows, y)]
        if job.has_target:
            check_size(len(rows), self._names[0])
        self.tally = Tally(job.doubts, is_stream=self._stream is not None)
        self._rows = self._outside = 0
        self._time_left = 1.0
        self.sample: Batch = None
        self._tickets = np.zeros(0)

    def search(self) -> None:
        """Fill the tally, and the sample of rows for the divergence."""
        if self._stream is None:
            return self._add(self._waiting.pop(), share=1)
        total = self._stream.rows
        with progress_bar(total or 0, "rows") as bar:
            for block in self._all_blocks():
                size = len(block.X)
                self._add(block, share=size / max((total or 0) - self._rows, size))
                bar.update(size)

    def notes(self) -> list[str]:
        notes = list(self._stream.notes) if self._stream else []
        if self._outside:
            notes.append(
                f"{self._outside:,} of the {self._rows:,} {'target ' * bool(self._source)}rows "
                "have values outside the spurious set. The bound does not cover a target that "
                "gives such values to other rows. If you widen the set, audit it on fresh rows."
            )
        return notes

    def _all_blocks(self) -> Iterator[Block]:
        yield self._waiting.pop()
        try:
            for X, y in self._blocks:
                if self.labelled and y is None:
                    raise ValueError(f"Some samples of {self._names[0]} have no label.")
                yield self._open(read_rows(X, self._names[0]), y)
        except (ValueError, TypeError) as error:
            error.add_note(f"This was in the block whose row 0 is sample {self._rows}.")
            raise

    def _open(self, rows: Batch, y: object) -> Block:
        classifier, spurious = self._job.classifier, self._job.spurious
        if self._source:
            rows = aligned(rows, self._source.layout)
        if isinstance(spurious, TextSet):
            spurious._texts(rows)
        if self._as_array:
            rows = _batch.to_numpy(classifier.inputs(rows))
        given = column_names(rows)
        rows = classifier.prepare(rows, self._names[0])
        if given and given != column_names(rows) and not set(named_columns(spurious)) <= set(given):
            raise ValueError(
                f"The module was trained on columns in the order {column_names(rows)}, and X has "
                "another. Name the spurious columns, since a position could mean either, or put X "
                "in that order."
            )
        if self._source and not self.labelled:
            return Block(rows, None)
        return Block(rows, classifier.check(rows, y if self.labelled else None, self._names))

    def _add(self, block: Block, share: float) -> None:
        """Search a block, which may use this share of the time that is left."""
        classifier, spurious, effort, _, has_target, _ = self._job
        self._rows += len(block.X)
        self._outside += spurious._outside(block.X).sum()
        if has_target:
            self._add_to_sample(block.X)
        if block.checked is None:
            return
        allowed, start = share * self._time_left, time.perf_counter()
        ledger = Ledger(classifier, block.X, *block.checked, replace(effort, time_share=allowed))
        if is_text_set(spurious):
            search_texts(ledger, spurious)
        else:
            search(ledger, spurious)
        if effort.time_limit:
            self._time_left -= min(allowed, (time.perf_counter() - start) / effort.time_limit)
        self.tally.add(ledger, block.checked[1])

    def _add_to_sample(self, X: Batch) -> None:
        """Keep a stream's rows with the lowest random tickets: it may be sorted by class."""
        if self._stream is None:
            self.sample = X
            return
        # The same tickets in both domains keep a row and its changed copy together.
        drawn = np.random.default_rng(self._rows).random(len(X))
        tickets = np.concatenate([self._tickets, drawn])
        fits = _BYTES_OF_SAMPLE // _batch.bytes_in_row(X)
        kept = np.sort(np.argsort(tickets)[: np.clip(fits, _FEWEST_SAMPLED, _MOST_SAMPLED)])
        rows = X if self.sample is None else _batch.stack([self.sample, X])
        self.sample, self._tickets = _batch.take(rows, kept), tickets[kept]


def named_columns(spurious: SpuriousSet) -> list[object]:
    """Return the names, positions or mask that the set was given."""
    parts = [spurious.listed, spurious.ranged] if is_combined(spurious) else [spurious]
    given = [getattr(part, "columns", None) for part in parts]
    return [column for columns in given if columns is not None for column in np.ravel(columns)]


def _needs_names(job: Job) -> bool:
    has_columns = is_combined(job.spurious) or hasattr(job.spurious, "columns")
    by_name = any(isinstance(column, str) for column in named_columns(job.spurious))
    return by_name or (has_columns and bool(job.classifier.fitted_names))
