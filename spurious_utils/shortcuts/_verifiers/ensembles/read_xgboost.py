"""The trees of XGBoost's scikit-learn classifiers, from the booster's JSON."""

import json
import sys
from functools import partial
from itertools import pairwise

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import logit

from spurious_utils.shortcuts._batch import Batch
from spurious_utils.shortcuts._verifiers.ensembles.trees import Ensemble, Tree, last_rounded_to
from spurious_utils.shortcuts._verifiers.head import Head, Opaque, as_matrix, is_exactly

_ROUNDOFF = 2.0**-24
_DOWN = np.float32(-np.inf)


def read_xgboost(head: Head, inputs: Batch) -> Ensemble | None:
    # Whoever holds such a model has imported its library, so we never have to.
    model, library = head.model, sys.modules.get("xgboost")
    if not library or not is_exactly(model, library.XGBClassifier, library.XGBRFClassifier):
        return None
    learner = json.loads(model.get_booster().save_raw("json"))["learner"]
    objective, booster = learner["objective"]["name"], learner["gradient_booster"]
    if objective not in ("binary:logistic", "multi:softprob", "multi:softmax"):
        raise Opaque(f"this XGBoost model has the objective {objective}")
    stored = booster.get("gbtree", booster)["model"]
    if "trees" not in stored or model.multi_strategy == "multi_output_tree":
        raise Opaque("this XGBoost model is no sum of trees with one value in each leaf")
    # After early stopping, the later trees are stored but not used.
    count = stored["iteration_indptr"][getattr(model, "best_iteration", -2) + 1]
    weights = booster.get("weight_drop", [1.0] * count)
    trees = list(map(_tree, stored["trees"][:count], stored["tree_info"], weights))

    # Zeros are left out of a sparse matrix, and XGBoost takes what is left out as missing.
    ranges = [(0.0, 0.0)] if sparse.issparse(inputs) else []
    if not pd.isna(model.missing):
        marker = np.float32(model.missing)
        before, last = last_rounded_to(np.array([np.nextafter(marker, _DOWN), marker]))
        ranges.append((np.nextafter(before, np.inf), last))
    for low, high in ranges:
        moving = [np.isin(tree.feature, head.feed.column) for tree in trees]
        trees = [
            tree.with_missing_range(low, high, at) for tree, at in zip(trees, moving, strict=True)
        ]

    base = (
        np.float32(json.loads(learner["learner_model_param"]["base_score"])).astype(float).ravel()
    )
    error = 0.0
    if objective == "binary:logistic":  # Here the base is stored as a probability.
        base, error = logit(base), 8 * _ROUNDOFF / (1 - base[0])
    else:
        base = np.broadcast_to(base, model.n_classes_)
    if "weight_drop" in booster:  # DART adds the base to each tree, and takes it off again.
        error += 4 * count * _ROUNDOFF * abs(base).max()
    matrix = partial(_matrix, stored.get("cats", {}).get("enc", []), model.missing)
    scores = partial(model.predict, output_margin=True)
    return Ensemble(trees, base, matrix, scores, roundoff=_ROUNDOFF, error=error)


def _tree(stored: dict, owner: int, weight: float) -> Tree:
    """A row goes left if it is below the split in float32, and right if it is a listed category."""
    split = np.array(stored["split_conditions"], dtype=np.float32)
    left, right = np.array(stored["left_children"]), np.array(stored["right_children"])
    swap = np.array(stored["split_type"], dtype=bool)
    places = (stored[f"categories_{part}"] for part in ("nodes", "segments", "sizes"))
    return Tree(
        feature=np.array(stored["split_indices"]),
        threshold=last_rounded_to(np.nextafter(split, _DOWN)),
        left=np.where(swap, right, left),
        right=np.where(swap, left, right),
        missing_left=np.array(stored["default_left"], dtype=bool) != swap,
        value=weight * split.astype(float)[:, None],
        owner=owner,
        categories={
            node: stored["categories"][start : start + size]
            for node, start, size in zip(*places, strict=True)
        },
    )


def _matrix(encodings: list[dict], missing: float, inputs: Batch) -> np.ndarray:
    if isinstance(inputs, pd.DataFrame):
        inputs = inputs.copy()
        for column in np.flatnonzero(inputs.dtypes == "category").tolist():
            cells = inputs.iloc[:, column].cat
            codes = np.arange(len(cells.categories))
            if encodings:
                codes = _trained_codes(cells.categories, encodings[column])
            inputs.isetitem(column, np.append(codes, np.nan)[cells.codes])
    matrix = as_matrix(inputs).astype(float)
    if sparse.issparse(inputs):
        is_stored = np.zeros(matrix.shape, dtype=bool)
        is_stored[(entries := inputs.tocoo()).row, entries.col] = True
        matrix[~is_stored] = np.nan
    matrix[matrix.astype(np.float32) == np.float32(missing)] = np.nan
    return matrix


def _trained_codes(categories: pd.Index, encoding: dict) -> np.ndarray:
    """Return the code that each category had in training."""
    trained, spellings = encoding["values"], [categories.tolist()]
    if "offsets" in encoding:
        text = np.array(trained, dtype=int).astype(np.uint8).tobytes()
        trained = [text[start:end] for start, end in pairwise(encoding["offsets"])]
        names = [str(name).encode() for name in categories]
        # Some versions cut the joined bytes by counts of characters, which garbles accents.
        ends, joined = np.cumsum([0, *(len(str(name)) for name in categories)]), b"".join(names)
        spellings = [names, [joined[start:end] for start, end in pairwise(ends)]]
    known = pd.Index(trained, dtype=object)
    for names in spellings:
        if known.is_unique and ((codes := known.get_indexer(pd.Index(names, object))) >= 0).all():
            return codes
    raise Opaque("a column's categories cannot be matched with those that XGBoost trained on")
