"""Train the front page's two networks, and record their answers for each digit in each ink."""

import json

import numpy as np
import torch
from torch import nn

from spurious_utils import train
from spurious_utils.data import load_mnist, paint, shortcut_colours
from spurious_utils.train._randomness import seeded
from tools.pages.recolour import ANSWERS, VERSION

SEED, EPOCHS = 0, 8
# The share of training digits that have their own ink. At 0.1, ink says nothing.
RATES = {"shortcut": 0.99, "control": 0.1}


def coloured(grey: np.ndarray, digit: np.ndarray, rate: float, seed: int) -> np.ndarray:
    """Give each digit its own ink with the chance ``rate``."""
    return paint(grey, shortcut_colours(digit, rate=rate, n_colours=10, seed=seed))


def trained(X: np.ndarray, digit: np.ndarray) -> nn.Module:
    """Return chapter 1's network, with ten classes, trained on these images."""
    with seeded(SEED):
        model = nn.Sequential(
            nn.Conv2d(3, 16, kernel_size=5, stride=2),
            nn.ReLU(),
            nn.Conv2d(16, 32, kernel_size=3, stride=2),
            nn.ReLU(),
            nn.Flatten(),
            nn.Linear(32 * 5 * 5, 10),
        )
    train.fit(model, (X, digit), epochs=EPOCHS, batch_size=50, learning_rate=3e-3, seed=SEED)
    return model


@torch.no_grad()
def probabilities(model: nn.Module, X: np.ndarray) -> np.ndarray:
    """Return the probability of each class for each image."""
    return model(torch.tensor(X)).softmax(dim=1).double().numpy()


def record() -> dict[str, object]:
    """Return all that the front page shows. Its digits are the first held-out one of each class."""
    grey, digit, held_grey, held_digit = load_mnist()
    shown = [int(np.flatnonzero(held_digit == each)[0]) for each in range(10)]
    every_pair = paint(held_grey[shown].repeat(10, axis=0), np.tile(np.arange(10), 10))
    tests = {
        "own ink": coloured(held_grey, held_digit, 1, SEED + 1),
        "other ink": coloured(held_grey, held_digit, 0, SEED + 1),
    }
    networks = {}
    for name, rate in RATES.items():
        model = trained(coloured(grey, digit, rate, SEED), digit)
        networks[name] = {
            "rate": rate,
            "accuracy": {
                test: np.mean(probabilities(model, X).argmax(axis=1) == held_digit)
                for test, X in tests.items()
            },
            "answers": probabilities(model, every_pair).reshape(10, 10, 10).round(3).tolist(),
        }
    return {
        "version": VERSION,
        "command": "python -m tools.front_networks",
        "seed": SEED,
        "training rows": len(digit),
        "held-out rows": len(held_digit),
        "shown": shown,
        "networks": networks,
    }


if __name__ == "__main__":
    ANSWERS.write_text(json.dumps(record(), separators=(",", ":")) + "\n", encoding="utf-8")
