"""The audit: bracket c(θ) from both sides, and put the bound together."""

from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from spurious_utils._checks import check_count
from spurious_utils._inputs import Rows, warn_of_order
from spurious_utils._pages import versions
from spurious_utils._progress import bars_shown
from spurious_utils._torch import generators_restored, seed_generators
from spurious_utils.shortcuts import _batch
from spurious_utils.shortcuts._models.texts import is_texts
from spurious_utils.shortcuts._report.setup import Setup, describe_model, describe_set
from spurious_utils.shortcuts._rows.domain import Domain, Job, named_columns
from spurious_utils.shortcuts._rows.stream import most_rows_at_once
from spurious_utils.shortcuts._search.ledger import Effort
from spurious_utils.shortcuts._sets.base import SpuriousSet
from spurious_utils.shortcuts.classifier import wrap
from spurious_utils.shortcuts.domain_classifier import divergence
from spurious_utils.shortcuts.report import AuditReport
from spurious_utils.theory.phi import phi_finite


def audit(
    model: object,
    X: Rows,
    y: ArrayLike | None = None,
    *,
    spurious: SpuriousSet,
    X_target: Rows | None = None,
    y_target: ArrayLike | None = None,
    delta: float = 0.05,
    draws: int = 20,
    steps: int = 40,
    time_limit: float = 60.0,
    batch_size: int = 512,
    seed: int = 0,
    progress: bool = True,
) -> AuditReport:
    """Measure how much of a model's accuracy depends on changes that should not matter.

    c(θ) is the share of rows that the model gets right, but gets wrong on some member of their
    spurious set. Flips found by fixed changes, random draws and an attack give ``c_lower``.
    Rows that a verifier proves safe give ``c_upper``:

    - A finite set is enumerated, which is exact for any model. `Append` and `Swap` are finite.
    - Over a box or a ball, the bound is exact for a linear model and a decision tree. If time
      allows, it is exact for scikit-learn's forests and gradient boosting, XGBoost and LightGBM
      too. ``FixedThresholdClassifier`` or ``TunedThresholdClassifierCV`` may move the threshold.
    - A ReLU MLP, in torch or scikit-learn, gets linear bounds. Then a mixed-integer linear program
      (MILP) settles the other rows, if time allows and the set is no Euclidean ball. With one
      hidden layer, most of them are first settled by splitting ReLUs into cases.
    - In a pipeline the spurious columns may pass through ``ColumnTransformer``, ``SimpleImputer``
      and the standard, robust, min-max and max-abs scalers. The other columns may pass through
      anything.
    - A `Combined` set is settled as its box or ball would be, once for each listed entry. The
      entries share ``draws`` and ``time_limit`` evenly.
    - Anything else gets the trivial bound, 1 − error, and the report says why.

    A row whose worst case is within rounding error of a tie stays unknown.

    Parameters
    ----------
    model : fitted scikit-learn classifier, torch module, Hugging Face pipeline, or function
        A module returns one score for each class, or one logit or probability for two: alone,
        first in a tuple, or as the ``logits`` of a dict or an object. It runs in evaluation
        mode and is left as it was. A function takes a batch and returns labels or class scores.
    X : array, DataFrame, tensor, list or Series of texts, Dataset or DataLoader
        Source rows that played no part in training the model, or in choosing it or the spurious
        set. Texts reach the model as a list, and none is predicted twice. So the audit assumes,
        and the report says, that a text's answer is not random and does not depend on its batch.
        A Dataset is read once, ``batch_size`` rows at a time. Its samples are ``(input, label,
        ...)``, dicts of those, or inputs alone. What is kept is each row's verdict, and a digest
        of each text tried. A DataLoader's shuffling is undone, so that row i is the Dataset's
        sample i, unless a note says otherwise.
    y : labels, optional
        For a model that returns scores, 0, 1, 2 and so on. For a Hugging Face pipeline, its
        names for the classes, or their numbers. If neither y nor the samples give labels, the
        predictions stand in, and c(θ) is the share of decisions that can change.
    spurious : SpuriousSet
        How a row may change without changing its label. For a module, transforms get tensors
        unless X is a DataFrame.
    X_target, y_target : optional
        Target rows give the divergence. Their labels also give the target error and q(θ).
    delta : float
        The chance that the bound fails.
    draws : int
        Random members to try for each row.
    steps : int
        Steps of the attack: projected gradient ascent, or random corners if there is no gradient.
    time_limit : float
        Seconds for settling the rows that the first, quick bounds of a network or an ensemble
        leave open, on the source rows and again on the target rows. 0 stops at those bounds.
    batch_size : int
        The most rows that the model gets at once. A DataLoader's own is kept if it is lower.
    seed : int
    progress : bool
        Whether slow work shows a bar.

    Returns
    -------
    AuditReport

    Examples
    --------
    >>> from sklearn.tree import DecisionTreeClassifier
    >>> from spurious_utils.shortcuts import Box
    >>> tree = DecisionTreeClassifier().fit([[0, 0], [0, 1]], [0, 1])  # It reads column 1 alone.
    >>> X, y = [[5, 0.2], [7, 0.9]], [0, 1]
    >>> report = audit(tree, X, y, spurious=Box(1, 0, 1))
    >>> report.error, report.c_lower, report.c_upper
    (0.0, 1.0, 1.0)
    >>> report.flipping_inputs
    array([[5., 1.],
           [7., 0.]])
    >>> audit(tree, X, y, spurious=Box(0, 0, 10)).c_upper
    0.0
    """
    if not isinstance(spurious, SpuriousSet):
        raise TypeError(
            "spurious must be a Box, NormBall, Values, Combined, Transforms, Append, Swap or your "
            f"own SpuriousSet, such as Box(columns, low, high). It is {spurious!r}."
        )
    if y_target is not None and X_target is None:
        raise ValueError("y_target was given without X_target. Give both.")
    check_count("draws", draws, least=0)
    check_count("steps", steps, least=0)
    check_count("batch_size", batch_size)
    check_count("seed", seed, least=0)
    if time_limit is None or not time_limit >= 0:
        raise ValueError(f"time_limit must be 0 or more seconds, or numpy.inf, not {time_limit}.")
    warn_of_order(X=X, y=y)
    warn_of_order(X_target=X_target, y_target=y_target)
    phi_finite(1, 1, delta=delta)  # It refuses a bad delta, which should not wait for the search.
    classifier = wrap(model, most_rows_at_once(X, batch_size))
    effort = Effort(draws, steps, time_limit, np.random.default_rng(seed))
    job = Job(classifier, spurious, effort, batch_size, has_target=X_target is not None, doubts=[])
    with generators_restored(), classifier.evaluating(), bars_shown(progress):
        seed_generators(int(seed))
        source = Domain(job, X, y)
        if y_target is not None and not source.labelled:
            raise ValueError("y_target was given without y. Give labels for both, or for neither.")
        target = None if X_target is None else Domain(job, X_target, y_target, source)
        source.search()
        if target:
            target.search()
    setup = Setup(
        model=describe_model(model),
        changes=tuple(describe_set(spurious)),
        names_columns=source.layout.ndim == 2 and bool(named_columns(spurious)),
        on_texts=is_texts(source.layout),
        has_index=source.index is not None,
        settings=dict(delta=delta, draws=draws, steps=steps, time_limit=time_limit, seed=seed),
        versions=versions(),
    )
    report = _report(source, setup, delta, classifier.notes())
    if target is None:
        return report
    estimate = divergence(source.sample, target.sample, seed=seed)
    report = replace(report, divergence=estimate, notes=(*report.notes, *target.notes()))
    return _with_target(report, target) if target.labelled else report


