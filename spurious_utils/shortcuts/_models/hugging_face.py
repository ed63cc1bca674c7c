"""A Hugging Face pipeline, as a function from a batch to its label names."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from PIL import Image

from spurious_utils._inputs import to_numpy
from spurious_utils._torch import generators_restored
from spurious_utils.shortcuts._batch import Batch

_OF_TEXTS = ("text-classification", "sentiment-analysis")
_ZERO_SHOT = ("zero-shot-classification", "zero-shot-image-classification")
_TASKS = (*_OF_TEXTS, *_ZERO_SHOT, "image-classification")


def is_pipeline(model: object) -> bool:
    return callable(model) and isinstance(getattr(model, "task", None), str)


def top_labels(output: object) -> object:
    """Turn a list of answers such as ``{"label": ..., "score": ...}`` into labels.

    An answer may also be a list of those, or a zero-shot pipeline's ranking. All else passes.
    """
    if not isinstance(output, list) or not output:
        return output
    if isinstance(output[0], Mapping) and {"label", "labels"} & output[0].keys():
        return [answer["label"] if "label" in answer else answer["labels"][0] for answer in output]
    if isinstance(output[0], list) and output[0] and isinstance(output[0][0], Mapping):
        return [max(answers, key=lambda each: each["score"])["label"] for answers in output]
    return output


class Pipeline:
    """Calls the pipeline with its own settings, but lets it cut a text that would not fit."""

    def __init__(self, pipeline: Any) -> None:
        # A pipeline that was built from its class has no name for its task.
        if pipeline.task and pipeline.task not in _TASKS:
            raise TypeError(
                f"The pipeline's task is {pipeline.task!r}. The audit needs one label for each "
                f"input, so use one of {list(_TASKS)}, or a function that returns the labels."
            )
        self.pipeline = pipeline
        self.network: Any = getattr(pipeline, "model", None)
        numbered = getattr(getattr(self.network, "config", None), "id2label", {})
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

    def __call__(self, batch: Batch) -> object:
        is_text = isinstance(batch[0], str)
        # A pipeline reads its inputs through a DataLoader, which draws a seed.
        with generators_restored():
            if not is_text:
                return self.pipeline(_as_images(batch))
            answers = self.pipeline(list(batch), **self._options)
        if self._cuts and np.isfinite(float(self._most_tokens)):
            tokens = self._tokenizer(list(batch), verbose=False)["input_ids"]
            self._texts_cut += sum(len(each) > self._most_tokens for each in tokens)
        return answers

    def named(self, y: np.ndarray, name: str) -> np.ndarray:
        """Return the labels by the model's own names. Its own numbers for them will do too."""
        names = self.names | {label: label for label in self.names.values()}
        if not names:
            return y
        if strange := [label for label in dict.fromkeys(y.tolist()) if label not in names]:
            raise ValueError(
                f"{name} holds {strange[:5]}, and the pipeline's labels are "
                f"{dict(list(self.names.items())[:10])}. Use those names, or their numbers."
            )
        return np.array([names[label] for label in y.tolist()], dtype=object)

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
