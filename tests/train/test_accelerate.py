"""Two CPU processes, which meet through a file and talk over the loopback interface only."""

import os
import signal
import sys
import warnings
from datetime import timedelta

import numpy as np
import pytest
import torch
from accelerate import Accelerator
from accelerate.state import AcceleratorState
from torch import nn

from spurious_utils import train
from tests.train.small_runs import METHODS, Noisy, assert_identical, fitted, in_processes, network
from tests.train.test_checkpoints import die, on_call, stop_after

pytestmark = [
    pytest.mark.filterwarnings("ignore::spurious_utils.train.CollapseWarning"),
    pytest.mark.skipif(sys.platform == "win32", reason="needs fork and SIGKILL"),
]


class SometimesUsed(train.Method):
    """Only one row in the data reaches its parameter, so at most one process has a gradient."""

    def __init__(self):
        super().__init__()
        self.extra = nn.Parameter(torch.ones(()))

    def loss(self, model, x, y, rng):
        rare = x[:, 1] > 1.5
        loss = train.Vanilla().loss(model, x, y, rng)
        return loss + self.extra * rare.sum() / len(x) if rare.any() else loss


# These losses are means over rows and draw nothing, so sharing out a batch must change nothing.
ROW_BY_ROW = {
    "Vanilla": METHODS["Vanilla"],
    "LearnedMixin": METHODS["LearnedMixin"],
    "RUBi": METHODS["RUBi"],
    "Regularised": METHODS["Regularised"],
    **{name: METHODS[name] for name in ("GroupBalanced", "GroupDRO", "JTT", "LastLayer")},
    "MS": lambda _: train.MinimumSupervision(fraction=0.25, fill=torch.zeros_like, share=1),
    "SometimesUsed": lambda _: SometimesUsed(),
}


def stateless(build, seed=0, **options):
    model, method = network(seed, stateful=False), build(network(1, stateful=False))
    return fitted("Vanilla", model=model, method=method, **options)


def refusal(**options):
    with pytest.raises(ValueError) as raised:
        fitted("Vanilla", **options)
    return str(raised.value)


class Draws(train.Method):
    def loss(self, model, x, y, rng):
        self.last = rng.random(), torch.rand(()).item()
        return train.Vanilla().loss(model, x, y, rng)


def join(rank, meeting):
    warnings.simplefilter("ignore", train.CollapseWarning)
    loopback = "lo0" if sys.platform == "darwin" else "lo"
    os.environ.update(RANK=str(rank), LOCAL_RANK=str(rank), WORLD_SIZE="2", LOCAL_WORLD_SIZE="2")
    os.environ.update(MASTER_ADDR="127.0.0.1", GLOO_SOCKET_IFNAME=loopback, OMP_NUM_THREADS="1")
    torch.set_num_threads(1)
    torch.distributed.init_process_group(
        "gloo", meeting.as_uri(), timedelta(seconds=120), world_size=2, rank=rank
    )
    accelerator = Accelerator(cpu=True)
    assert accelerator.num_processes == 2
    return {"accelerator": accelerator}


def killed_pair(rank, folder, name, victim, step):
    shared = join(rank, folder / f"meeting-{name}")
    if rank == victim:
        torch.optim.Adam.step = on_call(torch.optim.Adam.step, step, die)
    fitted(name, checkpoint=folder / f"disk-{rank}" / name, **shared)


def working_pair(rank, folder):
    shared, disk, found = join(rank, folder / "meeting"), folder / f"disk-{rank}", {}
    for name in METHODS:
        found["unbroken", name] = fitted(name, **shared)
    for name in KILLS:
        found["resumed", name] = fitted(name, checkpoint=disk / name, **shared)
    for name, build in ROW_BY_ROW.items():
        # The second process starts from other weights, and has to take the first one's.
        found["stateless", name] = stateless(build, seed=7 * rank, **shared)
    found["stateless", "ReBias"] = stateless(lambda g: train.ReBias(g, width=1.0), **shared)
    found["short last batch"] = fitted("ReBias", batch_size=14, **shared)
    fitted("Vanilla", method=(draws := Draws()), **shared)
    found["draws"] = draws.last
    found["changed"] = refusal(checkpoint=disk / "ReBias", **shared)
    found["unequal"] = refusal(seed=rank, **shared)
    found["tiny"] = refusal(batch_size=1, **shared)
    torch.save(found, folder / f"found-{rank}")
    shared["accelerator"].end_training()


# Which process dies, before which step, and how many epochs have been saved by then.
KILLS = {"LearnedMixin": (1, 5, 1), "ReBias": (0, 8, 2), "MS": (1, 4, 1), "GroupDRO": (0, 5, 1)}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("pair")


@pytest.fixture(scope="module")
def pair(folder):
    for name, (victim, step, _) in KILLS.items():
        codes = in_processes(killed_pair, *[(rank, folder, name, victim, step) for rank in (0, 1)])
        assert codes[victim] == -signal.SIGKILL and codes[1 - victim] not in (0, None)
    assert in_processes(working_pair, (0, folder), (1, folder)) == [0, 0]
    with torch.serialization.safe_globals([train.History]):
        return [torch.load(folder / f"found-{rank}", weights_only=True) for rank in (0, 1)]


