"""The one training loop. ``fit`` checks its arguments and then runs this."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm

from spurious_utils._progress import progress_bar
from spurious_utils.train._engine import identity
from spurious_utils.train._engine.batches import Draw, epoch_order, split
from spurious_utils.train._engine.checkpoint import Checkpoint
from spurious_utils.train._engine.hardware import Hardware
from spurious_utils.train._engine.method import Method, Stage, Training
from spurious_utils.train._engine.rows import Batch, TrainingRows
from spurious_utils.train._engine.settings import Settings

_NO_START = (
    "The loss is {} before any step, so learning_rate is not the cause. Check the starting "
    "weights and the scale of X, and any logarithm or division in the model or the method."
)


@dataclass
class Run:
    """A run in progress. ``losses`` has an entry for each finished epoch of every stage."""

    data: TrainingRows
    settings: Settings
    hardware: Hardware
    progress: bool
    frozen: list[nn.Module] = field(default_factory=list)
    checkpoint: Checkpoint | None = None
    losses: list[float] = field(default_factory=list)
    most_epochs: float = math.inf

    def stages(self, model: nn.Module, method: Method) -> tuple[Stage, Iterator[Stage]]:
        """Return the first stage, whose buffers a checkpoint must know, and the later ones."""
        settings = self.settings
        rng = np.random.default_rng(np.random.SeedSequence(settings.seed, spawn_key=(0, 0)))
        plan = Training(self.data, settings.epochs, settings.batch_size, self.hardware.device, rng)
        stages = iter(method.training_stages(model, plan))
        return next(stages), stages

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

    def trial(self, model: nn.Module, method: Method, first: Stage) -> list[float]:
        """Return what the method does to a fixed batch, as the main process saw it."""
        # A method may leave every loss to the methods of its stages.
        if type(method).loss is Method.loss and type(method).batch_loss is Method.batch_loss:
            model, method = first.model, first.method
        parts, _ = self._plan(Stage(model, method, 1), 0)
        (batch,) = self._batches(parts[:1], 0)
        with identity.undone(nn.ModuleList([model, method])):
            self._training_mode(model, method)
            return self.hardware.gather(identity.trial(model, method, batch))[0]

    def replay(self, model: nn.Module, method: Method, most: int) -> list[float]:
        """Return the losses up to the model's first epoch, and undo the training."""
        first, later = self.stages(model, method)
        stages = [first, *later]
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
        model, method, epochs = stage[:3]
        settings, hardware = self.settings, self.hardware
        rows = len(self.data if stage.rows is None else stage.rows)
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
                parts, rng = self._plan(stage, epoch)
                # Through the class, since a method may hold a number named start_epoch.
                type(method).start_epoch(method)
                total = 0.0
                for step, batch in enumerate(self._batches(parts, epoch)):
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

    def _batches(self, parts: list[Tensor], epoch: int) -> Iterator[Batch]:
        hardware = self.hardware
        draw = Draw(self.settings.seed, epoch, hardware.rank, hardware.processes)
        for batch in self.data.batches(parts, hardware.device, draw):
            yield batch._replace(total=hardware.total)

    def _plan(self, stage: Stage, epoch: int) -> tuple[list[Tensor], np.random.Generator]:
        """Return an epoch's batches, and the generator for the method's draws in this process."""
        # The method's draws come after the order's, and cannot change the next epoch's.
        rng = np.random.default_rng([self.settings.seed, epoch])
        rows = torch.arange(len(self.data)) if stage.rows is None else stage.rows
        balance = stage.balance
        if self.settings.balanced:
            labels = self.data.labels()
            balance = labels if balance is None else balance * (labels.max() + 1) + labels
        order = rows[epoch_order(len(rows), rng, None if balance is None else balance[rows])]
        if self.hardware.processes > 1:
            rng = rng.spawn(self.hardware.processes)[self.hardware.rank]
        return split(order, self.settings.batch_size, self.hardware.processes), rng


def frozen_parts(module: nn.Module) -> list[nn.Module]:
    """Return the parts that stay in evaluation mode, since the caller meant to freeze them.

    Being in that mode is no proof of it: so is any model that was loaded or trained before.
    """
    parts = [part for part in module.modules() if not part.training]
    if all(isinstance(part, _BatchNorm) for part in parts):
        return parts
    return [part for part in parts if {w.requires_grad for w in part.parameters()} == {False}]


def _diverged(what: str) -> FloatingPointError:
    return FloatingPointError(f"{what}. Lower learning_rate, or put the features on a small scale.")
