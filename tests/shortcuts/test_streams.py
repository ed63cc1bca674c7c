"""A Dataset or a DataLoader gets the audit of the same rows in memory, in flat memory."""

import tracemalloc

import numpy as np
import pytest
import torch
from torch import nn
from torch.utils import data

from spurious_utils import _progress
from spurious_utils.shortcuts import Append, Box, Transforms, Values, audit

RNG = np.random.default_rng(0)
X = torch.tensor(RNG.normal(size=(150, 3)), dtype=torch.float32)
Y = (X[:, 0] > 0).long()
MODEL = nn.utils.skip_init(nn.Linear, 3, 1, bias=False)
MODEL.load_state_dict({"weight": torch.tensor([[1.0, 0.5, 0.2]])})
BOX, PAIRS = Box(1, -1, 1), data.TensorDataset(X, Y)


class Made(data.Dataset):
    def __init__(self, make, rows=150):
        self.make, self.rows = make, rows

    def __len__(self):
        return self.rows

    def __getitem__(self, i):
        return self.make(i)


class OneBuffer(data.IterableDataset):
    def __iter__(self):
        buffer = torch.zeros(3)
        return ((buffer.copy_(x), int(y)) for x, y in PAIRS)


WITH_METADATA = Made(lambda i: (X[i].numpy(), int(Y[i]), {"site": "Ayr"}, f"{i}.png"))
DICTS = Made(lambda i: {"id": i, "pixel_values": X[i], "labels": Y[i]})
STREAMS = {
    "pairs": PAIRS,
    "metadata": WITH_METADATA,
    "dicts": DICTS,
    "iterable": OneBuffer(),
    "loader": data.DataLoader(PAIRS, 7),
    "shuffled loader": data.DataLoader(PAIRS, 64, shuffle=True, drop_last=True),
    "loader with metadata": data.DataLoader(WITH_METADATA, 16),
    "loader of dicts": data.DataLoader(DICTS, 16),
    "labels in a column": data.DataLoader(data.TensorDataset(X, Y[:, None].float()), 16),
}


@pytest.mark.parametrize("kind", STREAMS)
def test_each_kind_of_stream_gets_the_verdicts_of_the_closed_form(kind):
    rest = (X[:, 0] + 0.2 * X[:, 2]) * (2 * Y - 1)
    wrong = (MODEL(X)[:, 0] > 0) != Y
    report = audit(MODEL, STREAMS[kind], spurious=BOX, batch_size=40)
    truth = np.select([wrong.numpy(), (rest < 0.5).numpy()], ["wrong", "flipped"], "safe")
    assert report.verdict.tolist() == truth.tolist()
    members = torch.as_tensor(report.flipping_inputs)
    assert members[:, [0, 2]].equal(X[report.flipped_rows][:, [0, 2]])
    assert ((MODEL(members)[:, 0] > 0) != Y[report.flipped_rows]).all()
    whole = audit(MODEL, X, Y, spurious=BOX)
    assert (report.bound, report.notes) == (whole.bound, whole.notes)
    assert report.stages.iloc[:, :3].equals(whole.stages.iloc[:, :3])


def test_labels_may_be_given_apart_or_not_at_all():
    for inputs in (Made(X.__getitem__), data.DataLoader(data.TensorDataset(X), 9, shuffle=True)):
        for y in (Y, None):
            found, whole = (audit(MODEL, rows, y, spurious=BOX) for rows in (inputs, X))
            assert found.to_frame().equals(whole.to_frame())


def test_texts_are_streamed_and_remembered_across_blocks():
    seen = []

    def is_long(texts):
        seen.extend(texts)
        return [len(text) > 2 for text in texts]

    texts = Made(lambda i: "a" * (i % 5))
    for stream in (texts, data.DataLoader(texts, 2)):
        seen.clear()
        report = audit(is_long, stream, spurious=Append(["b"]), batch_size=32)
        assert report.c_upper == 0.4 and len(seen) == len(set(seen)) == 10


def test_a_target_may_be_a_stream_too():
    moved = X + torch.tensor([0, 9, 0])
    whole = audit(MODEL, X, Y, spurious=BOX, X_target=moved, y_target=Y)
    target = data.DataLoader(data.TensorDataset(moved, Y), 50)
    found = audit(MODEL, PAIRS, spurious=BOX, X_target=target, batch_size=40)
    for term in ("divergence", "target_error", "q_lower", "q_upper", "notes"):
        assert getattr(found, term) == getattr(whole, term)


