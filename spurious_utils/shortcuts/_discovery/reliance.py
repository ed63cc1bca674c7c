"""Which candidates flip right answers: screen them on one half, and measure on the other."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from tqdm import tqdm

from spurious_utils._intervals import clopper_pearson
from spurious_utils._progress import progress_bar
from spurious_utils.shortcuts import _batch
from spurious_utils.shortcuts._batch import Batch
from spurious_utils.shortcuts._discovery.candidates.base import Candidates
from spurious_utils.shortcuts._discovery.confirming import binomial_test
from spurious_utils.shortcuts.classifier import Classifier

_FEWEST_ROWS = 12  # A candidate is not dropped on the word of fewer.
_THINNING = 4  # Each round of the screen keeps one candidate in this many.
_BUNDLES = 20
_ROWS_ASKED_TWICE = 200


class Tally(NamedTuple):
    flips: np.ndarray  # For each candidate on the shortlist.
    rows: int


class Counts(NamedTuple):
    ranking: list[int]  # The choosing half's. It starts with the shortlist.
    choosing: Tally
    confirming: Tally


@dataclass
class Prober:
    """Asks the model about changed rows, and counts how often. Rows are positions in X."""

    classifier: Classifier
    candidates: Candidates
    X: Batch
    y: np.ndarray
    rng: np.random.Generator
    bar: tqdm | None = None
    predictions: int = 0

    def flips(self, indices: list[int], rows: np.ndarray) -> np.ndarray:
        """Mark the rows that the model gets wrong once all of these candidates are changed."""
        wrong = [np.zeros(0, dtype=bool)]
        for part in _batch.chunks(rows, self.classifier.batch_size):
            changed = _batch.take(self.X, part)
            if indices:
                changed = self.candidates.probe(indices, changed, self.y[part], self.rng)
            wrong.append(self.classifier.predict(changed) != self.y[part])
            self.predictions += len(part)
            if self.bar is not None:
                self.bar.update(len(part))
        return np.concatenate(wrong)


def count_flips(
    prober: Prober, right: np.ndarray, choosing: np.ndarray, shortlist: int, budget: int
) -> Counts:
    """Rank the candidates on the choosing half, and count the shortlist's flips in the other."""
    first, second = np.flatnonzero(right & choosing), np.flatnonzero(right & ~choosing)
    if not (len(first) and len(second)):
        raise ValueError(
            "The model gets no row of one half right, so no right answer can flip. Check that y "
            "holds the labels of these rows, encoded as in training."
        )
    _require_same_answers(prober, first[:_ROWS_ASKED_TWICE])
    count, budget = len(prober.candidates.names), budget - prober.predictions
    shortlist = min(shortlist, count)
    # The budget is shared by sizes alone, so that the confirming half cannot steer the choice.
    rows_each = min(budget // 2 // shortlist, int((~choosing).sum()))
    second, for_screen = second[:rows_each], budget - shortlist * rows_each
    planned = min(for_screen, count * len(first)) + shortlist * len(second)
    with progress_bar(planned, "probes") as prober.bar:
        ranking, screened = _screen(prober, first, shortlist, for_screen)
        flips = [prober.flips([index], second).sum() for index in ranking[:shortlist]]
    return Counts(ranking, screened, Tally(np.array(flips), len(second)))


def _require_same_answers(prober: Prober, rows: np.ndarray) -> None:
    # One answer may differ by rounding, since the batches are not the same.
    if (changed := prober.flips([], rows).sum()) > 1:
        raise ValueError(
            f"Asked again about {len(rows)} unchanged rows, the model changed {changed} answers, "
            "so every candidate would seem to matter. Turn off its dropout or sampling."
        )


def _screen(
    prober: Prober, rows: np.ndarray, shortlist: int, budget: int
) -> tuple[list[int], Tally]:
    """Rank the candidates by their flips on these right rows, within ``budget`` predictions.

    If not every candidate can meet every row, then all meet the most fragile rows, and only the
    best go on to more (successive halving). If even that is too many, those whose bundles flipped
    the fewest rows are left out.
    """
    count = len(prober.candidates.names)
    rounds, sorted_rows, promise = 1, rows[:0], np.zeros(count)
    if count * len(rows) > budget:
        if count > _THINNING * max(shortlist, _BUNDLES):
            sorted_rows, promise = _try_bundles(prober, rows[: budget // 5 // _BUNDLES])
            rows = np.concatenate([sorted_rows, rows[len(sorted_rows) :]])
            budget -= _BUNDLES * len(sorted_rows)
        while shortlist * _THINNING**rounds < min(count, budget // rounds // _FEWEST_ROWS):
            rounds += 1
        count = min(count, max(shortlist, budget // rounds // _FEWEST_ROWS))
    ranking = np.sort(np.argsort(-promise, kind="stable")[:count])
    flips = np.zeros(len(promise), dtype=int)
    alive, seen = count, 0
    for rounds_left in range(rounds, 0, -1):
        new = rows[seen : seen + budget // rounds_left // alive]
        for index in ranking[:alive]:
            flips[index] += prober.flips([index], new).sum()
        ranking[:alive] = ranking[np.argsort(-flips[ranking[:alive]], kind="stable")]
        budget, seen = budget - alive * len(new), seen + len(new)
        alive = min(alive, max(shortlist, alive // _THINNING))
    if seen < len(sorted_rows):
        # The most fragile rows are no fair sample, so their flips estimate nothing.
        return ranking.tolist(), Tally(np.zeros(shortlist, dtype=int), 0)
    return ranking.tolist(), Tally(flips[ranking[:shortlist]], seen)


def _try_bundles(prober: Prober, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Change many candidates at once, which needs few predictions and no scores of the model.

    Returns the rows, most fragile first, and for each candidate the flips of its bundle.
    """
    count = len(prober.candidates.names)
    bundles = np.array_split(prober.rng.permutation(count), _BUNDLES)
    flipped = np.array([prober.flips(bundle.tolist(), rows) for bundle in bundles])
    promise = np.zeros(count)
    for bundle, flips in zip(bundles, flipped.sum(axis=1), strict=True):
        promise[bundle] = flips
    return rows[np.argsort(-flipped.sum(axis=0), kind="stable")], promise


def reliance_table(
    candidates: Candidates, counts: Counts, floor: float, delta: float
) -> pd.DataFrame:
    """Return a line for each ranked candidate. Those beyond the shortlist have no figures."""
    (flips, rows), (earlier_flips, earlier_rows) = counts.confirming, counts.choosing
    # Both halves rank more steadily than one. Whatever is guaranteed rests on the second alone.
    tested = pd.DataFrame({"reliance": (flips + earlier_flips) / (rows + earlier_rows)})
    tested["low"], tested["high"] = clopper_pearson(flips, rows, 1 - delta)
    tested["p_value"] = binomial_test(flips, rows, floor)
    names = [candidates.names[index] for index in counts.ranking]
    index = pd.Index(names, name=candidates.noun, tupleize_cols=False)
    table = tested.reindex(range(len(names))).set_axis(index)
    return table.sort_values("reliance", ascending=False, kind="stable")
