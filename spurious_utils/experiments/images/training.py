"""Train every method with every seed, and collect each model's predictions."""

import json
import os
import sys
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from datetime import timedelta
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from accelerate import Accelerator, InitProcessGroupKwargs
from torch import nn

from spurious_utils import images, train
from spurious_utils._files import replacing
from spurious_utils.experiments.images.protocol import Protocol, slug
from spurious_utils.experiments.images.results import Predictions
from spurious_utils.experiments.images.sets import CUE_CONFLICT, STANDARD, ImageSets
from spurious_utils.experiments.runs import OptionError, Outcome, without_path
from spurious_utils.images.scores import cell_weights

# The other processes wait while the main one downloads weights or scores a model.
_PATIENCE = timedelta(hours=2)
_BIASED_SEED_OFFSET = 1000
_COST_FORMAT = 1


def compare(sets: ImageSets, protocol: Protocol, checkpoints: Path) -> Outcome | None:
    """Run the comparison. Of several processes, all train, and only the main one has an outcome."""
    methods = protocol.method_names(has_stylised=sets.stylised is not None)
    accelerator = Accelerator(
        cpu=not torch.cuda.is_available(),
        kwargs_handlers=[InitProcessGroupKwargs(timeout=_PATIENCE)],
    )
    protocol = replace(protocol, workers=min(protocol.workers, _spare_cores()))
    trainer = _Trainer(protocol, accelerator, checkpoints / protocol.training_key())
    # Whatever can fail in scoring fails now, and not after a day of training.
    found = _describe_images(sets, protocol, accelerator) if accelerator.is_main_process else None
    dataset = partial(images.ImageDataset, size=protocol.size, smallest_crop=protocol.smallest_crop)
    for_training = partial(dataset, augment=True, in_memory=protocol.in_memory)
    plain = for_training(sets.train)
    # StylisedIN is plain training on the images together with their stylised copies.
    with_copies = sets.stylised and for_training(sets.train + sets.stylised)
    accelerator.print(_plan(sets, methods, trainer.folder), file=sys.stderr)
    costs = []
    for seed in range(protocol.seeds):
        for method in methods:
            data = with_copies if with_copies and method == "StylisedIN" else plain
            model, cost = trainer.train(method, seed, data)
            costs.append({"method": method, "seed": seed, **cost})
            if found is None:
                continue
            for name, files in sets.scored.items():
                found.answers[method, seed, name] = train.predict(
                    model, dataset(files), batch_size=protocol.batch_size, workers=protocol.workers
                )
    accelerator.end_training()
    if found is None:
        return None
    tables = {**found.to_tables(), "training": pd.DataFrame(costs)}
    return Outcome(tables, list(range(protocol.seeds)), _settings(sets, protocol, accelerator))


@dataclass(frozen=True)
class _Trainer:
    protocol: Protocol
    accelerator: Accelerator
    folder: Path

    def train(
        self, method: str, seed: int, data: images.ImageDataset
    ) -> tuple[nn.Module, dict[str, float]]:
        p, classes = self.protocol, len(data.files.classes)
        checkpoint = self.folder / f"{slug(method)}-seed-{seed}.safetensors"
        model = train.resnet18(classes=classes, width=p.width, seed=seed)
        start = time.perf_counter(), time.process_time()
        try:
            history = train.fit(
                model,
                data,
                method=_method(method, p, classes, seed),
                epochs=p.epochs,
                batch_size=p.batch_size,
                learning_rate=p.learning_rate,
                weight_decay=p.weight_decay,
                schedule="cosine",
                balanced=True,
                seed=seed,
                workers=p.workers,
                checkpoint=checkpoint,
                accelerator=self.accelerator,
            )
        except train.CheckpointError as error:
            raise OptionError(f"{error} To start afresh, pass another --checkpoints.") from error
        if not self.accelerator.is_main_process:
            return model, {}
        cost = _recall_cost(checkpoint.with_suffix(".json"), history, start)
        trained = len(history.biased_losses) + len(history.losses) - history.restored
        done = f"{trained} epochs trained, {history.restored} restored"
        print(f"{method}, seed {seed}: {done}", file=sys.stderr, flush=True)
        return model, {"last loss": history.losses[-1], "collapsed": history.collapsed, **cost}


