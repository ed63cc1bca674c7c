"""Would a model's prediction change if its training data were slightly biased?

bias.py            the bias models: `Missing`, `Flip`, `Fake` and their sums
certification.py   `certify`; budgets.py has `find_budgets`
_problem/          tables as numbers, and a bias model as the single-row changes that it allows
learners.py        picks the learner's prover; prover.py says what one does, and limits its work
_tree/, _ridge/    the provers of a decision tree and of a ridge classifier
_partition/        `PartitionEnsemble`, which makes any classifier certifiable, and its prover
result.py          what comes back; witness.py has the change that refutes a row
model.py           the certified model, ready to deploy; saving.py writes the page and the JSON
"""

from spurious_utils.data_bias._partition.ensemble import PartitionEnsemble
from spurious_utils.data_bias._tree.splits import possible_splits
from spurious_utils.data_bias.bias import Between, Bias, Fake, Flip, Missing
from spurious_utils.data_bias.budgets import Budgets, find_budgets
from spurious_utils.data_bias.certification import certify
from spurious_utils.data_bias.result import Certification, WorkLimitWarning
from spurious_utils.data_bias.witness import Witness

__all__ = [
    "Between",
    "Bias",
    "Budgets",
    "Certification",
    "Fake",
    "Flip",
    "Missing",
    "PartitionEnsemble",
    "Witness",
    "WorkLimitWarning",
    "certify",
    "find_budgets",
    "possible_splits",
]
