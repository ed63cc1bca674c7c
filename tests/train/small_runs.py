"""Tiny runs with every kind of state, for tests that compare one way of training with another."""

import multiprocessing
import random

import numpy as np
import torch
from torch import nn
from torch.utils.data import Dataset

from spurious_utils import train
from spurious_utils.shortcuts import Box

BOX = Box([3], -2, 2)
SETTINGS = {
    "epochs": 3,
    "batch_size": 16,
    "learning_rate": 0.02,
    "weight_decay": 0.01,
    "schedule": "cosine",
    "balanced": True,
    "progress": False,
}


def arrays():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((45, 4)).astype(np.float32)
    return X, np.digitize(X[:, 0], [0.0, 0.8])


class Noisy(Dataset):
    """Augments with all three global generators."""

    def __init__(self, noise=0.05):
        (self.X, self.targets), self.noise = arrays(), noise

    def __len__(self):
        return len(self.X)

    def __getitem__(self, index):
        jitter = torch.randn(4) + random.random() + np.random.rand()  # noqa: NPY002
        return torch.from_numpy(self.X[index]) + self.noise * jitter, self.targets[index]


def network(seed=0, *, stateful=True):
    first, relu, last = train.mlp(4, hidden=(8,), classes=3, seed=seed)
    middle = [nn.BatchNorm1d(8), relu, nn.Dropout(0.2)] if stateful else [relu]
    return nn.Sequential(first, *middle, last)


METHODS = {
    "Vanilla": lambda biased: train.Vanilla(),
    "LearnedMixin": lambda biased: train.LearnedMixin(biased, biased_epochs=2),
    "RUBi": train.RUBi,
    "ReBias": train.ReBias,
    "MS": lambda biased: train.MinimumSupervision(fraction=0.25),
    "RandomFeatures": lambda biased: train.RandomFeatures(fraction=0.25),
    "AdversarialTraining": lambda biased: train.AdversarialTraining(BOX, steps=1),
    "Augmentation": lambda biased: train.Augmentation(BOX),
    "Regularised": lambda biased: train.Regularised(BOX),
    "GroupBalanced": lambda biased: train.GroupBalanced(),
    "GroupDRO": lambda biased: train.GroupDRO(step_size=0.1),
    "JTT": lambda biased: train.JTT(upweight=2, first_epochs=2),
    "LastLayer": lambda biased: train.LastLayer(held_out=0.75, heads=2),
}


def fitted(name, **changes):
    """Train from scratch. Return the history, and the state of both the model and the method."""
    model, method = network(), METHODS[name](network(1))
    arguments = {"model": model, "data": Noisy(), "method": method, **SETTINGS, **changes}
    arguments.setdefault("groups", arrays()[1])
    history = train.fit(**arguments)
    return history, nn.ModuleList([arguments["model"], arguments["method"]]).state_dict()


def assert_identical(one, other):
    assert one[0] == other[0]
    torch.testing.assert_close(one[1], other[1], rtol=0, atol=0)


def in_processes(job, *argument_lists):
    """Run job once for each list of arguments, all at the same time. Return the exit codes."""
    # The server imports torch once, so that a process costs a fork and not several seconds.
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload([__name__, "accelerate", "pytest", "torch._dynamo"])
    processes = [context.Process(target=job, args=arguments) for arguments in argument_lists]
    try:
        for process in processes:
            process.start()
        for process in processes:
            process.join(300)
        return [process.exitcode for process in processes]
    finally:
        for process in processes:
            if process.is_alive():
                process.kill()
