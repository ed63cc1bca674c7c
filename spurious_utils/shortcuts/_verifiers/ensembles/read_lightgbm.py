"""The trees of LightGBM's scikit-learn classifier, from the booster's text."""

import sys
from functools import partial

import numpy as np
import pandas as pd

from spurious_utils.shortcuts._batch import Batch
from spurious_utils.shortcuts._verifiers.ensembles.trees import Ensemble, Tree, set_bits
from spurious_utils.shortcuts._verifiers.head import Head, Opaque, as_matrix, is_exactly

# LightGBM reads anything this close to 0 as 0.
_ZERO = float(np.float32(1e-35))
# The bits of a node's "decision_type". With neither of the last two, NaN is read as 0.
_CATEGORICAL, _MISSING_LEFT, _ZERO_IS_MISSING, _NAN_IS_MISSING = 1, 2, 4, 8


def read_lightgbm(head: Head) -> Ensemble | None:
    model, library = head.model, sys.modules.get("lightgbm")
    if not library or not is_exactly(model, library.LGBMClassifier):
        return None
    # The text ends at the best iteration, as predict does.
    text = model.booster_.model_to_string().partition("\nend of trees")[0]
    stored, *blocks = map(_fields, text.split("\nTree="))
    objective, *settings = stored.get("objective", "custom").split()
    if objective not in ("binary", "multiclass"):
        raise Opaque(f"this LightGBM model has the objective {objective}")
    if model.get_params().get("pred_early_stop"):
        raise Opaque("this LightGBM model may skip trees, because of pred_early_stop")
    width = int(stored["num_tree_per_iteration"])
    trees = [_tree(block, number % width) for number, block in enumerate(blocks)]
    steepness = float(dict(setting.split(":") for setting in settings).get("sigmoid", 1))
    if "average_output" in stored:
        steepness *= width / len(trees)
    coded = [tree.feature[node] for tree in trees for node in tree.categories]
    matrix = partial(_matrix, np.unique(coded).astype(int), model.booster_.pandas_categorical or [])
    return Ensemble(
        trees, np.zeros(width), matrix, partial(model.predict, raw_score=True), steepness
    )


def _fields(block: str) -> dict[str, str]:
    return dict(line.partition("=")[::2] for line in block.splitlines())


def _tree(block: dict[str, str], owner: int) -> Tree:
    """The text lists tests and leaves apart, and writes leaf i as the child -1 - i."""
    if block.get("is_linear") == "1":
        raise Opaque("this LightGBM model has linear models in its leaves")
    leaves = np.array(block["leaf_value"].split(), dtype=float)

    def numbers(name: str, kind: type = int) -> np.ndarray:
        return np.array(block.get(name, "").split(), dtype=kind)

    def with_leaves(tests: np.ndarray, filler: int = 0) -> np.ndarray:
        return np.append(tests, np.full(len(leaves), filler))

    threshold, flags = numbers("threshold", float), numbers("decision_type")
    is_categorical = flags & _CATEGORICAL > 0
    bitsets = np.split(numbers("cat_threshold", np.int64), numbers("cat_boundaries")[1:])
    categories = {
        node: set_bits(bitsets[int(threshold[node])])
        for node in np.flatnonzero(is_categorical).tolist()
    }
    has_default = flags & (_ZERO_IS_MISSING | _NAN_IS_MISSING) > 0
    missing_left = np.where(has_default, flags & _MISSING_LEFT > 0, threshold >= 0)
    threshold[(threshold >= 0) & (threshold < _ZERO)] = _ZERO
    threshold[(threshold < 0) & (threshold >= -_ZERO)] = np.nextafter(-_ZERO, -np.inf)
    left, right = (
        np.where(child < 0, len(child) - 1 - child, child)
        for child in (numbers("left_child"), numbers("right_child"))
    )
    tree = Tree(
        feature=with_leaves(numbers("split_feature")),
        threshold=with_leaves(threshold),
        left=with_leaves(left, -1),
        right=with_leaves(right, -1),
        missing_left=with_leaves(missing_left & ~is_categorical),
        value=np.append(np.zeros(len(left)), leaves)[:, None],
        owner=owner,
        categories=categories,
    )
    zero_is_missing = with_leaves((flags & _ZERO_IS_MISSING > 0) & ~is_categorical) > 0
    return tree.with_missing_range(-_ZERO, _ZERO, zero_is_missing)


def _matrix(coded: np.ndarray, trained_categories: list[list], inputs: Batch) -> np.ndarray:
    if isinstance(inputs, pd.DataFrame):
        inputs = inputs.copy()
        columns = np.flatnonzero(inputs.dtypes == "category").tolist()
        for number, column in enumerate(columns):
            cells = inputs.iloc[:, column]
            if trained_categories:
                cells = cells.cat.set_categories(trained_categories[number])
            inputs.isetitem(column, cells.cat.codes.where(cells.notna()))
    matrix = as_matrix(inputs).astype(float)
    matrix[:, coded] = np.trunc(matrix[:, coded])
    return matrix
