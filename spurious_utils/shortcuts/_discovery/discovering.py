"""`discover`: split the rows, choose on one half, and confirm on the other."""

from collections.abc import Hashable
from numbers import Real

import numpy as np
from numpy.typing import ArrayLike

from spurious_utils._checks import check_count, check_share
from spurious_utils._inputs import Rows, read_labels, read_rows
from spurious_utils._progress import progress_bar
from spurious_utils._torch import generators_restored, seed_generators
from spurious_utils.shortcuts import _batch
from spurious_utils.shortcuts._batch import Batch
from spurious_utils.shortcuts._discovery import proxies, reliance
from spurious_utils.shortcuts._discovery.candidates import Candidates
from spurious_utils.shortcuts._discovery.columns import Columns
from spurious_utils.shortcuts._discovery.confirming import confirm
from spurious_utils.shortcuts._discovery.findings import Findings
from spurious_utils.shortcuts._discovery.images import Images
from spurious_utils.shortcuts._discovery.result import Discovery
from spurious_utils.shortcuts._discovery.slices import find_slices
from spurious_utils.shortcuts._discovery.words import Words
from spurious_utils.shortcuts.classifier import wrap

_FEWEST_ROWS = 20
_FEWEST_PREDICTIONS_EACH = 40
_ROWS_ASKED_TWICE = 200