def _method(name: str, p: Protocol, classes: int, seed: int) -> train.Method:
    biased = partial(
        train.bagnet18, classes=classes, width=p.biased_width, seed=_BIASED_SEED_OFFSET + seed
    )
    builders: dict[str, Callable[[], train.Method]] = {
        "vanilla": train.Vanilla,
        "StylisedIN": train.Vanilla,
        "random texture": train.RandomTexture,
        "LearnedMixin": lambda: train.LearnedMixin(biased(), biased_epochs=p.biased_epochs),
        "RUBi": lambda: train.RUBi(biased()),
        "ReBias": lambda: train.ReBias(biased(), width="median"),
        "MS": lambda: train.MinimumSupervision(fraction=p.fraction),
        "random features": lambda: train.RandomFeatures(fraction=p.fraction),
    }
    return builders[name]()


def _recall_cost(
    path: Path, history: train.History, start: tuple[float, float]
) -> dict[str, float]:
    """Return the times of an unbroken training, which a rerun reads back; else they are unknown."""
    if history.restored == 0:
        seconds = time.perf_counter() - start[0], time.process_time() - start[1]
        with replacing(path) as draft:
            draft.write_text(json.dumps({"format_version": _COST_FORMAT, "seconds": seconds}))
    try:
        wall, processor = json.loads(path.read_text())["seconds"]
    except (OSError, ValueError, KeyError, TypeError):
        wall = processor = np.nan
    return {"seconds": round(wall, 1), "processor seconds": round(processor, 1)}


def _describe_images(sets: ImageSets, p: Protocol, accelerator: Accelerator) -> Predictions:
    for files in sets.scored.values():
        for position in range(len(files)):
            files.read(position)
    standard, conflicts = sets.scored[STANDARD], sets.scored.get(CUE_CONFLICT)
    try:
        textures = images.texture_labels(conflicts) if conflicts else np.empty(0)
        layers = images.texture_layers(p.textures).to(accelerator.device)
    except ValueError as error:
        raise OptionError(str(error)) from error
    features = images.texture_features(images.ImageDataset(standard, size=p.texture_size), layers)
    try:
        clusters = images.texture_clusters(features)
        cell_weights(standard.labels, clusters, p.smallest_cell)
    except ValueError as error:
        print(f"There will be no weighted accuracy. {error}", file=sys.stderr)
        clusters = np.empty(0)
    labels = {name: files.labels for name, files in sets.scored.items()}
    return Predictions(labels, {}, clusters, textures, p.smallest_cell)


def _spare_cores() -> int:
    """The cores that each process on this machine has beyond its own."""
    usable = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return max(0, (usable or 1) // int(os.environ.get("LOCAL_WORLD_SIZE", 1)) - 1)


def _plan(sets: ImageSets, methods: list[str], folder: Path) -> str:
    scored = ", ".join(f"{name} ({len(files):,})" for name, files in sets.scored.items())
    return (
        f"Training on {len(sets.train):,} images: {', '.join(methods)}\n"
        f"Scoring on: {scored}\nCheckpoints: {folder}"
    )


def _settings(sets: ImageSets, p: Protocol, accelerator: Accelerator) -> dict[str, object]:
    on_gpu = accelerator.device.type == "cuda"
    return {
        **asdict(p),
        "textures": without_path(p.textures),
        "classes": list(sets.train.classes),
        "training_images": np.bincount(sets.train.labels).tolist(),
        "stylised_images": len(sets.stylised or ()),
        "device": torch.cuda.get_device_name(accelerator.device) if on_gpu else "cpu",
        "processes": accelerator.num_processes,
        "mixed_precision": accelerator.mixed_precision,
    }
