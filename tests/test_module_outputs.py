"""Scores are found in whatever a module returns, and a final squash is seen and undone."""

from collections import namedtuple
from types import SimpleNamespace

import pytest
import torch
from torch import nn

from spurious_utils._torch import class_scores, final_squash

LOGITS = torch.tensor([[0.2, 0.9], [0.7, 0.1], [0.5, 0.4]])
OTHER = torch.ones(3, 5)
Named = namedtuple("Named", ["features", "logits"])


@pytest.mark.parametrize(
    "output",
    [
        {"features": OTHER, "logits": LOGITS},
        {"out": LOGITS, "loss": None},
        (LOGITS, OTHER),
        [LOGITS],
        Named(OTHER, LOGITS),
        SimpleNamespace(logits=LOGITS),
    ],
)
def test_scores_are_unpacked(output):
    assert class_scores(output) is LOGITS


@pytest.mark.parametrize("output", [{"a": LOGITS, "b": OTHER}, (), None, LOGITS.numpy()])
def test_an_unclear_output_is_refused(output):
    with pytest.raises(ValueError, match="under the name 'logits'"):
        class_scores(output)


@pytest.mark.parametrize(
    ("model", "expected"),
    [
        (nn.Sigmoid(), "sigmoid"),
        (torch.special.expit, "sigmoid"),
        (lambda x: x.sigmoid_(), "sigmoid"),
        (lambda x: {"logits": x[:, :1].sigmoid().squeeze(1).double()}, "sigmoid"),
        (nn.Softmax(1), "softmax"),
        (lambda x: (x.softmax(1), OTHER), "softmax"),
        (nn.Identity(), None),
        (nn.LogSoftmax(1), None),
        (lambda x: x.sigmoid().sub_(0.5), None),
        (lambda x: x * x.sigmoid(), None),
    ],
)
def test_only_a_final_squash_is_reported(model, expected):
    assert final_squash(model, LOGITS) == expected


def test_a_squash_is_undone_and_stays_finite():
    logit = torch.tensor([-3.0, 0.25, -200, 200], requires_grad=True)
    scores = class_scores(logit.sigmoid(), "sigmoid")
    assert torch.allclose(scores[:2, 1], logit[:2])
    assert scores.argmax(1).tolist() == [0, 1, 0, 1]
    assert torch.autograd.grad(scores.sum(), logit)[0].isfinite().all()
    assert torch.allclose(class_scores(LOGITS.softmax(1), "softmax"), LOGITS.log_softmax(1))