def _report(source: Domain, setup: Setup, delta: float, model_notes: list[str]) -> AuditReport:
    verdict, labels, prediction, flipped_to = source.tally.columns()
    originals, members = source.tally.examples()
    if _batch.is_tensor(members) and not source.gives_tensors:
        members = _batch.to_numpy(members)
    notes = [*source.tally.notes(), *source.notes(), *model_notes]
    if len(members) < len(flipped_to):
        notes.append(f"To save memory, flipping_inputs holds the first {len(members):,} flips.")
    return AuditReport(
        error=_share(verdict, "wrong"),
        c_lower=_share(verdict, "flipped"),
        c_upper=_share(verdict, "flipped", "unknown"),
        phi=phi_finite(1, len(verdict), delta=delta),
        delta=delta,
        verdict=verdict,
        flipped_rows=np.flatnonzero(verdict == "flipped"),
        flipping_inputs=members,
        flipped_to=flipped_to,
        stages=source.tally.stages(),
        notes=tuple(notes),
        labelled=source.labelled,
        _answers=pd.DataFrame({"label": labels, "prediction": prediction}, source.index),
        _originals=originals,
        _setup=setup,
    )


def _with_target(report: AuditReport, target: Domain) -> AuditReport:
    verdict = target.tally.columns()[0]
    error = _share(verdict, "wrong")
    notes = [f"On the target: {note}" for note in target.tally.notes() if note not in report.notes]
    if error > report.bound:
        notes.append(
            "The target error is above the bound. Unless that is chance, the target differs in "
            "more than the spurious set allows, or the source rows were not held out."
        )
    return replace(
        report,
        target_error=error,
        q_lower=_share(verdict, "flipped"),
        q_upper=_share(verdict, "flipped", "unknown"),
        notes=(*report.notes, *notes),
    )


def _share(verdict: np.ndarray, *names: str) -> float:
    return float(np.isin(verdict, names).mean())
