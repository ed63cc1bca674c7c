"""A Hugging Face pipeline, as a function from a batch to its label names."""

from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np
from PIL import Image

from spurious_utils._inputs import read_labels, to_numpy
from spurious_utils._torch import evaluation_mode
from spurious_utils.shortcuts._batch import Batch
from spurious_utils.shortcuts._models.base import Classifier, top_labels
from spurious_utils.shortcuts._models.texts import is_texts

_OF_TEXTS = ("text-classification", "sentiment-analysis")
_ZERO_SHOT = ("zero-shot-classification", "zero-shot-image-classification")
_TASKS = (*_OF_TEXTS, *_ZERO_SHOT, "image-classification")


def is_pipeline(model: object) -> bool:
    return callable(model) and isinstance(getattr(model, "task", None), str)


class PipelineClassifier(Classifier):
    """Calls the pipeline with its own settings, but lets it cut a text that would not fit."""

    is_pipeline = True

    def __init__(self, pipeline: Any, batch_size: int) -> None:
        super().__init__(pipeline, batch_size)
        # A pipeline that was built from its class has no name for its task.
        if pipeline.task and pipeline.task not in _TASKS:
            raise TypeError(
                f"The pipeline's task is {pipeline.task!r}. The audit needs one label for each "
                f"input, so use one of {list(_TASKS)}, or a function that returns the labels."
            )
        config = getattr(getattr(pipeline, "model", None), "config", None)
        numbered = getattr(config, "id2label", {})
        self.names: dict[int, str] = {} if pipeline.task in _ZERO_SHOT else dict(numbered)
        if len(self.names) == 1:
            raise TypeError(
                "The pipeline has a single label, so its answer never changes. Audit a function "
                "that compares its score with your threshold."
            )
        settings = getattr(pipeline, "_preprocess_params", {})
        self._tokenizer: Any = getattr(pipeline, "tokenizer", None)
        self._cuts = self._tokenizer is not None and pipeline.task not in _ZERO_SHOT
        self._options = {"truncation": settings.get("truncation", True)} if self._cuts else {}
        self._most_tokens = settings.get("max_length") or getattr(
            self._tokenizer, "model_max_length", np.inf
        )
        self._texts_cut = 0

    def evaluating(self) -> AbstractContextManager[None]:
        network: Any = getattr(self.model, "model", None)
        return evaluation_mode(network) if hasattr(network, "modules") else nullcontext()

    def _run(self, X: Batch) -> Batch:
        if not is_texts(X):
            return top_labels(self.model(_as_images(X)))
        answers = self.model(list(X), **self._options)
        if self._cuts and np.isfinite(float(self._most_tokens)):
            tokens = self._tokenizer(list(X), verbose=False)["input_ids"]
            self._texts_cut += sum(len(each) > self._most_tokens for each in tokens)
        return top_labels(answers)

    def _read_labels(self, y: object, rows: int, name: str) -> np.ndarray:
        """Return the labels by the model's own names. Its own numbers for them will do too."""
        labels = read_labels(y, rows, name)
        if not (names := self.names | {label: label for label in self.names.values()}):
            return labels
        if strange := [label for label in dict.fromkeys(labels.tolist()) if label not in names]:
            raise ValueError(
                f"{name} holds {strange[:5]}, and the pipeline's labels are "
                f"{dict(list(self.names.items())[:10])}. Use those names, or their numbers."
            )
        return np.array([names[label] for label in labels.tolist()], dtype=object)

    def notes(self) -> list[str]:
        if not self._texts_cut:
            return []
        return [
            f"{self._texts_cut:,} of the texts tried were cut to {self._most_tokens:,} tokens. A "
            "change in the part that is cut off never reaches the model, and so flips nothing."
        ]


def _as_images(batch: Batch) -> list[Image.Image]:
    pixels = to_numpy(batch)
    is_shares = pixels.dtype.kind == "f" and pixels.min() >= 0 and pixels.max() <= 1
    if pixels.ndim not in (3, 4) or not (is_shares or pixels.dtype == np.uint8):
        raise ValueError(
            "A pipeline takes a list of texts, or images with values from 0 to 1 or of type uint8. "
            "It standardises them itself."
        )
    if pixels.ndim == 4 and pixels.shape[1] in (1, 3):
        pixels = np.moveaxis(pixels, 1, -1)
    pixels = (255 * pixels).round().astype(np.uint8) if is_shares else pixels
    return [Image.fromarray(each[..., 0] if each.shape[2:] == (1,) else each) for each in pixels]