def assert_close(one, other):
    assert one[0].losses == pytest.approx(other[0].losses, abs=1e-5)
    torch.testing.assert_close(one[1], other[1], rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("name", ROW_BY_ROW)
@pytest.mark.slow
def test_two_processes_take_the_steps_of_one(pair, name):
    assert_close(pair[0]["stateless", name], stateless(ROW_BY_ROW[name]))


@pytest.mark.slow
def test_rebias_takes_the_steps_of_one_process_that_halves_each_batch(pair):
    class Halved(train.ReBias):
        def loss(self, model, x, y, rng):
            halves = [(x[start::2], y[start::2]) for start in (0, 1)]
            return sum(train.ReBias.loss(self, model, *h, rng) * len(h[0]) / len(x) for h in halves)

    assert_close(pair[0]["stateless", "ReBias"], stateless(lambda g: Halved(g, width=1.0)))


@pytest.mark.parametrize("name", METHODS)
@pytest.mark.slow
def test_both_processes_learn_and_end_alike(pair, name):
    assert_identical(pair[0]["unbroken", name], pair[1]["unbroken", name])
    losses = pair[0]["unbroken", name][0].losses
    assert losses[-1] < losses[0]


@pytest.mark.parametrize("name", KILLS)
@pytest.mark.slow
def test_a_killed_pair_resumes_without_a_shared_disk(pair, folder, name):
    for found in pair:
        assert found["resumed", name][0].restored == KILLS[name][2]
        assert_identical(found["resumed", name], pair[0]["unbroken", name])
    assert not (folder / "disk-1").exists()


@pytest.mark.slow
def test_a_last_batch_too_short_to_share_joins_the_one_before(pair):
    assert_identical(pair[0]["short last batch"], pair[1]["short last batch"])


@pytest.mark.slow
def test_each_process_draws_its_own_random_numbers(pair):
    assert not set(pair[0]["draws"]) & set(pair[1]["draws"])


@pytest.mark.slow
def test_every_process_gets_the_error(pair):
    for found in pair:
        assert "method was 'ReBias'" in found["changed"]
        assert "differ in seed: [0, 1]" in found["unequal"]
        assert "2 processes cannot share batches of 1" in found["tiny"]


@pytest.mark.slow
def test_one_process_does_not_take_over_a_pairs_checkpoint(pair, folder):
    with pytest.raises(train.CheckpointError, match="processes was 2 and is now 1"):
        fitted("MS", checkpoint=folder / "disk-0" / "MS")


@pytest.fixture
def new_accelerator():
    # Accelerate keeps its first settings for the life of a process.
    AcceleratorState._reset_state(reset_partial_state=True)
    yield Accelerator
    AcceleratorState._reset_state(reset_partial_state=True)


def test_a_lone_accelerator_changes_nothing(new_accelerator):
    assert_identical(fitted("ReBias", accelerator=new_accelerator(cpu=True)), fitted("ReBias"))


@pytest.mark.slow
@pytest.mark.parametrize("name", METHODS)
def test_mixed_precision_trains_every_weight(new_accelerator, name):
    model, types = network(stateful=False), set()
    model[0].register_forward_hook(lambda _, x, output: types.add(output.dtype))
    accelerator = new_accelerator(cpu=True, mixed_precision="bf16")
    history, _ = fitted(name, model=model, accelerator=accelerator, weight_decay=0)
    assert torch.bfloat16 in types
    exact, _ = fitted(name, model=network(stateful=False), weight_decay=0)
    assert history.losses == pytest.approx(exact.losses, rel=0.03)
    for weight, start in zip(model.parameters(), network(stateful=False).parameters(), strict=True):
        assert weight.dtype == torch.float32 and not torch.equal(weight, start)


def test_loss_scaling_skips_overflows_and_resumes(new_accelerator, tmp_path, monkeypatch):
    # A GPU's fp16 scaler, imitated: this one overflows until it has been halved several times.
    accelerator = new_accelerator(cpu=True)
    accelerator.scaler = torch.amp.GradScaler("cpu", init_scale=2.0**127, growth_interval=2)
    large = Noisy()
    large.X *= 1000

    def options():
        return {"accelerator": accelerator, "data": large, "model": network(stateful=False)}

    scaled = fitted("Vanilla", epochs=6, **options())
    assert (
        scaled[0].losses
        != fitted("Vanilla", epochs=6, **options() | {"accelerator": None})[0].losses
    )
    assert not torch.equal(scaled[1]["0.0.weight"], network()[0].weight)
    stop_after(2, "Vanilla", tmp_path / "run", monkeypatch, epochs=6, **options())
    assert_identical(fitted("Vanilla", checkpoint=tmp_path / "run", epochs=6, **options()), scaled)


def test_a_wrong_accelerator_is_named(new_accelerator):
    assert "not both" in refusal(accelerator=new_accelerator(cpu=True), device="cpu")
    assert "accumulation" in refusal(
        accelerator=new_accelerator(cpu=True, gradient_accumulation_steps=2)
    )
    with pytest.raises(TypeError, match="must be an accelerate.Accelerator"):
        fitted("Vanilla", accelerator="cuda")


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
@pytest.mark.parametrize("name", METHODS)
def test_half_precision_on_a_gpu_resumes(new_accelerator, name, tmp_path, monkeypatch):
    shared = {"accelerator": new_accelerator(mixed_precision="fp16")}
    stop_after(1, name, tmp_path / "run", monkeypatch, **shared)
    resumed = fitted(name, checkpoint=tmp_path / "run", **shared)
    assert_identical(resumed, fitted(name, **shared))
    assert resumed[1]["0.0.weight"].is_cuda and np.isfinite(resumed[0].losses).all()
