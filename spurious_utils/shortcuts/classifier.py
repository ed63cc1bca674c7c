"""One way to ask any supported model for labels, and the checks on what it is given."""

import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, is_regressor
from sklearn.exceptions import NotFittedError

from spurious_utils._inputs import (
    column_names,
    fitted_names,
    in_fitted_order,
    match_columns,
    read_labels,
    read_rows,
    to_numbers,
)
from spurious_utils._progress import progress_bar
from spurious_utils._torch import Squash, class_scores, evaluation_mode, final_squash, unpacked
from spurious_utils.shortcuts import _batch
from spurious_utils.shortcuts._batch import Batch
from spurious_utils.shortcuts._models.hugging_face import Pipeline, is_pipeline, top_labels
from spurious_utils.shortcuts._models.texts import TextMemory, is_texts

if TYPE_CHECKING:
    import torch

_FAILURES = (ValueError, RuntimeError, TypeError, IndexError, KeyError, AttributeError)


class Classifier:
    """A plain function from a batch to its labels, or to one score for each class."""

    def __init__(self, model: Any, batch_size: int) -> None:
        self.model, self.batch_size = model, batch_size
        self.fitted_names = fitted_names(model)
        self._memory, self._is_checked = TextMemory(), False
        self._text_form: Callable[[np.ndarray], object] = list

    def evaluating(self) -> AbstractContextManager[None]:
        return nullcontext()

    def inputs(self, X: Batch) -> Batch:
        """Return a copy of X that the model can take."""
        return self._text_form(X) if is_texts(X) else _batch.copy(X)

    def outputs(self, X: Batch) -> np.ndarray:
        """Return the labels or scores of one batch."""
        found = _batch.to_numpy(self._run(X))
        if found.ndim == 2 and found.shape[1] == 1:
            found = found[:, 0]
        if found.ndim not in (1, 2) or len(found) != len(X):
            raise ValueError(
                "The model must return one label, or one row of class scores, for each input. "
                f"For {len(X)} inputs it returned shape {found.shape}."
            )
        if pd.isna(found).any():
            raise ValueError(
                "The model returned NaN. Check its weights, and that X and the spurious set "
                "hold only values that it can take."
            )
        if found.ndim == 1 and found.dtype.kind == "f" and (found != found.round()).any():
            raise ValueError(
                "The model returned fractions, not class labels. Return labels (such as p > 0.5), "
                "or one score for each class."
            )
        return found

    def predict(self, X: Batch) -> np.ndarray:
        return _labels_from(self.all_outputs(X))

    def all_outputs(self, X: Batch) -> np.ndarray:
        """Return the outputs of any number of rows. No text is predicted twice."""
        return self._memory.outputs(X, self._in_batches) if is_texts(X) else self._in_batches(X)

    def doubt(self) -> str:
        """Say why the answers so far can prove nothing, if there is a reason."""
        return "the model draws random numbers" if self._memory.is_random else ""

    def notes(self) -> list[str]:
        return []

    def prepare(self, X: object, name: str) -> Batch:
        """Return X as the spurious set will see it."""
        X = read_rows(X, name)
        if not isinstance(X, pd.DataFrame) and _batch.is_floating(X):
            _require_finite(X, name)
        return X

    def check(self, X: Batch, y: object, names: tuple[str, str]) -> tuple[np.ndarray, np.ndarray]:
        """Return the labels and the model's predictions, once they are seen to match.

        With no labels, the predictions stand in for them.
        """
        x_name, y_name = names
        labels = None if y is None else self._read_labels(y, len(X), y_name)
        try:
            if not self._is_checked:
                self._try_out(X)
            outputs = self._with_progress(X)
        except NotFittedError as error:
            raise NotFittedError("The model is not fitted. Call model.fit first.") from error
        except _FAILURES as error:
            raise ValueError(
                f"The model cannot classify {x_name}, of shape {tuple(X.shape)}: {error}"
            ) from error
        prediction = _labels_from(outputs)
        labels = prediction if labels is None else labels
        self._check_labels(labels, outputs, y_name)
        self._is_checked = True
        return labels, prediction

    def _read_labels(self, y: object, rows: int, name: str) -> np.ndarray:
        return read_labels(y, rows, name)

    def _try_out(self, X: Batch) -> None:
        """Texts go as a list, unless the model was written for an array or a Series."""
        if not is_texts(X):
            return
        failures = []
        for form in (list, np.copy, pd.Series):
            self._text_form = form
            try:
                self.all_outputs(X[: self.batch_size])
                return
            except _FAILURES as error:
                failures.append(error)
        raise failures[0]

    def _with_progress(self, X: Batch) -> np.ndarray:
        outputs = []
        with progress_bar(len(X), "predictions") as bar:
            for rows in _batch.chunks(np.arange(len(X)), self.batch_size):
                outputs.append(self.all_outputs(_batch.take(X, rows)))
                bar.update(len(rows))
        return np.concatenate(outputs)

    def _in_batches(self, X: Batch) -> np.ndarray:
        batches = _batch.chunks(np.arange(len(X)), self.batch_size)
        return np.concatenate([self.outputs(_batch.take(X, rows)) for rows in batches])

    def _run(self, X: Batch) -> Batch:
        output = self.model(self.inputs(X))
        return unpacked(output) if _is_packed(output) else top_labels(output)

    def _check_labels(self, y: np.ndarray, outputs: np.ndarray, name: str) -> None:
        found = pd.unique(y).tolist()
        if outputs.ndim == 2 and not set(found) <= set(range(outputs.shape[1])):
            raise ValueError(
                f"The model scores {outputs.shape[1]} classes, so {name} must hold numbers from 0 "
                f"to {outputs.shape[1] - 1}. It holds {found[:5]}."
            )
        if outputs.ndim == 1 and isinstance(found[0], str) != isinstance(outputs[0], str):
            raise ValueError(
                f"{name} holds labels such as {found[0]!r}, and the model predicts labels such as "
                f"{outputs[:1].tolist()[0]!r}. Encode them in the same way."
            )


