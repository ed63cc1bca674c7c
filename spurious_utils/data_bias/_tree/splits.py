"""A look inside the abstract tree, one node at a time."""

import numpy as np
import pandas as pd

from spurious_utils._inputs import Rows
from spurious_utils.data_bias._problem.moves import spell_out
from spurious_utils.data_bias._problem.training_set import read_training_set
from spurious_utils.data_bias._tree.learner import Tree
from spurious_utils.data_bias._tree.nodes import Bins, Problem
from spurious_utils.data_bias._tree.proof.walk import can_overtake, check_method, surviving_cuts
from spurious_utils.data_bias.bias import Bias


def possible_splits(X: Rows, y: Rows, *, bias: Bias, method: str = "tight") -> pd.DataFrame:
    """List the first splits that the quick proof cannot rule out, best first.

    Returns
    -------
    DataFrame
        The threshold on ``column`` lies between ``low`` and ``high``; ``column`` is missing for
        "no split". ``score`` is size times Gini impurity, summed over both sides of the unchanged
        rows. ``left`` and ``right`` hold the classes that each side might predict as a leaf.

    Examples
    --------
    >>> from spurious_utils.data_bias import Flip
    >>> X, y = [[0]] * 9 + [[1]] * 3, [0] * 9 + [1] * 3
    >>> possible_splits(X, y, bias=Flip(1))
       column  low  high  score  left right
    0       0  0.0   1.0    0.0  (0,)  (1,)
    """
    check_method(method)
    train = read_training_set(X, y)
    root = Problem(Tree(1), Bins(train), spell_out(bias, train)).root()
    cuts = surviving_cuts(root, method)
    overtakes = can_overtake(cuts.counts, root.problem.moves, root.room(cuts), method)
    leader = cuts.counts.argmax(axis=-1)[..., None]
    possible = np.take_along_axis(overtakes, leader[..., None], axis=2)[:, :, 0]
    possible |= (leader == np.arange(len(train.classes))) & (cuts.counts > 0)
    left, right = ([tuple(train.classes[m].tolist()) for m in possible[:, s]] for s in (0, 1))
    features = train.encoding.names
    names = [
        None if stops else features[feature]
        for feature, stops in zip(cuts.feature, cuts.stops, strict=True)
    ]
    return pd.DataFrame(
        {
            "column": names,
            "low": cuts.low,
            "high": cuts.high,
            "score": cuts.score,
            "left": left,
            "right": right,
        }
    )
