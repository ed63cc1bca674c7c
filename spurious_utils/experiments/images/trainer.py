"""Train one network of a comparison, or restore it from its checkpoint."""

import json
import math
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Literal, cast

from accelerate import Accelerator
from torch import nn

from spurious_utils import train
from spurious_utils._files import replacing
from spurious_utils.experiments.images.protocol import Protocol, slug
from spurious_utils.experiments.runs import OptionError
from spurious_utils.images import ImageDataset

_BIASED_SEED_OFFSET = 1000
_COST_FORMAT = 1
# As in the code of Bahng et al. (2020), for like_rebias.
_FIRST_MOMENTUM, _SHARE_FOR_WIDTH = 0.001, 0.25


@dataclass(frozen=True)
class Trainer:
    protocol: Protocol
    accelerator: Accelerator
    folder: Path

    def network(
        self, method: str, seed: int, data: ImageDataset
    ) -> tuple[nn.Module, dict[str, float]]:
        """Return the trained network, with its last loss and its cost."""
        p, name = self.protocol, f"{slug(method)}-seed-{seed}"
        model = train.resnet18(classes=len(data.files.classes), width=p.width, seed=seed)
        remedy, histories = _method(method, p, data, seed), []
        start = time.perf_counter(), time.process_time()
        fit = partial(self._fit, data=data, seed=seed)
        if p.like_rebias and isinstance(remedy, train.LearnedMixin):
            # Left to LearnedMixin, BagNet's learning rate would fall as the model's does.
            histories.append(
                fit(f"{name}-bagnet", remedy.biased, None, p.biased_epochs, "constant")
            )
        histories.append(history := fit(name, model, remedy, p.epochs, "cosine"))
        if not self.accelerator.is_main_process:
            return model, {}
        restored = sum(part.restored for part in histories)
        trained = sum(len(part.biased_losses) + len(part.losses) for part in histories) - restored
        done = f"{trained} epochs trained, {restored} restored"
        print(f"{method}, seed {seed}: {done}", file=sys.stderr, flush=True)
        cost = _recall_cost(self.folder / f"{name}.json", None if restored else start)
        return model, {"last loss": history.losses[-1], "collapsed": history.collapsed, **cost}

    def _fit(
        self,
        name: str,
        model: nn.Module,
        method: train.Method | None,
        epochs: int,
        schedule: Literal["constant", "cosine"],
        data: ImageDataset,
        seed: int,
    ) -> train.History:
        try:
            return train.fit(
                model,
                data,
                method=method,
                epochs=epochs,
                batch_size=self.protocol.batch_size,
                learning_rate=self.protocol.learning_rate,
                weight_decay=self.protocol.weight_decay,
                schedule=schedule,
                balanced=True,
                seed=seed,
                workers=self.protocol.workers,
                checkpoint=self.folder / f"{name}.safetensors",
                accelerator=self.accelerator,
            )
        except train.CheckpointError as error:
            raise OptionError(f"{error} To start afresh, pass another --checkpoints.") from error


def _method(name: str, p: Protocol, data: ImageDataset, seed: int) -> train.Method:
    def bagnet() -> nn.Module:
        classes = len(data.files.classes)
        network = train.bagnet18(
            classes=classes, width=p.biased_width, seed=_BIASED_SEED_OFFSET + seed
        )
        if p.like_rebias:
            cast(nn.BatchNorm2d, network.bn1).momentum = _FIRST_MOMENTUM
        return network

    biased_epochs, width_batches = p.biased_epochs, 1
    if p.like_rebias:
        biased_epochs, width_batches = 0, math.ceil(_SHARE_FOR_WIDTH * len(data) / p.batch_size)
    builders: dict[str, Callable[[], train.Method]] = {
        "vanilla": train.Vanilla,
        "StylisedIN": train.Vanilla,
        "random texture": train.RandomTexture,
        "LearnedMixin": lambda: train.LearnedMixin(bagnet(), biased_epochs=biased_epochs),
        "RUBi": lambda: train.RUBi(bagnet()),
        "ReBias": lambda: train.ReBias(bagnet(), width="median", width_batches=width_batches),
        "MS": lambda: train.MinimumSupervision(fraction=p.fraction),
        "random features": lambda: train.RandomFeatures(fraction=p.fraction),
    }
    return builders[name]()


def _recall_cost(path: Path, start: tuple[float, float] | None) -> dict[str, float]:
    """Record the times of an unbroken training, which began at ``start``, or read them back."""
    if start:
        seconds = time.perf_counter() - start[0], time.process_time() - start[1]
        with replacing(path) as draft:
            draft.write_text(json.dumps({"format_version": _COST_FORMAT, "seconds": seconds}))
    try:
        wall, processor = json.loads(path.read_text())["seconds"]
    except (OSError, ValueError, KeyError, TypeError):
        wall = processor = math.nan
    return {"seconds": round(wall, 1), "processor seconds": round(processor, 1)}
