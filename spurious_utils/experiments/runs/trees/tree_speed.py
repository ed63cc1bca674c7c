"""The cost of certifying a test set against 0.2% missing rows, in fits of the same tree.

Times the quick proof on the three published splits; then both the proof and the search on all of
Adult's test rows at depths 1 to 4, with `work_limit=800`; then the proof on 1 to 10 times Adult's
training rows, with its peak memory. `--data` is as for `tree-rates`.
"""

import tracemalloc
import warnings
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn.tree import DecisionTreeClassifier

from spurious_utils.data import load_adult
from spurious_utils.data_bias import Missing, WorkLimitWarning, certify
from spurious_utils.experiments.runs import Options, Outcome
from spurious_utils.experiments.timing import cpu_seconds, timed
from spurious_utils.experiments.tree_data import DEPTHS, Split, read_published_splits

SEED = 0
DEPTH_STEPS = 800
_certify = partial(certify, bias=Missing(fraction=0.002), seed=SEED, progress=False)


def run(options: Options) -> Outcome:
    splits, adult = read_published_splits(options), load_adult()
    whole = Split(adult.X_train, adult.y_train, adult.X_test)
    repeats = 1 if options.quick else 31
    summary = [
        {"data": name, "test rows": len(split.X_test), **_race(split, DEPTHS[name], repeats)}
        for name, split in splits.items()
    ]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", WorkLimitWarning)
        depths = [_at_depth(whole, depth) for depth in ((1,) if options.quick else (1, 2, 3, 4))]
    sizes = [_at_size(whole, times) for times in ((1,) if options.quick else (1, 2, 5, 10))]
    tables = {"summary": summary, "depth": depths, "size": sizes}
    return Outcome({name: pd.DataFrame(lines).round(2) for name, lines in tables.items()}, [SEED])


def _race(split: Split, depth: int, repeats: int) -> dict[str, float]:
    """Time a fit and the quick proof in turns, so that both meet the same machine."""
    tree = DecisionTreeClassifier(max_depth=depth, random_state=SEED)
    fit = partial(tree.fit, split.X_train, split.y_train)
    proof = partial(_certify, *split, max_depth=depth, refute=False)
    turns = [(cpu_seconds(fit), cpu_seconds(proof)) for _ in range(repeats)]
    fits, proofs = np.median(turns, axis=0)
    return {"fit, ms": 1e3 * fits, "proof, ms": 1e3 * proofs, "proof, in fits": proofs / fits}


def _at_depth(split: Split, depth: int) -> dict[str, Any]:
    tree = DecisionTreeClassifier(max_depth=depth, random_state=SEED)
    fit = np.median([cpu_seconds(partial(tree.fit, *split[:2])) for _ in range(3)])
    call = partial(_certify, *split, max_depth=depth, work_limit=DEPTH_STEPS)
    quick, proof_seconds = timed(partial(call, refute=False))
    full, search_seconds = timed(call)
    return {
        "depth": depth,
        "proof, in fits": proof_seconds / fit,
        "% certified by the proof": 100 * quick.rates["certified"],
        "with search, s": search_seconds,
        **{f"% {verdict}": 100 * rate for verdict, rate in full.rates.items()},
        "limit reached": "yes" if full.limit_reached else "no",
    }


def _at_size(split: Split, times: int) -> dict[str, Any]:
    X, y = pd.concat([split.X_train] * times), pd.concat([split.y_train] * times)
    # Plain copies would add no new thresholds, and flatter the method.
    noise = np.random.default_rng(SEED).integers(1000, size=len(X))
    larger = Split(X.assign(fnlwgt=X["fnlwgt"] + noise), y, split.X_test)
    tracemalloc.start()
    _certify(*larger, max_depth=2, refute=False)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return {"training rows": len(X), **_race(larger, 2, 3), "peak memory, MB": peak / 1e6}
