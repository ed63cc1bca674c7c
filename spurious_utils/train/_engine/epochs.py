"""The one training loop. ``fit`` checks its arguments and then runs this."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from spurious_utils._progress import progress_bar
from spurious_utils.train._engine import identity
from spurious_utils.train._engine.batches import Draw, epoch_order, split
from spurious_utils.train._engine.checkpoint import Checkpoint
from spurious_utils.train._engine.hardware import Hardware
from spurious_utils.train._engine.method import Method, Stage
from spurious_utils.train._engine.rows import TrainingRows

_NO_START = (
    "The loss is {} before any step, so learning_rate is not the cause. Check the starting "
    "weights and the scale of X, and any logarithm or division in the model or the method."
)


class Settings(NamedTuple):
    """The arguments of ``fit`` that decide its result."""

    epochs: int
    batch_size: int
    learning_rate: float
    weight_decay: float
    schedule: str
    balanced: bool
    seed: int

    def rate(self, elapsed: float) -> float:
        """Return the learning rate when this fraction of the steps has been taken."""
        if self.schedule == "constant":
            return self.learning_rate
        return self.learning_rate * (1 + math.cos(math.pi * elapsed)) / 2


@dataclass
class Run:
    """A run in progress. ``losses`` has an entry for each finished epoch of every stage."""

    data: TrainingRows
    balance: Tensor | None
    settings: Settings
    hardware: Hardware
    progress: bool
    frozen: list[nn.Module]
    checkpoint: Checkpoint | None = None
    losses: list[float] = field(default_factory=list)
    most_epochs: float = math.inf

    def train(self, stages: Iterable[Stage]) -> None:
        """Train for those epochs of the stages that are not yet done."""
        if self.checkpoint and self.checkpoint.finished:
            return
        start, unsaved = 0, False
        for stage in stages:
            if self.checkpoint and unsaved:
                self.checkpoint.save(self.losses)
            done = len(self.losses) - start
            # A stage's last epoch is saved once it is known whether another stage follows.
            if unsaved := done < stage.epochs:
                self._train_stage(stage, done)
            start += stage.epochs
        if self.checkpoint:
            self.checkpoint.save(self.losses, finished=True)

    def trial(self, model: nn.Module, method: Method) -> list[float] | None:
        """Return what the method does to a fixed batch, or None if that is not repeatable."""
        first = self._plan(0)[0][:1]
        draw = Draw(self.settings.seed, 0, self.hardware.rank, self.hardware.processes)
        (batch,) = self.data.batches(first, self.hardware.device, draw)
        with identity.undone(nn.ModuleList([model, method])):
            self._training_mode(model, method)
            one, other = (identity.trial(model, method, batch) for _ in range(2))
        return one if identity.trials_agree(one, other) else None

    def replay(self, model: nn.Module, method: Method, most: int) -> list[float]:
        """Return the losses up to the model's first epoch, and undo the training."""
        stages = list(method.training_stages(model, self.data, self.settings.epochs))
        earlier = sum(stage.epochs for stage in stages[:-1])
        again = replace(self, checkpoint=None, losses=[], most_epochs=min(most, earlier + 1))
        with identity.undone(nn.ModuleList([model, method])):
            again.train(stages)
        return again.losses

    def _training_mode(self, model: nn.Module, method: Method) -> nn.Module:
        # One container, so that a parameter which the method shares with the model counts once.
        trained = nn.ModuleList([model, method]).train()
        for part in self.frozen:
            part.eval()
        return trained

    def _train_stage(self, stage: Stage, done: int) -> None:
        model, method, epochs = stage
        settings, hardware, rows = self.settings, self.hardware, len(self.data)
        trained = self._training_mode(model, method)
        optimiser = torch.optim.Adam(
            trained.parameters(), settings.learning_rate, weight_decay=settings.weight_decay
        )
        scaler = hardware.new_scaler()
        if self.checkpoint and done:
            self.checkpoint.restore(optimiser, scaler)
        shown = self.progress and hardware.rank == 0
        with progress_bar((epochs - done) * rows, type(method).__name__, show=shown) as bar:
            for epoch in range(done, epochs):
                if len(self.losses) >= self.most_epochs:
                    return
                parts, rng = self._plan(epoch)
                draw = Draw(settings.seed, epoch, hardware.rank, hardware.processes)
                # Through the class, since a method may hold a number named start_epoch.
                type(method).start_epoch(method)
                total = 0.0
                for step, batch in enumerate(self.data.batches(parts, hardware.device, draw)):
                    size = len(parts[step])
                    optimiser.zero_grad()
                    with hardware.autocast():
                        loss = method.batch_loss(model, batch, rng)
                    scaler.scale(loss).backward()
                    value = hardware.combine(trained, loss, len(batch.x) / size)
                    if not math.isfinite(value):
                        trained.zero_grad()
                        if epoch == step == 0:
                            raise FloatingPointError(_NO_START.format(value))
                        raise _diverged(f"The loss became {value} in epoch {epoch + 1}")
                    elapsed = (epoch + step / len(parts)) / epochs
                    optimiser.param_groups[0]["lr"] = settings.rate(elapsed)
                    scaler.step(optimiser)
                    scaler.update()
                    total += value * size
                    bar.update(size)
                self.losses.append(total / rows)
                bar.set_postfix(loss=self.losses[-1], refresh=False)
                if epoch + 1 == epochs or self.checkpoint:
                    trained.zero_grad()
                    if not all(weight.isfinite().all() for weight in trained.parameters()):
                        raise _diverged("A weight became NaN or infinite")
                if self.checkpoint and epoch + 1 < epochs:
                    self.checkpoint.save(self.losses, optimiser, scaler)

    def _plan(self, epoch: int) -> tuple[list[Tensor], np.random.Generator]:
        """Return an epoch's batches, and the generator for the method's draws in this process."""
        # The method's draws come after the order's, and cannot change the next epoch's.
        rng = np.random.default_rng([self.settings.seed, epoch])
        order = epoch_order(len(self.data), rng, self.balance)
        if self.hardware.processes > 1:
            rng = rng.spawn(self.hardware.processes)[self.hardware.rank]
        return split(order, self.settings.batch_size, self.hardware.processes), rng


def frozen_parts(trained: nn.Module) -> list[nn.Module]:
    """Return the parts that stay in evaluation mode: those in it whose weights are all frozen."""
    return [
        part
        for part in trained.modules()
        if not part.training and {weight.requires_grad for weight in part.parameters()} == {False}
    ]


def _diverged(what: str) -> FloatingPointError:
    return FloatingPointError(f"{what}. Lower learning_rate, or put the features on a small scale.")