class EstimatorClassifier(Classifier):
    """Anything with a ``predict`` method. It decides for itself whether it can take NaN."""

    def prepare(self, X: object, name: str) -> Batch:
        return read_rows(_batch.to_numpy(X) if _batch.is_tensor(X) else X, name)

    def inputs(self, X: Batch) -> Batch:
        if is_texts(X):
            return super().inputs(X)
        # A pipeline may select columns, so only their order is ours to mend.
        same = set(self.fitted_names) == set(column_names(X) or [])
        return match_columns(X, self.fitted_names if same else None, "X", "the model").copy()

    def _run(self, X: Batch) -> Batch:
        labels = self.model.predict(self.inputs(X))
        if np.ndim(labels) > 1 and np.shape(labels)[1] > 1 and hasattr(self.model, "classes_"):
            raise ValueError("The model predicts several labels for each row. Audit one at a time.")
        return top_labels(labels)

    def _check_labels(self, y: np.ndarray, outputs: np.ndarray, name: str) -> None:
        found = pd.unique(y).tolist()
        classes = np.asarray(getattr(self.model, "classes_", found)).tolist()
        if not set(found) & set(classes):
            raise ValueError(
                f"{name} holds {found[:5]}, and the model's classes are {classes[:5]}. "
                "Encode them in the same way."
            )
        super()._check_labels(y, outputs, name)


class ModuleClassifier(Classifier):
    """A torch module. Batches go to its device and precision one at a time."""

    squash: Squash = None  # What the module does to its logits. `check` finds out.

    @contextmanager
    def evaluating(self) -> Iterator[None]:
        import torch

        with evaluation_mode(self.model), torch.inference_mode(False), torch.no_grad():
            yield

    def prepare(self, X: object, name: str) -> Batch:
        import torch

        X = in_fitted_order(read_rows(X, name), self.model, name)
        if is_texts(X) and hasattr(self.model, "name_or_path"):
            raise TypeError(
                "A Hugging Face network takes tokens, not texts. Audit "
                "transformers.pipeline('text-classification', model, tokenizer=tokenizer)."
            )
        if is_texts(X):
            return X
        tensor = _as_tensor(X, name)
        _require_finite(tensor, name)
        takes_ids = (torch.nn.Embedding, torch.nn.EmbeddingBag)
        if tensor.is_floating_point():
            tensor = self._in_precision(tensor, name)
            return X if isinstance(X, pd.DataFrame) else tensor
        if any(isinstance(module, takes_ids) for module in self.model.modules()):
            return tensor
        if tensor.dtype == torch.uint8 or (tensor.ndim > 2 and tensor.dtype != torch.bool):
            raise TypeError(
                f"{name} holds integer images ({tensor.dtype}), and their scale cannot be guessed. "
                f"Convert them as you did for training, such as {name} / 255."
            )
        return self._in_precision(tensor, name)

    def inputs(self, X: Batch) -> Batch:
        if is_texts(X):
            return super().inputs(X)
        X = _as_tensor(in_fitted_order(X, self.model, "X"), "X")
        precision = self._precision(X) if X.is_floating_point() else X.dtype
        device = next((state.device for state in self._state()), X.device)
        return X.to(device=device, dtype=precision, copy=True)

    def _in_precision(self, X: Batch, name: str) -> Batch:
        converted = X.to(self._precision(X if X.is_floating_point() else X[:0].float()))
        if not converted.isfinite().all():
            raise ValueError(
                f"{name} holds {float(X.abs().max()):g}, which is too large for the module's "
                f"{converted.dtype}. Scale {name} as for training, or widen the module, as "
                "model.float() does for float16."
            )
        return converted

    def _state(self) -> list[Batch]:
        return [*self.model.parameters(), *self.model.buffers()]

    def _precision(self, X: Batch) -> "torch.dtype":
        return next((state.dtype for state in self._state() if state.is_floating_point()), X.dtype)

    def _run(self, X: Batch) -> Batch:
        try:
            output = unpacked(self.model(self.inputs(X)))
        except ValueError as error:
            if "more than 1 value per channel" not in str(error):
                raise
            raise ValueError(
                "A batch norm layer uses each batch's own statistics, so a row has no answer of "
                "its own. Train it with track_running_stats=True, and let eval() switch it."
            ) from error
        if not output.is_floating_point():
            return output
        if output.dtype == sys.modules["torch"].float16 and not output.isfinite().all():
            raise ValueError(
                "The module's scores are not finite in float16, which ends at 65,504. Audit "
                "model.float(), or narrow the spurious set."
            )
        if output.ndim < 2 and len(X) == 1:
            output = output.reshape(1, -1)  # The module called squeeze().
        # Among several probabilities the highest wins as it is. A single one is held against 1/2.
        return class_scores(output, self.squash if output.numel() == len(X) else None)

    def _try_out(self, X: Batch) -> None:
        if not is_texts(X):
            few = _batch.take(X, np.arange(min(len(X), self.batch_size, 2)))
            self.squash = final_squash(self.model, self.inputs(few))

    def _check_labels(self, y: np.ndarray, outputs: np.ndarray, name: str) -> None:
        super()._check_labels(y, outputs, name)
        single = outputs.ndim == 2 and outputs.shape[1] == 2 and not outputs[:, 0].any()
        if (
            single
            and not (self.squash or self._is_checked)
            and ((outputs >= 0) & (outputs <= 1)).all()
        ):
            raise ValueError(
                "The module's single output lies from 0 to 1 on every row, so it may be a logit or "
                "a probability. Return two scores for each row: (0, logit), or (1 - p, p)."
            )


