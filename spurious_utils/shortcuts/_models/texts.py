"""Ask a model about each text once."""

from collections.abc import Callable
from hashlib import blake2b

import numpy as np

from spurious_utils.shortcuts._batch import Batch


def is_texts(X: Batch) -> bool:
    return isinstance(X, np.ndarray) and X.ndim == 1 and all(isinstance(text, str) for text in X)


class TextMemory:
    """A model's labels. Digests are the keys, so that a stream's texts need not be kept."""

    def __init__(self) -> None:
        self._labels: dict[bytes, object] = {}

    def labels(self, texts: np.ndarray, ask: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        keys = [_digest(text) for text in texts]
        if new := {key: row for row, key in enumerate(keys) if key not in self._labels}:
            self._labels.update(zip(new, ask(texts[list(new.values())]).tolist(), strict=True))
        return np.array([self._labels[key] for key in keys])


def _digest(text: str) -> bytes:
    return blake2b(text.encode(errors="surrogatepass"), digest_size=16).digest()
