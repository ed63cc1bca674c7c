"""Checkpoints that release 0.1.0 wrote still open, and resume to the weights that it reached."""

import json
import shutil
import sys

import pytest
import torch
from safetensors import safe_open
from safetensors.torch import load_file

from spurious_utils import train
from spurious_utils.shortcuts import Box
from tests.release.checkpoint_runs import FOLDER, RUNS, WITH_OWN_CODE, fitted, network

same_bytecode = pytest.mark.skipif(
    sys.version_info[:2] != (3, 11), reason="the files hash the bytecode of Python 3.11"
)
each_run = pytest.mark.parametrize(
    "name", [pytest.param(n, marks=[same_bytecode] * (n in WITH_OWN_CODE)) for n in RUNS]
)


def copy_of(name, state, folder):
    return folder / shutil.copy(FOLDER / f"{name}.{state}.safetensors", folder)


def released_result(name):
    path = FOLDER / f"{name}.finished.safetensors"
    with safe_open(path, "pt") as file:
        record = json.loads(file.metadata()["spurious_utils.checkpoint"])
    assert record["version"] == 1
    weights = {key: value for key, value in load_file(path).items() if key.startswith("weights.")}
    return record["losses"], weights


@each_run
def test_a_finished_run_opens_whole_and_its_file_is_untouched(name, tmp_path):
    path = copy_of(name, "finished", tmp_path)
    before = path.read_bytes()
    history, weights = fitted(name, path)
    losses, expected = released_result(name)
    assert [*history.biased_losses, *history.losses] == losses
    assert (history.restored, len(history.losses)) == (len(losses), 4)
    torch.testing.assert_close(weights, expected, rtol=0, atol=0)
    assert path.read_bytes() == before


@each_run
def test_a_half_way_run_resumes_to_the_released_weights_and_opens_again(name, tmp_path):
    path = copy_of(name, "half-way", tmp_path)
    losses, expected = released_result(name)
    for restored in (2, len(losses)):
        history, weights = fitted(name, path)
        assert history.restored == restored
        # Processors round differently.
        assert [*history.biased_losses, *history.losses] == pytest.approx(losses, abs=1e-4)
        torch.testing.assert_close(weights, expected, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("state", ["half-way", "finished"])
@pytest.mark.parametrize(
    ("name", "changes"),
    [
        ("vanilla", lambda: {"seed": 1}),
        ("vanilla", lambda: {"model": network(5)}),
        ("minimum-supervision", lambda: {"method": train.MinimumSupervision(fraction=0.5)}),
        ("adversarial-box", lambda: {"method": train.AdversarialTraining(Box(3, -2, 2), steps=2)}),
    ],
)
def test_another_run_is_still_refused(name, changes, state, tmp_path):
    with pytest.raises(train.CheckpointError, match="another run"):
        fitted(name, copy_of(name, state, tmp_path), **changes())
