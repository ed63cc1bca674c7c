"""The public call."""

from contextlib import closing
from dataclasses import replace

import numpy as np
from sklearn.base import BaseEstimator

from spurious_utils._inputs import Rows
from spurious_utils.data_bias._problem.moves import spell_out
from spurious_utils.data_bias.bias import Bias
from spurious_utils.data_bias.learners import Question, prepare
from spurious_utils.data_bias.prover import LateBar, Work
from spurious_utils.data_bias.result import VERDICTS, Certification, warn_of_limit

USUAL_STEPS = 1_000


def certify(
    X_train: Rows,
    y_train: Rows,
    X_test: Rows,
    *,
    bias: Bias,
    max_depth: int | None = None,
    learner: BaseEstimator | None = None,
    ignore: object = None,
    method: str = "tight",
    refute: bool = True,
    work_limit: int | None = None,
    time_limit: float | None = None,
    seed: int = 0,
    progress: bool = True,
) -> Certification:
    """Decide, for each test row, whether biased training data could change its prediction.

    Parameters
    ----------
    X_train, X_test : array or DataFrame
        Columns of numbers or text, which may have empty cells. DataFrames are matched by column
        name. Text is one-hot encoded, and to a tree an empty number is less than all others: see
        `Certification.encode`. The limits: 100 million encoded cells, 1,000 categories a column.
    y_train : array or Series
        From 2 to 100 classes, as numbers or text.
    bias : Bias
        `Missing`, `Flip`, `Fake`, or a sum of them.
    max_depth : int
        Short for ``learner=DecisionTreeClassifier(max_depth=max_depth)``. Give one of the two.
    learner : estimator
        It is left unchanged. If it is fitted, it must be one that these rows could have given.

        - A ``DecisionTreeClassifier`` with a ``max_depth``, under any ``random_state``. It may set
          ``min_samples_leaf``, ``min_samples_split``, ``criterion`` and a fixed ``class_weight``.
        - A ``RidgeClassifier``, alone or after scalers in a pipeline, against `Flip` only. Its
          verdicts are exact: only a tie within rounding error stays unknown.
        - A `PartitionEnsemble` of any classifier. Its search refits one part at each step, so
          with a slow classifier, set a limit or ``refute=False``.
    ignore : column or list of columns, optional
        Columns of ``X_train`` that the learner does not get. The bias's ``where`` may still name
        them, and witnesses show them. ``X_test`` may lack them.
    method : {"tight", "interval"}
        How to prove, for a tree. ``"interval"`` is the published method; ``"tight"`` certifies all
        that it does, short of the work limit, and usually many more.
    refute : bool
        Whether to search the rows that the quick proof leaves. The search finds witnesses, and
        under ``"tight"`` further certificates. Without it, those rows are unknown.
    work_limit : int, optional
        The most steps for the quick proof, and again for the search: 1,000, unless ``time_limit``
        is given. A step is the work of a few node scans, linear programs or fits, so it takes
        longer on a larger table. Steps give the same verdicts on any machine.
    time_limit : float, optional
        Seconds after which to return what is decided so far. Reading the tables and fitting the
        learner count, but are not cut short. Compiling, on a first call, does not count.
    seed : int
        Breaks ties in the tree behind ``prediction``, and drives the search. A tree's own
        ``random_state`` takes its place.
    progress : bool
        Whether to show a bar once the work has taken a few seconds.

    Returns
    -------
    Certification

    Warns
    -----
    WorkLimitWarning
        If a limit left rows unknown.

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
    limits = Work.start(work_limit, time_limit, USUAL_STEPS)
    question = Question(X_train, y_train, X_test, bias, max_depth, learner, ignore, method, seed)
    subject, prover = prepare(question)
    moves, rows = spell_out(bias, subject.train), np.arange(len(prover.predicted))
    with closing(LateBar(len(rows), "Rows decided", progress)) as bar:
        # Each stage has the work limit to itself, so that searching never costs a certificate.
        proof, search = replace(limits, bar=bar), replace(limits, bar=bar)
        certified, witnesses = prover.decide(moves, rows, proof, search if refute else None)
    codes = np.where(certified, 0, 2)
    codes[list(witnesses)] = 1
    could_matter = refute or not subject.proof_is_free
    limit = warn_of_limit([proof, search], could_matter and (codes == 2).any())
    return Certification(
        prediction=subject.train.classes[prover.predicted],
        verdict=np.array(VERDICTS)[codes],
        bias=bias,
        max_depth=question.depth,
        method=method,
        limit_reached=bool(limit),
        _witnesses=witnesses,
        _encoding=subject.train.encoding,
        _index=question.index,
        _subject=subject,
        _limit=limit,
    )
