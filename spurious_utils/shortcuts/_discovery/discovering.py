"""`discover`: split the rows, choose on one half, and confirm on the other."""

from collections.abc import Callable, Hashable
from numbers import Real

import numpy as np
from numpy.typing import ArrayLike

from spurious_utils._checks import check_count, check_share
from spurious_utils._inputs import Rows, warn_of_order
from spurious_utils._progress import bars_shown
from spurious_utils._torch import generators_restored, seed_generators
from spurious_utils.shortcuts import _batch
from spurious_utils.shortcuts._batch import Batch
from spurious_utils.shortcuts._discovery.candidates.base import Candidates
from spurious_utils.shortcuts._discovery.candidates.columns import Columns
from spurious_utils.shortcuts._discovery.candidates.images import Images
from spurious_utils.shortcuts._discovery.candidates.words import Words
from spurious_utils.shortcuts._discovery.confirming import confirm
from spurious_utils.shortcuts._discovery.findings import Findings
from spurious_utils.shortcuts._discovery.proxies import find_proxies, read_named
from spurious_utils.shortcuts._discovery.reliance import Prober, count_flips, reliance_table
from spurious_utils.shortcuts._discovery.result import Discovery
from spurious_utils.shortcuts._discovery.sample import FEWEST_ROWS, draw_sample
from spurious_utils.shortcuts._discovery.slices import find_slices
from spurious_utils.shortcuts._models.texts import is_texts
from spurious_utils.shortcuts._report.setup import describe_model
from spurious_utils.shortcuts._rows.stream import most_rows_at_once
from spurious_utils.shortcuts.classifier import Classifier, wrap

_PREDICTIONS_FOR_A_ROW = 5
_FEWEST_PREDICTIONS_EACH = 40
_SPARE_PREDICTIONS = 4  # The classifier tries a module out on a few rows.


def discover(
    model: object,
    X: Rows,
    y: ArrayLike | None = None,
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

    The other row, or *donor*, is drawn from the choosing half. Reliance, its interval and the error
    rate are about new rows with these donors. For a value so rare that the choosing half holds only
    a few, other donors could give a reliance on the other side of the floor.

    Reliance is not yet spuriousness. A good model relies on the real evidence too, and only someone
    who knows the task can tell which is which.

    Parameters
    ----------
    model : classifier
        Any that `audit` takes. It must give the same answer each time that it sees a row.
    X, y : table, texts or images, and labels
        Independent rows that played no part in training or choosing the model. Images have the
        shape (n, channels, height, width), (n, height, width, channels) or (n, height, width). X
        may be a Dataset or a DataLoader, of which a random sample of up to 500 MB is kept. With no
        labels, the model's own answers stand in for them, and there are no slices.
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
    warn_of_order(X=X, y=y, proxies_of=proxies_of)
    classifier = wrap(model, most_rows_at_once(X, batch_size))
    rng = np.random.default_rng(seed)
    with generators_restored(), classifier.evaluating(), bars_shown(progress):
        seed_generators(int(seed))
        sample = draw_sample(X, y, max_predictions // _PREDICTIONS_FOR_A_ROW, rng)
        named = None if proxies_of is None else read_named(proxies_of, sample)
        rows, kind = classifier.prepare(sample.X, "X"), _kind_of_candidates(sample.X)
        labels, predicted = classifier.check(rows, sample.y, ("X", "y"))
        wrong, choosing = predicted != labels, np.arange(len(rows)) < len(rows) // 2
        candidates = kind(_batch.take(rows, np.flatnonzero(choosing)), labels[choosing])
        prober = Prober(classifier, candidates, rows, labels, rng)
        budget = max_predictions - len(rows) - _SPARE_PREDICTIONS
        counts = count_flips(prober, ~wrong, choosing, shortlist, budget)

    table = candidates.describe(rows)
    tables = [
        reliance_table(candidates, counts, floor, delta),
        find_slices(table, labels, wrong, choosing),
        *([] if named is None else [find_proxies(table, named, choosing)]),
    ]
    reliance, slices, *proxies = confirm(tables, delta)
    findings = Findings(
        candidates=candidates,
        reliance=reliance,
        slices=slices,
        proxies=proxies[0] if proxies else None,
        model=describe_model(model),
        model_notes=_model_notes(classifier),
        labelled=sample.y is not None,
        rows=sample.total,
        halves=(int(choosing.sum()), int((~choosing).sum())),
        probed=counts.confirming.rows,
        error=float(wrong[~choosing].mean()),
        predictions=len(rows) + prober.predictions,
        delta=delta,
        floor=floor,
        seed=int(seed),
    )
    in_order = np.argsort(sample.positions)
    confirming = sample.take(in_order[~choosing[in_order]])
    choosing_rows = np.sort(sample.positions[choosing])
    return Discovery(findings, choosing_rows, confirming, model, classifier.batch_size)


def _check_options(
    delta: float, floor: float, shortlist: int, max_predictions: int, batch_size: int, seed: int
) -> None:
    if not isinstance(delta, Real) or not 0 < delta < 1:
        raise ValueError(f"delta must lie between 0 and 1, such as 0.05, not {delta!r}.")
    check_share("floor", floor)
    check_count("shortlist", shortlist)
    check_count("max_predictions", max_predictions, least=_PREDICTIONS_FOR_A_ROW * FEWEST_ROWS)
    check_count("batch_size", batch_size)
    check_count("seed", seed, least=0)
    if max_predictions < (needed := _FEWEST_PREDICTIONS_EACH * shortlist):
        raise ValueError(
            f"A shortlist of {shortlist} needs max_predictions of {needed:,} or more, not "
            f"{max_predictions:,}. Raise that, or lower shortlist."
        )


def _kind_of_candidates(X: Batch) -> Callable[[Batch, np.ndarray], Candidates]:
    if is_texts(X):
        return Words
    if X.ndim == 2:
        return Columns
    if X.ndim in (3, 4):
        return Images
    raise ValueError(
        f"The rows of X have shape {tuple(X.shape[1:])}. discover takes a table, a list of texts "
        "with none missing, or images of one size in an array of three or four dimensions."
    )


def _model_notes(classifier: Classifier) -> tuple[str, ...]:
    # A text is asked about only once, so a random answer to it cannot be caught in the act.
    doubt = f"Beware: {classifier.doubt()}. If that changes its answers, any word seems to matter."
    return *classifier.notes(), *([doubt] if classifier.doubt() else [])
