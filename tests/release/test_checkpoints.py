"""Checkpoints that release 0.1.0 wrote still open, and resume to the weights that it reached."""

import json
import shutil

import pytest
import torch
from safetensors import safe_open
from safetensors.torch import load_file

from spurious_utils import train
from spurious_utils.shortcuts import Box
from tests.release import checkpoint_runs
from tests.release.checkpoint_runs import FOLDER, LIBRARY_ONLY, RUNS, fitted, network

each_run = pytest.mark.parametrize("name", RUNS)


def copy_of(name, state, folder):
    return folder / shutil.copy(FOLDER / f"{name}.{state}.safetensors", folder)


def mixin(**settings):
    return checkpoint_runs.with_head(train.LearnedMixin(network(1), biased_epochs=1, **settings), 1)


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
        ("learned-mixin", lambda: {"method": mixin(entropy_weight=1)}),
        ("own-method", lambda: {"method": checkpoint_runs.Smoothed(0.3)}),
    ],
)
def test_another_run_is_still_refused(name, changes, state, tmp_path):
    with pytest.raises(train.CheckpointError, match="another run"):
        fitted(name, copy_of(name, state, tmp_path), **changes())


@pytest.mark.parametrize("name", LIBRARY_ONLY)
def test_the_released_hash_still_matches_so_that_no_epoch_is_replayed(name, tmp_path, monkeypatch):
    monkeypatch.setattr(torch.optim.Adam, "step", None)
    assert fitted(name, copy_of(name, "finished", tmp_path))[0].restored >= 4


def test_a_changed_global_list_is_refused_and_the_model_is_left_as_it_was(tmp_path, monkeypatch):
    monkeypatch.setattr(checkpoint_runs, "NEGATED", [0, 1])
    model = network()
    with pytest.raises(train.CheckpointError, match="first epoch's loss was"):
        fitted("own-transform", copy_of("own-transform", "finished", tmp_path), model=model)
    torch.testing.assert_close(model.state_dict(), network().state_dict(), rtol=0, atol=0)


def test_an_edit_that_changes_nothing_is_not_refused(tmp_path, monkeypatch):
    def negate(rows):
        """As another version of Python would, this changes the bytecode."""
        return rows * torch.tensor([1, 1, -1, -1])

    monkeypatch.setattr(checkpoint_runs, "negate", negate)
    history, _ = fitted("own-transform", copy_of("own-transform", "half-way", tmp_path))
    assert history.restored == 2
