"""Ask a model about each text once."""

from collections.abc import Callable
from hashlib import blake2b

import numpy as np

from spurious_utils.shortcuts._batch import Batch
from spurious_utils.shortcuts._search.repeatable import global_states


def is_texts(X: Batch) -> bool:
    return isinstance(X, np.ndarray) and X.ndim == 1 and all(isinstance(text, str) for text in X)


class TextMemory:
    """A model's answers. Digests are the keys, so that a stream's texts need not be kept.

    Asking again cannot expose a random model here, so ``is_random`` watches the global generators.
    """

    def __init__(self) -> None:
        self._answers: dict[bytes, np.ndarray] = {}
        self.is_random = False

    def outputs(self, texts: np.ndarray, ask: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        keys = [_digest(text) for text in texts]
        new = {key: row for row, key in enumerate(keys) if key not in self._answers}
        if new:
            before = global_states()
            self._answers.update(zip(new, ask(texts[list(new.values())]), strict=True))
            self.is_random |= global_states() != before
        return np.array([self._answers[key] for key in keys])


def _digest(text: str) -> bytes:
    return blake2b(text.encode(errors="surrogatepass"), digest_size=16).digest()
