"""The audit: bracket c(θ) from both sides, and put the bound together."""

from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from spurious_utils._checks import check_count
from spurious_utils._inputs import Rows, column_names, read_rows
from spurious_utils._torch import generators_restored, seed_generators
from spurious_utils.shortcuts import _batch
from spurious_utils.shortcuts._search.ledger import Effort, Ledger
from spurious_utils.shortcuts._search.stages import search
from spurious_utils.shortcuts._sets.base import SpuriousSet
from spurious_utils.shortcuts._sets.combined import is_combined
from spurious_utils.shortcuts.classifier import Classifier, wrap
from spurious_utils.shortcuts.domain_classifier import aligned, divergence
from spurious_utils.shortcuts.report import AuditReport
from spurious_utils.theory.phi import phi_finite


def audit(
    model: object,
    X: Rows,
    y: ArrayLike,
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
) -> AuditReport:
    """Measure how much of a model's accuracy depends on changes that should not matter.

    c(θ) is the share of rows that the model gets right, but gets wrong on some member of their
    spurious set. Flips found by fixed changes, random draws and an attack give ``c_lower``.
    Rows that a verifier proves safe give ``c_upper``:

    - A finite set is enumerated, which is exact for any model.
    - Over a box or a ball, the bound is exact for a linear model and for a decision tree.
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
    model : fitted scikit-learn classifier or pipeline, torch module, or function
        A module returns one score for each class, or one logit or probability for two: alone,
        first in a tuple, or as the ``logits`` of a dict or an object. It runs in evaluation
        mode and is left as it was. A function takes a batch and returns labels or class scores.
    X, y : array, DataFrame or tensor, and labels
        Source rows that played no part in training the model, or in choosing it or the spurious
        set. For a model that returns scores, the labels are 0, 1, 2 and so on.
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
        Seconds for settling a network's rows after the linear bounds, on the source rows and
        again on the target rows. 0 stops at the linear bounds.
    batch_size : int
        The most rows that the model gets at once.
    seed : int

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
            "spurious must be a Box, NormBall, Values, Combined, Transforms or your own "
            f"SpuriousSet, such as Box(columns, low, high). It is {spurious!r}."
        )
    if y_target is not None and X_target is None:
        raise ValueError("y_target was given without X_target. Give both.")
    check_count("draws", draws, least=0)
    check_count("steps", steps, least=0)
    check_count("batch_size", batch_size)
    check_count("seed", seed, least=0)
    if not time_limit >= 0:
        raise ValueError(f"time_limit must be 0 or more seconds, not {time_limit}.")
    rng = np.random.default_rng(seed)
    classifier, effort = wrap(model, batch_size), Effort(draws, steps, time_limit, rng)
    with generators_restored(), classifier.evaluating():
        seed_generators(int(seed))
        # Everything that can be refused is refused before the search starts.
        rows, target_rows = _prepare(classifier, spurious, X, X_target)
        phi = phi_finite(1, len(rows), delta=delta)
        source = Ledger(classifier, rows, *classifier.check(rows, y, ("X", "y")), effort)
        notes = _outside_notes(spurious, rows, "rows")
        estimate, target = None, None
        if X_target is not None:
            notes += _outside_notes(spurious, target_rows, "target rows")
            if y_target is not None:
                checked = classifier.check(target_rows, y_target, ("X_target", "y_target"))
                target = Ledger(classifier, target_rows, *checked, effort)
            estimate = divergence(rows, target_rows, seed=seed)
        search(source, spurious)
        if target is not None:
            search(target, spurious)

    flipped_rows, members, flipped_to = source.flips()
    if _batch.is_tensor(members) and not _batch.is_tensor(X):
        members = _batch.to_numpy(members)
    stages = pd.DataFrame(source.stages, columns=["stage", "rows", "c_lower", "c_upper", "seconds"])
    report = AuditReport(
        error=source.share("wrong"),
        c_lower=source.share("flipped"),
        c_upper=source.share("flipped", "unknown"),
        phi=phi,
        delta=delta,
        verdict=source.verdict,
        flipped_rows=flipped_rows,
        flipping_inputs=members,
        flipped_to=flipped_to,
        stages=stages.set_index("stage"),
        notes=(*source.notes, *notes),
        divergence=estimate,
    )
    return report if target is None else _with_target(report, target)


def _prepare(classifier: Classifier, spurious: SpuriousSet, X: Rows, X_target: Rows) -> list[Rows]:
    """Return the source and target rows as the set will see them, with their columns matched."""
    tables = {"X": read_rows(X, "X")}
    if X_target is not None:
        tables["X_target"] = aligned(read_rows(X_target, "X_target"), tables["X"])
    parts = [spurious.listed, spurious.ranged] if is_combined(spurious) else [spurious]
    columns = [column for part in parts for column in np.ravel(getattr(part, "columns", []))]
    by_name = columns and (classifier.fitted_names or any(isinstance(c, str) for c in columns))
    if not isinstance(X, pd.DataFrame) and column_names(tables["X"]) and not by_name:
        # The user's own functions get a polars or Arrow table as an array.
        tables = {name: _batch.to_numpy(classifier.inputs(rows)) for name, rows in tables.items()}
    given = column_names(tables["X"])
    tables = {name: classifier.prepare(rows, name) for name, rows in tables.items()}
    fitted = column_names(tables["X"])
    if given and given != fitted and not set(columns) <= set(given):
        raise ValueError(
            f"The module was trained on columns in the order {fitted}, and X has another. Name "
            "the spurious columns, since a position could mean either, or put X in that order."
        )
    return [tables["X"], tables.get("X_target")]


def _outside_notes(spurious: SpuriousSet, X: _batch.Batch, name: str) -> list[str]:
    if not (count := spurious._outside(X).sum()):
        return []
    return [
        f"{count:,} of the {len(X):,} {name} have values outside the spurious set. The bound does "
        "not cover a target that gives such values to other rows; widen the set if it may."
    ]


def _with_target(report: AuditReport, target: Ledger) -> AuditReport:
    error = target.share("wrong")
    notes = [f"On the target: {note}" for note in target.notes if note not in report.notes]
    if error > report.bound:
        notes.append(
            "The target error is above the bound. Unless that is chance, the target differs in "
            "more than the spurious set allows, or the source rows were not held out."
        )
    return replace(
        report,
        target_error=error,
        q_lower=target.share("flipped"),
        q_upper=target.share("flipped", "unknown"),
        notes=(*report.notes, *notes),
    )
