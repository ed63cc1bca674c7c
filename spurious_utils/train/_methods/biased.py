"""What the methods that use a second, biased model have in common."""

from collections.abc import Hashable, Iterator, Sequence
from contextlib import ExitStack

import torch
from torch import Tensor, nn

from spurious_utils._torch import class_scores, evaluation_mode, unpacked
from spurious_utils.train._engine.method import Method, Stage, Training
from spurious_utils.train._methods.vanilla import Vanilla, as_logits, count_classes


class UsesBiasedModel(Method):
    """A method with a biased model: one that is built so that it can learn only the shortcut."""

    #: For how many epochs ``fit`` trains the biased model alone, before the main model starts.
    biased_epochs = 0

    def __init__(self, biased: nn.Module) -> None:
        super().__init__()
        if not isinstance(biased, nn.Module):
            raise TypeError(f"biased must be a torch.nn.Module, not a {type(biased).__name__}.")
        self.biased = biased

    def prepare(self, model: nn.Module, x: Tensor, names: Sequence[Hashable] | None) -> None:
        if set(model.parameters()) & set(self.biased.parameters()):
            raise ValueError("The biased model shares weights with the model. Build it separately.")
        if self.biased_epochs and not any(p.requires_grad for p in self.biased.parameters()):
            raise ValueError(
                "The biased model has no parameter to train. If it is trained already, pass "
                "biased_epochs=0."
            )
        ours, theirs = count_classes(model, x), count_classes(self.biased, x, "biased model")
        if ours != theirs:
            raise ValueError(
                f"The model scores {ours} classes and the biased model {theirs}. Make them equal."
            )

    def training_stages(self, model: nn.Module, training: Training) -> Iterator[Stage]:
        yield Stage(self.biased, Vanilla(), self.biased_epochs)
        yield Stage(model, self, training.epochs)


def features_and_logits(network: nn.Module, x: Tensor) -> tuple[Tensor, Tensor]:
    """Run a network. Return what its final linear layer reads, and one logit for each class."""
    return run_to_last_layer(network, x)[1:]


def run_to_last_layer(network: nn.Module, x: Tensor) -> tuple[nn.Linear, Tensor, Tensor]:
    """Return the linear layer that gives the network's logits, its input, and those logits."""
    calls: list[tuple[nn.Linear, Tensor, Tensor]] = []

    def record(layer: nn.Linear, inputs: tuple[Tensor, ...], output: Tensor) -> None:
        if inputs[0].ndim == 2:
            calls.append((layer, inputs[0], output))

    with ExitStack() as hooks:
        for layer in network.modules():
            if isinstance(layer, nn.Linear):
                hooks.enter_context(layer.register_forward_hook(record))
        # Two networks read the batch, and the first might change it in place.
        scores = unpacked(network(x.clone()))
    for layer, features, output in reversed(calls):
        # Comparing addresses allows a squeeze after the layer, and nothing that computes.
        is_output = output.data_ptr() == scores.data_ptr() and output.numel() == scores.numel()
        if is_output or _same_probabilities(output, as_logits(network, x, scores)):
            return layer, features, class_scores(output)
    raise ValueError(
        f"This method reads a network's features, so the {type(network).__name__} must end in "
        "a torch.nn.Linear layer whose input has shape (rows, features). Pool or flatten before "
        "that layer. Only a softmax or a sigmoid may follow it."
    )


def _same_probabilities(output: Tensor, logits: Tensor) -> bool:
    own, final = (class_scores(scores).float().softmax(1) for scores in (output, logits))
    rounding = max(4 * torch.finfo(output.dtype).eps, 1e-5)
    return own.shape == final.shape and torch.allclose(own, final, atol=rounding)


def probe(network: nn.Module, x: Tensor) -> tuple[Tensor, Tensor]:
    """Return features and logits without changing the network."""
    with evaluation_mode(network), torch.no_grad():
        return features_and_logits(network, x)


def linear_head(existing: nn.Linear | None, features: Tensor, outputs: int) -> nn.Linear:
    """Return a head on these features: the existing one if it fits, so that training can go on."""
    if existing is not None and existing.weight.shape == (outputs, features.shape[1]):
        return existing
    return nn.Linear(features.shape[1], outputs).to(features)
