"""The arguments of ``fit`` that decide its result."""

import math
from typing import NamedTuple

from spurious_utils._checks import check_count, check_weight


class Settings(NamedTuple):
    epochs: int
    batch_size: int
    learning_rate: float
    weight_decay: float
    schedule: str
    balanced: bool
    seed: int

    def checked(self) -> "Settings":
        """Return them as Python's numbers, since a checkpoint's JSON has no place for NumPy's."""
        epochs, batch_size, learning_rate, weight_decay, schedule, balanced, seed = self
        check_count("epochs", epochs)
        check_count("batch_size", batch_size)
        check_count("seed", seed, least=0)
        check_weight("weight_decay", weight_decay)
        if isinstance(learning_rate, str) or not 0 < learning_rate < math.inf:
            raise ValueError(f"learning_rate must be positive and finite, not {learning_rate!r}.")
        if schedule not in ("constant", "cosine"):
            raise ValueError(f"schedule must be 'constant' or 'cosine', not {schedule!r}.")
        rates = float(learning_rate), float(weight_decay)
        return Settings(int(epochs), int(batch_size), *rates, schedule, bool(balanced), int(seed))

    def rate(self, elapsed: float) -> float:
        """Return the learning rate when this fraction of the steps has been taken."""
        if self.schedule == "constant":
            return self.learning_rate
        return self.learning_rate * (1 + math.cos(math.pi * elapsed)) / 2
