import gzip
import hashlib

import numpy as np
import pytest

from spurious_utils.data import load_mnist, mnist

TRAIN_IMAGES = "train-images-idx3-ubyte"


def write(folder, files, suffix="", pack=bytes):
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        (folder / (name + suffix)).write_bytes(pack(content))


def test_the_embedded_digits_never_change():
    X_train, y_train, X_test, y_test = load_mnist()
    assert list(np.bincount(y_train)) == [400] * 10
    assert list(np.bincount(y_test)) == [100] * 10
    assert (X_train.dtype, y_train.dtype) == (np.float32, np.int64)
    digests = [hashlib.sha256(array.tobytes()).hexdigest()[:12] for array in load_mnist()]
    assert digests == ["b4bafca5a4a8", "31da008db981", "8926831a71d6", "8ecaaafd6c2a"]


def test_a_slice_at_either_end_holds_every_digit():
    _, y_train, _, y_test = load_mnist()
    for labels in [y_train[:100], y_train[-100:], y_test[:100], y_test[-100:]]:
        assert set(labels) == set(range(10))


def test_editing_the_result_does_not_reach_the_next_caller():
    for array in load_mnist():
        array[:] = 0
    assert all(array.any() for array in load_mnist())


@pytest.mark.parametrize("subfolder", ["", "MNIST/raw"])
@pytest.mark.parametrize(("suffix", "pack"), [("", bytes), (".gz", gzip.compress), (".gz", bytes)])
def test_a_folder_is_read_gzipped_or_plain(tmp_path, tiny_mnist, subfolder, suffix, pack):
    write(tmp_path / subfolder, tiny_mnist, suffix, pack)
    X_train, y_train, X_test, y_test = load_mnist(str(tmp_path), digits=[1, 7])
    assert (list(y_train), list(y_test), X_test.shape) == ([7, 1], [1], (1, 1, 28, 28))
    np.testing.assert_allclose(X_train[:, 0, 2, 5], [248 / 255, 254 / 255], rtol=1e-6)
    assert np.count_nonzero(X_train) == 2


@pytest.mark.parametrize(
    "damage",
    [
        lambda content: content[:-1],
        lambda content: gzip.compress(content)[:-9],
        lambda content: b"",
        lambda content: b"<html>Sign in</html>",
    ],
)
def test_a_damaged_file_is_named(tmp_path, tiny_mnist, damage):
    write(tmp_path, tiny_mnist | {TRAIN_IMAGES: damage(tiny_mnist[TRAIN_IMAGES])})
    with pytest.raises(ValueError, match=f"{TRAIN_IMAGES} is cut short"):
        load_mnist(tmp_path)


def test_images_and_labels_must_match_in_number(tmp_path, tiny_mnist):
    write(tmp_path, tiny_mnist | {TRAIN_IMAGES: tiny_mnist["t10k-images-idx3-ubyte"]})
    with pytest.raises(ValueError, match="2 images but .* 3 labels"):
        load_mnist(tmp_path)


def test_an_empty_folder_does_not_fall_back_on_the_embedded_digits(tmp_path):
    with pytest.raises(FileNotFoundError, match=TRAIN_IMAGES):
        load_mnist(tmp_path)


@pytest.mark.parametrize("digits", [[], [10], ["1"], [0.5]])
def test_bad_digits(digits):
    with pytest.raises(ValueError, match="from 0 to 9"):
        load_mnist(digits=digits)


def test_addresses_and_checksums_are_torchvisions():
    from torchvision.datasets import MNIST

    expected = [(MNIST.mirrors, name, f"md5:{md5}") for name, md5 in MNIST.resources]
    for file, (mirrors, name, checksum) in zip(mnist.FILES, expected, strict=True):
        assert file.url in [mirror + name for mirror in mirrors]
        assert file.checksum == checksum
