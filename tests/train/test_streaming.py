import math
import random
import weakref
from collections import Counter

import numpy as np
import pytest
import torch
from torch import nn
from torch.utils.data import ChainDataset, Dataset, TensorDataset

from spurious_utils.train import Method, Vanilla, fit, predict
from tests.train.small_runs import METHODS, Noisy, arrays, assert_identical, fitted, network

pytestmark = pytest.mark.filterwarnings("ignore::spurious_utils.train.CollapseWarning")


class Samples(Dataset):
    def __init__(self, sample, targets):
        self.sample, self.targets = sample, targets

    def __len__(self):
        return len(self.targets)

    def __getitem__(self, index):
        return self.sample(index), self.targets[index]


class Recorder(Method):
    def __init__(self):
        super().__init__()
        self.rows = []

    def loss(self, model, x, y, rng):
        self.rows += zip(x.tolist(), y.tolist(), strict=True)
        return Vanilla().loss(model, x, y, rng)


def rows_seen(targets, **options):
    """Each row is its own index and three random numbers."""

    def sample(index):
        draws = [torch.rand(()).item(), random.random(), np.random.rand()]  # noqa: NPY002
        return torch.tensor([index, *draws])

    recorder = Recorder()
    fit(network(), Samples(sample, targets), method=recorder, **{"epochs": 1} | options)
    return recorder.rows


@pytest.mark.parametrize("name", METHODS)
def test_a_dataset_trains_exactly_like_the_same_arrays(name):
    assert_identical(fitted(name, data=Noisy(noise=0)), fitted(name, data=arrays()))


@pytest.mark.filterwarnings("ignore:This DataLoader will create", "ignore:.*use of fork")
def test_workers_do_not_change_the_result():
    assert_identical(fitted("MS", workers=2, epochs=2), fitted("MS", epochs=2))


def test_augmentation_depends_on_seed_epoch_and_index_alone():
    targets = [0, 1] * 6
    rows = rows_seen(targets, epochs=2, batch_size=5)
    regrouped = rows_seen(targets, epochs=2, batch_size=12, balanced=True)
    assert rows != regrouped
    assert sorted(rows[:12]) == sorted(regrouped[:12])
    assert sorted(rows[12:]) == sorted(regrouped[12:])
    draws = [draw for x, _ in rows + rows_seen(targets, seed=1) for draw in x[1:]]
    assert len(set(draws)) == len(draws) == 3 * 36


def test_the_callers_generators_are_left_alone():
    def states():
        return torch.get_rng_state().tolist(), random.getstate(), np.random.get_state()[1].tolist()  # noqa: NPY002

    before = states()
    fitted("Vanilla")
    predict(network(), Noisy())
    assert states() == before


def test_a_balanced_epoch_has_equal_classes_and_repeats_rows_evenly():
    targets = [0] * 25 + [2] * 4 + [1] * 2
    rows = rows_seen(targets, balanced=True)
    assert sorted(Counter(y for _, y in rows).values()) == [10, 10, 11]
    turns = Counter(int(x[0]) for x, _ in rows)
    assert all(turns[index] <= 1 for index in range(25))
    assert {turns[index] for index in range(25, 29)} == {2, 3}
    assert len({tuple(x) for x, _ in rows}) == 31, "each repeat is augmented afresh"
    assert {int(x[0]) for x, _ in rows_seen(targets, balanced=True, epochs=20)} == set(range(31))


def test_only_one_batch_of_samples_is_held_at_a_time():
    alive, most = weakref.WeakValueDictionary(), []

    def sample(index):
        x = alive[len(most)] = np.zeros(4, np.float32)
        most.append(len(alive))
        return torch.from_numpy(x)

    fit(network(), Samples(sample, [0, 1] * 100), epochs=2, batch_size=10)
    assert len(most) > 400 and max(most) == 10


def test_the_cosine_schedule_is_torchs():
    X, y = map(torch.tensor, arrays())
    model, bare, recorder = network(stateful=False), network(stateful=False), Recorder()
    fit(model, (X, y), method=recorder, epochs=2, batch_size=15, schedule="cosine")
    optimiser = torch.optim.Adam(bare.parameters())
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, 6)
    for start in range(0, 90, 15):
        x, labels = map(torch.tensor, zip(*recorder.rows[start : start + 15], strict=True))
        optimiser.zero_grad()
        nn.functional.cross_entropy(bare(x), labels).backward()
        optimiser.step()
        schedule.step()
    torch.testing.assert_close(model.state_dict(), bare.state_dict(), rtol=0, atol=1e-7)


def test_predict_reads_a_dataset_in_order():
    X, y = arrays()
    found = predict(nn.Identity(), TensorDataset(torch.tensor(X), torch.tensor(y)), batch_size=7)
    assert np.array_equal(found, X.argmax(1))


@pytest.mark.filterwarnings("ignore:This DataLoader will create", "ignore:.*use of fork")
@pytest.mark.parametrize("workers", [0, 1])
def test_a_datasets_own_error_arrives_unchanged(workers, tmp_path):
    with pytest.raises(FileNotFoundError, match=r"data\[30\]") as raised:
        fit(network(), Unreadable(tmp_path / "30.npy"), batch_size=8, workers=workers)
    assert raised.value.filename == str(tmp_path / "30.npy")


class Unreadable(Noisy):
    def __init__(self, path):
        super().__init__()
        self.path = path

    def __getitem__(self, index):
        return np.load(self.path) if index == 30 else super().__getitem__(index)


def with_sample_9(x=None, y=0):
    targets = [y if index == 9 else index % 2 for index in range(12)]
    return Samples(lambda index: x if index == 9 and x is not None else torch.ones(4), targets)


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"data": ChainDataset([])}, TypeError, "map-style"),
        ({"data": Samples(None, [])}, ValueError, "is empty"),
        ({"data": TensorDataset(torch.ones(9, 4))}, TypeError, r"pair of a tensor and a label"),
        ({"data": with_sample_9("a.png")}, TypeError, r"data\[9\] .* not \(str, int\)"),
        ({"data": with_sample_9(torch.ones(5))}, ValueError, r"data\[9\] has (shape )?\(5,\)"),
        ({"data": with_sample_9(torch.full((4,), math.nan))}, ValueError, "in row 9"),
        ({"data": with_sample_9(y=3)}, ValueError, "holds class 3"),
        ({"data": with_sample_9(y=-1)}, ValueError, "class numbers"),
        ({"data": with_sample_9(y="cat")}, ValueError, "text and numbers|numbers only"),
        ({"data": Samples(lambda _: np.zeros((2, 2), np.uint8), [0, 1])}, ValueError, "X / 255"),
        (
            {"data": TensorDataset(torch.ones(9, 4), torch.ones(9)), "balanced": True},
            ValueError,
            "'targets' attribute",
        ),
        ({"schedule": "step"}, ValueError, "schedule must be"),
        ({"workers": -1}, ValueError, "workers must be"),
        ({"weight_decay": -1}, ValueError, "weight_decay must be"),
    ],
)
def test_bad_input_is_named(change, error, message):
    with pytest.raises(error, match=message):
        fit(**{"model": network(), "data": Noisy(), "batch_size": 4} | change)
