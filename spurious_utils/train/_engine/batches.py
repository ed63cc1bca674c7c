"""Which rows go into which step of training."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor


class Draw(NamedTuple):
    """Who asks for batches, and when."""

    seed: int = 0
    epoch: int = 0
    rank: int = 0
    processes: int = 1

    def share(self, part: Tensor) -> Tensor:
        return part if self.processes == 1 else part[self.rank :: self.processes]


WHOLE = Draw()


def epoch_order(rows: int, rng: np.random.Generator, balance: Tensor | None) -> Tensor:
    """Return as many row numbers as there are rows: each once, or each kind equally often.

    ``balance`` holds the classes or groups. A row of a small one comes round again only when every
    other row of it has had its turn.
    """
    if balance is None:
        return torch.from_numpy(rng.permutation(rows))
    labels = balance.cpu().numpy()
    classes = rng.permutation(np.unique(labels))
    picked = [
        np.resize(
            rng.permutation(np.flatnonzero(labels == label)), len(range(i, rows, len(classes)))
        )
        for i, label in enumerate(classes)
    ]
    return torch.from_numpy(rng.permutation(np.concatenate(picked)))


def split(order: Tensor, size: int, processes: int) -> list[Tensor]:
    """Cut an epoch into batches. A last batch that is too small joins the one before."""
    batches = list(order.split(size))
    # Batch norm cannot train on one row, so each process needs two.
    if len(batches) > 1 and len(batches[-1]) < min(size, 2 * processes):
        batches[-2:] = [torch.cat(batches[-2:])]
    return batches


def repeats(order: Tensor) -> Tensor:
    """Return, for each place in the order, how often its row has come up before."""
    rows, places = order.sort(stable=True)
    before = torch.arange(len(order)) - torch.searchsorted(rows, rows)
    return torch.empty_like(order).scatter_(0, places, before)