class PipelineClassifier(Classifier):
    """A Hugging Face pipeline. Its labels are its own names for the classes."""

    model: Pipeline

    def evaluating(self) -> AbstractContextManager[None]:
        network = self.model.network
        return evaluation_mode(network) if hasattr(network, "modules") else nullcontext()

    def notes(self) -> list[str]:
        return self.model.notes()

    def _read_labels(self, y: object, rows: int, name: str) -> np.ndarray:
        return self.model.named(read_labels(y, rows, name), name)

    def _try_out(self, X: Batch) -> None:
        """A pipeline takes a list."""


def wrap(model: object, batch_size: int) -> Classifier:
    torch = sys.modules.get("torch")
    if torch is not None and isinstance(model, torch.nn.Module):
        if any(map(torch.nn.parameter.is_lazy, model.parameters())):
            raise NotFittedError("The module's lazy layers have no weights yet. Train it first.")
        return ModuleClassifier(model, batch_size)
    if isinstance(model, type):
        raise TypeError(f"model is the class {model.__name__}. Give a fitted instance of it.")
    if isinstance(model, BaseEstimator) and is_regressor(model):
        raise TypeError("The model is a regressor. The audit counts errors of a classifier.")
    if is_pipeline(model):
        return PipelineClassifier(Pipeline(model), batch_size)
    if hasattr(model, "predict"):
        return EstimatorClassifier(model, batch_size)
    if callable(model):
        return Classifier(model, batch_size)
    raise TypeError(
        "model must be a scikit-learn classifier, a torch module or a function, or a Hugging Face "
        f"pipeline, not a {type(model).__name__}."
    )


def _labels_from(outputs: np.ndarray) -> np.ndarray:
    return outputs.argmax(axis=1) if outputs.ndim == 2 else outputs


def _is_packed(output: object) -> bool:
    """Does a function hand on a module's dict, tuple or object? A tuple may also be the labels."""
    if isinstance(output, tuple) and output and _batch.is_tensor(output[0]):
        return output[0].ndim > 0
    has_logits = hasattr(output, "logits") and not isinstance(output, pd.DataFrame)
    return has_logits or (isinstance(output, Mapping) and "torch" in sys.modules)


def _as_tensor(X: Batch, name: str) -> Batch:
    import torch

    if _batch.is_tensor(X):
        return X
    if isinstance(X, pd.DataFrame) or X.dtype == object:
        X = to_numbers(X, name)
        X = X if X.dtype.kind == "f" else X.astype(np.float64)
    return torch.from_numpy(np.array(X, order="C"))


def _require_finite(X: Batch, name: str) -> None:
    finite = _batch.to_numpy(_batch.flatten(_batch.library(X).isfinite(X)).all(1))
    if not finite.all():
        raise ValueError(
            f"{name} holds missing, NaN or infinite values, first in row {finite.argmin()}. "
            "Fill them in, or drop those rows."
        )
