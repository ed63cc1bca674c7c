"""The trees of LightGBM's scikit-learn classifier, from the booster's dump."""

import sys
from functools import partial

import numpy as np
import pandas as pd

from spurious_utils.shortcuts._batch import Batch
from spurious_utils.shortcuts._verifiers.ensembles.trees import Ensemble, Tree
from spurious_utils.shortcuts._verifiers.head import Head, Opaque, as_matrix, is_exactly

# LightGBM reads anything this close to 0 as 0.
_ZERO = float(np.float32(1e-35))
# Its dump writes this for an infinite threshold, which parts the missing values from the rest.
_INFINITY = 1e300


def read_lightgbm(head: Head) -> Ensemble | None:
    model, library = head.model, sys.modules.get("lightgbm")
    if not library or not is_exactly(model, library.LGBMClassifier):
        return None
    stored = model.booster_.dump_model()  # It ends at the best iteration, as predict does.
    objective, *settings = stored.get("objective", "custom").split()
    if objective not in ("binary", "multiclass"):
        raise Opaque(f"this LightGBM model has the objective {objective}")
    if model.get_params().get("pred_early_stop"):
        raise Opaque("this LightGBM model may skip trees, because of pred_early_stop")
    width = stored["num_tree_per_iteration"]
    trees = [
        _tree(tree["tree_structure"], tree["tree_index"] % width) for tree in stored["tree_info"]
    ]
    steepness = float(dict(setting.split(":") for setting in settings).get("sigmoid", 1))
    if stored["average_output"]:
        steepness *= width / len(trees)
    coded = [tree.feature[node] for tree in trees for node in tree.categories]
    matrix = partial(_matrix, np.unique(coded).astype(int), stored["pandas_categorical"] or [])
    return Ensemble(
        trees, np.zeros(width), matrix, partial(model.predict, raw_score=True), steepness
    )


def _tree(root: dict, owner: int) -> Tree:
    nodes, rows, categories = [root], [], {}
    for number, node in enumerate(nodes):  # The list grows as children are met.
        if "leaf_coeff" in node:
            raise Opaque("this LightGBM model has linear models in its leaves")
        if "leaf_value" in node:
            rows.append((0, 0.0, -1, -1, False, float(node["leaf_value"]), False))
            continue
        threshold, missing = node["threshold"], node["missing_type"]
        if node["decision_type"] == "==":
            categories[number] = [int(code) for code in str(threshold).split("||")]
            threshold, missing, missing_left = 0.0, "NaN", False
        else:
            # A feature that was never missing in training has NaN read as 0.
            missing_left = threshold >= 0 if missing == "None" else node["default_left"]
        if threshold >= _INFINITY:
            threshold = np.inf
        elif -_ZERO <= threshold < _ZERO:
            threshold = _ZERO if threshold >= 0 else np.nextafter(-_ZERO, -np.inf)
        children = len(nodes), len(nodes) + 1
        test = node["split_feature"], threshold
        rows.append((*test, *children, missing_left, 0.0, missing == "Zero"))
        nodes += [node["left_child"], node["right_child"]]
    feature, cut, left, right, default, value, zero_is_missing = map(
        np.array, zip(*rows, strict=True)
    )
    tree = Tree(feature, cut, left, right, default, value[:, None], owner, categories)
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