def test_what_one_block_shows_counts_for_all():
    rows = Made(lambda i: np.array([i, 1.0]))
    random_at_the_end = Transforms([lambda x: x + (x[:, :1] > 140) * RNG.random()])
    report = audit(lambda x: x[:, 1] > 0, rows, spurious=random_at_the_end, batch_size=32)
    assert report.c_upper == 1 and len(report.notes) == 1 and "random" in report.notes[0]


def test_a_doubt_counts_even_if_its_block_or_domain_has_no_row_left_open():
    def change(x):
        return x - (x[:, :1] >= 128) * (2 + RNG.random())

    def model(x):
        return x[:, 1] > 0

    rows, spurious = np.c_[np.arange(160.0), np.ones(160)], Transforms([change])
    report = audit(model, Made(rows.__getitem__, 160), spurious=spurious, batch_size=32)
    assert report.verdict.tolist() == ["unknown"] * 128 + ["flipped"] * 32
    target = {"X_target": rows[128:], "y_target": [True] * 32}
    report = audit(model, rows[:128], [True] * 128, spurious=spurious, **target)
    assert (report.c_lower, report.c_upper, report.q_lower) == (0, 1, 1)
    assert "transform is random" in report.notes[-1]


def test_rows_left_unknown_are_counted_over_the_blocks():
    ties = Made(lambda i: (torch.tensor([-0.5, 0, 0]), 0))
    report = audit(MODEL, ties, spurious=BOX, batch_size=40, draws=0, steps=0)
    assert len(report.notes) == 1 and "counted in c_upper: 150, because" in report.notes[0]


def test_the_model_gets_no_more_rows_than_the_loader_gives():
    sizes = []
    loader = data.DataLoader(PAIRS, 8)
    audit(lambda x: sizes.append(len(x)) or x[:, 0] > 0, loader, spurious=Values(1, [0]))
    assert max(sizes) == 8


@pytest.mark.slow
def test_memory_does_not_grow_with_the_rows_even_if_all_flip():
    def peak(rows):
        images = Made(lambda i: (np.full((3, 50, 50), 1.0 + i), 1), rows)
        tracemalloc.start()
        report = audit(
            lambda x: x[:, 0, 0, 0] > 0, images, spurious=Transforms([np.negative]), batch_size=32
        )
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert report.c_lower == 1 and "holds the first 66 flips" in report.notes[0]
        assert report.flipping_inputs[:, 0, 0, 0].tolist() == list(range(-1, -67, -1))
        return most

    assert peak(1600) < 1.2 * peak(160)


@pytest.mark.parametrize("progress", [True, False])
def test_progress_shows_the_bars_or_hides_them_all(progress, monkeypatch):
    bars, real = [], _progress.tqdm
    monkeypatch.setattr(
        _progress, "tqdm", lambda **options: bars.append(options) or real(**options)
    )
    audit(MODEL, PAIRS, spurious=BOX, batch_size=40, progress=progress)
    shown = [bar["desc"] for bar in bars if "disable" not in bar]
    assert "rows" in shown if progress else bars and not shown


@pytest.mark.parametrize(
    ("stream", "y", "message"),
    [
        (Made(None, 0), None, "is empty"),
        (list(PAIRS), None, "no torch Dataset"),
        ([DICTS[0]], None, "no torch Dataset"),
        ((X, Y), None, "labels apart"),
        (iter(PAIRS), None, "IterableDataset"),
        (data.DataLoader(PAIRS, None), None, "single samples, pass X.dataset"),
        (data.TensorDataset(X, X, Y), None, "as the samples give it, has shape"),
        (data.Dataset(), None, "no length"),
        (Made(lambda i: torch.zeros(3 + i % 2)), None, "differ in shape"),
        (Made(lambda i: {"input_ids": X[i], "attention_mask": X[i]}), None, "which of.*the input"),
        (Made(lambda i: {"image": X[i], "class": 0}), None, "which of.*is the label"),
        (Made(lambda i: (X[i], None if i == 99 else 0)), None, "(?s)no label in row 19.*sample 80"),
        (Made(X.__getitem__), Y[1:], "each of the 150 rows"),
        (OneBuffer(), Y.repeat(2), "300 labels for 150 samples"),
        (data.DataLoader(PAIRS, 4, sampler=data.WeightedRandomSampler(Y, 9)), None, "plain sample"),
        (data.DataLoader(PAIRS, 4, sampler=data.SubsetRandomSampler([1, 0])), Y[:2], "of its own"),
        (data.DataLoader(PAIRS, 4, sampler=[3, 1, 2]), Y[:3], "order of its own"),
    ],
)
def test_a_bad_stream_is_refused_with_its_cause(stream, y, message):
    with pytest.raises((ValueError, TypeError), match=message):
        audit(MODEL, stream, y, spurious=BOX, batch_size=40)
