"""The public call."""

from contextlib import closing

import numpy as np
import pandas as pd

from spurious_utils._checks import check_count
from spurious_utils._inputs import Rows
from spurious_utils.data_bias._problem.moves import spell_out
from spurious_utils.data_bias._problem.training_set import TrainingSet, read_problem
from spurious_utils.data_bias._tree.learner import Tree
from spurious_utils.data_bias._tree.prover import TreeProver
from spurious_utils.data_bias.bias import Bias, check_bias
from spurious_utils.data_bias.prover import LateBar, Prover, Work
from spurious_utils.data_bias.result import VERDICTS, Certification, warn_of_limit


def certify(
    X_train: Rows,
    y_train: Rows,
    X_test: Rows,
    *,
    bias: Bias,
    max_depth: int,
    ignore: object = None,
    method: str = "tight",
    refute: bool = True,
    work_limit: int = 2_000,
    seed: int = 0,
    progress: bool = True,
) -> Certification:
    """Decide, for each test row, whether biased training data could change a tree's prediction.

    The learner is scikit-learn's ``DecisionTreeClassifier(max_depth=max_depth)``, with every other
    setting at its default and any ``random_state``.

    Parameters
    ----------
    X_train, X_test : array or DataFrame
        Columns of numbers or text, which may have empty cells. DataFrames are matched by column
        name. Text is one-hot encoded, and an empty number counts as less than all others: see
        `Certification.encode`. The limits: 100 million encoded cells, 1,000 categories a column.
    y_train : array or Series
        From 2 to 100 classes, as numbers or text.
    bias : Bias
        `Missing`, `Flip`, `Fake`, or a sum of them.
    max_depth : int
        The tree's depth, 1 or more.
    ignore : column or list of columns, optional
        Columns of ``X_train`` that the learner does not get. The bias's ``where`` may still name
        them, and witnesses show them. ``X_test`` may lack them.
    method : {"tight", "interval"}
        How to prove. ``"interval"`` is the published method; ``"tight"`` certifies every row that
        it does, short of the work limit, and usually many more.
    refute : bool
        Whether to search the rows that the quick proof leaves. The search finds witnesses, and
        under ``"tight"`` further certificates. Without it, those rows are unknown.
    work_limit : int
        The most steps for the quick proof, and again for the search. A step scans one node, solves
        one linear program or fits one tree.
    seed : int
        Breaks ties in the tree behind ``prediction``, and drives the search.
    progress : bool
        Whether to show a bar once the work has taken a few seconds.

    Returns
    -------
    Certification

    Warns
    -----
    WorkLimitWarning
        If the limit left rows unknown.

    Examples
    --------
    >>> from spurious_utils.data_bias import Flip
    >>> X = [[0]] * 6 + [[1]] * 3
    >>> y = ["no"] * 6 + ["yes"] * 3
    >>> result = certify(X, y, [[0], [1]], bias=Flip(2), max_depth=1)
    >>> result.verdict.tolist()
    ['certified', 'refuted']
    >>> result.witness(1).prediction
    'no'
    """
    check_count("work_limit", work_limit, booleans=False)
    train, prover, index = prepare(X_train, y_train, X_test, bias, max_depth, ignore, method, seed)
    moves, rows = spell_out(bias, train), np.arange(len(prover.predicted))
    with closing(LateBar(len(rows), "Rows decided", progress)) as bar:
        # Each stage has the limit to itself, so that searching never costs a certificate.
        proof, search = Work(work_limit, bar), Work(work_limit, bar)
        certified, witnesses = prover.decide(moves, rows, proof, search if refute else None)
    codes = np.where(certified, 0, 2)
    codes[list(witnesses)] = 1
    cut_short = warn_of_limit((proof.exhausted or search.exhausted) and (codes == 2).any())
    prediction, verdict = train.classes[prover.predicted], np.array(VERDICTS)[codes]
    return Certification(
        prediction, verdict, bias, max_depth, method, cut_short, witnesses, train.encoding, index
    )


def prepare(
    X_train: Rows,
    y_train: Rows,
    X_test: Rows,
    bias: Bias,
    max_depth: int,
    ignore: object,
    method: str,
    seed: int,
) -> tuple[TrainingSet, Prover, pd.Index | None]:
    """Check the inputs, and return the training set, its prover and the test rows' index."""
    check_bias(bias)
    check_count("seed", seed, least=0)
    tree = Tree(max_depth)
    train, test = read_problem(X_train, y_train, X_test, max_depth, ignore, bias.terms)
    index = X_test.index if isinstance(X_test, pd.DataFrame) else None
    return train, TreeProver(tree, train, test, method, seed), index
