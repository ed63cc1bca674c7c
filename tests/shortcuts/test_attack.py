"""The gradient attack on torch modules, whose batches are pooled."""

import numpy as np
import pytest
import torch
from torch import nn

from spurious_utils._torch import generators_restored, seed_generators
from spurious_utils.shortcuts import NormBall, audit
from spurious_utils.shortcuts._search import attacks

ROWS = 90


@pytest.fixture
def attacked():
    """Attack a network that no verifier covers. Return the report and the gradient calls' sizes."""
    with generators_restored():
        seed_generators(0)
        model = nn.Sequential(nn.Linear(20, 30), nn.Tanh(), nn.Linear(30, 3)).double()
        X = torch.randn(ROWS, 20, dtype=torch.float64)
    y = model(X).argmax(1)

    def attack(batch_size):
        sizes = []

        def record(_, inputs):
            if inputs[0].requires_grad:
                sizes.append(len(inputs[0]))

        with model.register_forward_pre_hook(record):
            report = audit(model, X, y, spurious=NormBall(0.1), draws=0, batch_size=batch_size)
        return report, sizes

    return attack


@pytest.mark.parametrize("batch_size", [1, 7, ROWS - 1])
def test_batch_size_limits_each_call_and_changes_no_verdict(attacked, batch_size):
    whole, _ = attacked(ROWS)
    report, sizes = attacked(batch_size)
    lower = whole.stages["c_lower"]
    assert lower["fixed changes"] < lower["attack"] < 1
    assert np.array_equal(report.verdict, whole.verdict)
    assert max(sizes) <= batch_size


def test_pooling_does_the_same_work_in_fewer_calls(attacked, monkeypatch):
    pooled, pooled_sizes = attacked(7)
    monkeypatch.setattr(attacks, "_NUMBERS_IN_POOL", 1)
    apart, apart_sizes = attacked(7)
    assert np.array_equal(pooled.verdict, apart.verdict)
    assert sum(pooled_sizes) == sum(apart_sizes)
    assert len(pooled_sizes) < len(apart_sizes)