def discover(
    model: object,
    X: Rows,
    y: ArrayLike,
    *,
    proxies_of: Hashable | ArrayLike | None = None,
    delta: float = 0.05,
    floor: float = 0.005,
    shortlist: int = 20,
    max_predictions: int = 100_000,
    batch_size: int = 512,
    progress: bool = True,
    seed: int = 0,
) -> Discovery:
    """Rank what a model relies on, and find where its errors gather.

    The rows are split at random. One half chooses the suspects and the other tests them, so the
    chance that any confirmed finding is false is at most ``delta``. There are three kinds:

    - **Reliance** is the share of right answers that turn wrong when one candidate is changed. A
      column takes another row's value, and a word is added to the text. An image takes a region,
      its colour or its brightness from an image of another class, or loses its saturation or its
      high frequencies. Confirmed means that this share is above ``floor``.
    - A **slice** is a condition within one class. Confirmed means that the model errs more often
      there than in the rest of that class.
    - A **proxy** is a column that predicts ``proxies_of``. Confirmed means better than chance.

    Reliance is not yet spuriousness. A good model relies on the real evidence too, and only someone
    who knows the task can tell which is which.

    Parameters
    ----------
    model : classifier
        Any that `audit` takes. It must give the same answer each time that it sees a row.
    X, y : table, texts or images, and labels
        Independent rows that played no part in training or choosing the model. Images have the
        shape (n, channels, height, width), (n, height, width, channels) or (n, height, width).
    proxies_of : column, or one value for each row, optional
        What to find proxies of. Give the values if the model was trained without that column.
    delta : float
        The chance of any false finding, of all three kinds together.
    floor : float
        The largest reliance that is too small to count.
    shortlist : int
        How many candidates go on to the confirming half.
    max_predictions : int
        The most rows, changed or not, that the model is asked about. A lower limit finds less, and
        the error rate still holds. If X has more rows than a fifth of this, a sample is used.
    batch_size : int
        The most rows that the model gets at once.
    progress : bool
        Show a bar once the work is slow.
    seed : int
        Decides the split. Trying seeds until something is confirmed voids the error rate.

    Returns
    -------
    Discovery

    Examples
    --------
    >>> import pandas as pd
    >>> X = pd.DataFrame(np.random.default_rng(0).random((400, 2)), columns=["size", "stamp"])
    >>> found = discover(lambda rows: rows["stamp"] > 0.5, X, X["stamp"] > 0.5)
    >>> found.to_frame()["confirmed"].to_dict()
    {'stamp': True, 'size': False}
    >>> found.audit(["stamp"]).c_lower
    1.0
    """
    _check_options(delta, floor, shortlist, max_predictions, batch_size, seed)
    classifier, rng = wrap(model, batch_size), np.random.default_rng(seed)
    given = read_rows(X, "X")
    y = read_labels(y, len(given), "y")
    if len(y) < _FEWEST_ROWS:
        raise ValueError(f"X has {len(y)} rows. Two halves need {_FEWEST_ROWS} or more in all.")
    used = rng.permutation(len(y))[: max_predictions // 5]
    named = None if proxies_of is None else proxies.read_named(proxies_of, given, len(y)).iloc[used]
    choosing = np.arange(len(used)) < len(used) // 2
    X, y = classifier.prepare(_batch.take(given, used), "X"), y[used]
    candidates = _candidates(_batch.take(X, np.flatnonzero(choosing)), y[choosing])
    planned = min(max_predictions, len(y) * (2 + len(candidates.names) + shortlist) // 2)

    bar = progress_bar(planned, "Probing", show=progress)
    with bar, generators_restored(), classifier.evaluating():
        seed_generators(int(seed))
        y, predicted = classifier.check(X, y, ("X", "y"))
        bar.update(len(y))
        wrong = predicted != y
        prober = reliance.Prober(classifier, candidates, X, y, rng, bar, predictions=len(y))
        first, second = np.flatnonzero(~wrong & choosing), np.flatnonzero(~wrong & ~choosing)
        _check_answers(prober, first, second)
        # The shares depend on sizes alone, so that the confirming half cannot steer the choice.
        left, tests = max_predictions - prober.predictions, min(shortlist, len(candidates.names))
        rows_each = min(left // 2 // tests, int((~choosing).sum()))
        ranking = reliance.screen(prober, first, tests, left - tests * rows_each)
        ranked = reliance.measure(prober, ranking, second[:rows_each], tests, floor, delta)

    table = candidates.describe(X)
    tables = [ranked, find_slices(table, y, wrong, choosing)]
    tables += [] if named is None else [proxies.find_proxies(table, named, choosing)]
    ranked, slices, *of_named = confirm(tables, delta)
    findings = Findings(
        candidates=candidates,
        reliance=ranked,
        slices=slices,
        proxies=of_named[0] if of_named else None,
        model=type(model).__name__,
        rows=len(given),
        halves=(int(choosing.sum()), int((~choosing).sum())),
        probed=len(second[:rows_each]),
        error=float(wrong[~choosing].mean()),
        predictions=prober.predictions,
        delta=delta,
        floor=floor,
        seed=int(seed),
    )
    held = np.flatnonzero(~choosing)[np.argsort(used[~choosing])]
    rows = np.sort(used[choosing]), used[held]
    return Discovery(findings, *rows, model, _batch.take(given, used[held]), y[held], batch_size)


def _check_options(
    delta: float, floor: float, shortlist: int, max_predictions: int, batch_size: int, seed: int
) -> None:
    if not isinstance(delta, Real) or not 0 < delta < 1:
        raise ValueError(f"delta must lie between 0 and 1, such as 0.05, not {delta!r}.")
    check_share("floor", floor)
    check_count("shortlist", shortlist)
    check_count("max_predictions", max_predictions, least=5 * _FEWEST_ROWS)
    check_count("batch_size", batch_size)
    check_count("seed", seed, least=0)
    if max_predictions < (needed := _FEWEST_PREDICTIONS_EACH * shortlist):
        raise ValueError(
            f"A shortlist of {shortlist} needs max_predictions of {needed:,} or more, not "
            f"{max_predictions:,}. Raise that, or lower shortlist."
        )


def _candidates(X: Batch, y: np.ndarray) -> Candidates:
    if X.ndim == 1 and all(isinstance(text, str) for text in X):
        return Words(X)
    if X.ndim == 2:
        return Columns(X)
    if X.ndim in (3, 4):
        return Images(X, y)
    raise ValueError(
        f"X has shape {tuple(X.shape)}. discover takes a table, a list of texts with none missing, "
        "or images of one size in an array of three or four dimensions."
    )


def _check_answers(prober: reliance.Prober, first: np.ndarray, second: np.ndarray) -> None:
    if not (len(first) and len(second)):
        raise ValueError(
            "The model gets no row of one half right, so no right answer can flip. Check that y "
            "holds the labels of these rows, encoded as in training."
        )
    # One answer may differ by rounding, since the batches are not the same.
    again = first[:_ROWS_ASKED_TWICE]
    if (changed := prober.flips([], again).sum()) > 1:
        raise ValueError(
            f"Asked again about {len(again)} unchanged rows, the model changed {changed} answers, "
            "so every candidate would seem to matter. Turn off its dropout or sampling."
        )
