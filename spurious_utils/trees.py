"""The first release's name for `spurious_utils.data_bias`."""

import sys

from spurious_utils.data_bias import *  # noqa: F403
from spurious_utils.data_bias import __all__, bias, budgets, result, witness  # noqa: F401
from spurious_utils.data_bias._problem import edit, encoding, training_set

# A pickled result names the modules that held its classes.
_MOVED = {"bias": bias, "budgets": budgets, "result": result, "witness": witness}
_MOVED |= {"encoding": encoding, "inputs": training_set, "placement": edit}
sys.modules.update({f"{__name__}.{name}": module for name, module in _MOVED.items()})
