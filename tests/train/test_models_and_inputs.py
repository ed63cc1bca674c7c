"""Models and data as people have them: each works, or the error names the cause."""

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from torch import nn
from torch.utils.data import DataLoader, Dataset, TensorDataset

from spurious_utils.train import Method, fit, predict
from tests.train.small_runs import METHODS, arrays, assert_identical, fitted, network

pytestmark = pytest.mark.filterwarnings("ignore::spurious_utils.train.CollapseWarning")
each_method = pytest.mark.parametrize("name", METHODS)


class Listed(Dataset):
    def __init__(self, samples):
        self.samples = list(samples)

    def __len__(self):
        return len(self.samples)

    def __getitem__(self, index):
        return self.samples[index]


def table():
    return pd.DataFrame(arrays()[0], columns=list("abcd"))


@each_method
@pytest.mark.parametrize("saved", [False, True])
def test_a_frozen_part_in_evaluation_mode_keeps_its_statistics(name, saved, tmp_path):
    first, norm, *rest = network()
    block = nn.Sequential(norm, nn.BatchNorm1d(8, affine=False)).requires_grad_(False).eval()
    model = nn.Sequential(first, block, nn.BatchNorm1d(8).eval(), *rest)
    fitted(name, model=model, checkpoint=tmp_path / "run" if saved else None)
    assert block[0].num_batches_tracked == block[1].num_batches_tracked == 0
    assert model[2].num_batches_tracked > 0, "a layer that is not frozen trains"


def test_float16_weights_are_refused_for_training_only():
    X, y = arrays()
    with pytest.raises(ValueError, match=r"float16.*model.float\(\)"):
        fit(network().half(), (X, y))
    assert np.mean(predict(network().half(), X) == predict(network(), X)) > 0.95
    with pytest.raises(ValueError, match="100000 in row 0, which is too large for .*float16"):
        predict(network().half(), np.full((2, 4), 1e5))


@each_method
def test_bfloat16_weights_and_float16_rows_train(name):
    X, y = arrays()
    options = {"method": METHODS[name](network(1).bfloat16()), "data": (X.astype("float16"), y)}
    history, _ = fitted(name, model=network().bfloat16(), **options)
    assert np.isfinite(history.losses).all()


def test_a_loss_that_starts_as_nan_does_not_blame_the_learning_rate():
    class Logarithm(Method):
        def loss(self, model, x, y, rng):
            return model(x).log().mean()

    with pytest.raises(FloatingPointError, match="learning_rate is not the cause"):
        fit(network(), arrays(), method=Logarithm())


def test_a_samples_metadata_is_ignored():
    X, y = arrays()
    samples = Listed((x, label, {"file": "a.png"}, None) for x, label in zip(X, y, strict=True))
    options = {"balanced": False}
    assert_identical(fitted("MS", data=samples, **options), fitted("MS", data=(X, y), **options))


@pytest.mark.parametrize("sample", [lambda x: x, lambda x: (x,), lambda x: (x, "a.png", -1)])
def test_predict_needs_no_labels(sample):
    X, _ = arrays()
    assert np.array_equal(predict(network(), Listed(map(sample, X))), predict(network(), X))


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (Listed([(Image.new("L", (2, 2)), 0)]), "ToTensor"),
        (Listed([{"pixels": torch.ones(4), "label": 0}]), r"dict of \['pixels', 'label'\]"),
        (DataLoader(TensorDataset(torch.ones(9, 4), torch.ones(9))), "loader.dataset"),
    ],
)
@pytest.mark.parametrize("call", [fit, predict])
def test_other_samples_get_advice_that_fits(call, data, message):
    with pytest.raises(TypeError, match=message):
        call(network(), data)


def test_nullable_columns_work_and_a_gap_is_located():
    nullable, y = table().astype("Float64"), pd.Series(arrays()[1], dtype="Int64")
    assert_identical(fitted("MS", data=(nullable, y)), fitted("MS", data=arrays()))
    with pytest.raises(ValueError, match="no label in row 3"):
        fit(network(), (nullable, y.mask(y.index == 3)))
    nullable.loc[7, "c"] = pd.NA
    with pytest.raises(ValueError, match="missing.* row 7, column 'c'"):
        predict(network(), nullable)


def test_the_order_of_columns_is_kept_by_a_wrapper_and_by_further_training():
    (X, y), models = arrays(), [network(), network()]
    for model, second in zip(models, [table(), table()[list("dcba")]], strict=True):
        fitted("Vanilla", model=model, data=(table(), y))
        fitted("Vanilla", model=model, data=(second, y))
    torch.testing.assert_close(models[0].state_dict(), models[1].state_dict(), rtol=0, atol=0)
    wrapped, expected = nn.Sequential(models[1], nn.Softmax(1)), predict(models[0], X)
    assert np.array_equal(predict(wrapped, table()[list("dcba")]), expected)
    assert np.array_equal(predict(wrapped, pd.DataFrame(X)), expected), "numbers are no names"
