import numpy as np
import pytest
import torch
import torchvision
from safetensors.torch import save_file
from scipy.spatial.distance import pdist
from sklearn.metrics import adjusted_rand_score
from torch import nn

from spurious_utils.images import texture_clusters, texture_features, texture_layers
from spurious_utils.train import RandomTexture, ReBias, bagnet18, fit, mlp, resnet18


def noise(*shape, seed=0):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed))


def stripes(n, seed=0):
    """Stripes two pixels wide at a random offset: across for label 0, and down for label 1."""
    rng = np.random.default_rng(seed)
    y = np.arange(n) % 2
    place = np.mgrid[:16, :16][y] + rng.integers(4, size=(n, 1, 1))
    return torch.tensor(place // 2 % 2 - 0.5).float()[:, None].repeat(1, 3, 1, 1), y


def test_at_full_width_resnet_and_its_texture_layers_are_torchvisions(tmp_path):
    theirs, ours, x = torchvision.models.resnet18(), resnet18(classes=1000), noise(2, 3, 45, 37)
    ours.load_state_dict(theirs.state_dict())
    assert torch.allclose(ours(x), theirs(x), atol=1e-3)
    save_file(theirs.state_dict(), tmp_path / "model.safetensors")
    expected = nn.Sequential(*list(theirs.eval().children())[:5])(x)
    assert torch.allclose(texture_layers(tmp_path / "model.safetensors")(x), expected, atol=1e-4)


def test_vgg_layers_end_after_the_second_or_the_seventh_convolution(monkeypatch):
    class Untrained:
        def __init__(self, weights):
            assert torchvision.models.VGG16_Weights.verify(weights).url.endswith(".pth")
            self.features = torchvision.models.vgg.make_layers(torchvision.models.vgg.cfgs["D"])

    monkeypatch.setattr(torchvision.models, "vgg16", Untrained)
    assert [type(layer) for layer in texture_layers()] == [nn.Conv2d, nn.ReLU] * 2
    deep = [type(layer) for layer in texture_layers("vgg16-deep")]
    assert deep.count(nn.Conv2d) == 7 and deep[-1] is nn.Conv2d


def test_wrong_texture_layers_are_named(tmp_path):
    with pytest.raises(FileNotFoundError, match="not 'vgg'"):
        texture_layers("vgg")
    (tmp_path / "weights").write_bytes(b"nonsense")
    with pytest.raises(ValueError, match="weights is not the model.safetensors"):
        texture_layers(tmp_path / "weights")
    with pytest.raises(ValueError, match="first layers"):
        texture_features(noise(2, 3, 4, 4), nn.Flatten())


def test_a_bagnet_feature_sees_five_by_five_pixels():
    x = noise(1, 3, 32, 32).requires_grad_()
    maps = nn.Sequential(*list(bagnet18(classes=2, width=8).eval())[:-3])(x)
    maps[0, :, 2, 2].sum().backward()
    seen = x.grad[0].abs().sum(0).nonzero()
    assert (seen.amax(0) - seen.amin(0) + 1).tolist() == [5, 5]


@pytest.mark.parametrize("build", [resnet18, bagnet18])
def test_narrow_networks_are_seeded_and_every_weight_gets_a_gradient(build):
    # At this width and size, a strided 1 × 1 convolution would crash PyTorch on some processors.
    state = torch.get_rng_state()
    first, same, other = (build(classes=3, width=8, seed=seed) for seed in (0, 0, 1))
    assert torch.equal(state, torch.get_rng_state())
    assert torch.equal(first.fc.weight, same.fc.weight)
    assert not torch.equal(first.fc.weight, other.fc.weight)
    first(noise(64, 3, 64, 64)).square().sum().backward()
    assert all(weight.grad.abs().sum() > 0 for weight in first.parameters())


def test_features_are_the_gram_matrix_and_ignore_place_and_contrast():
    x = noise(3, 4, 5, 6)
    gram = np.einsum("nahw,nbhw->nab", x, x).reshape(3, -1)
    features = texture_features(x, nn.Identity())
    assert np.allclose(features, gram / np.linalg.norm(gram, axis=1, keepdims=True), atol=1e-6)
    assert np.allclose(features, texture_features(3 * x.roll(2, 3), nn.Identity()), atol=1e-6)


def test_clusters_recover_planted_textures():
    x, y = stripes(40)
    features = texture_features(x + 0.1 * noise(*x.shape), texture_layers("untrained"))
    in_batches = texture_clusters(features, clusters=2, mini_batch=True)
    assert [adjusted_rand_score(y, row) for row in in_batches] == [1, 1, 1]
    assert [adjusted_rand_score(y, row) for row in texture_clusters(features, clusters=2)] == [
        1
    ] * 3


def test_retexturing_keeps_the_outline_and_takes_the_texture_from_another_image():
    rng = np.random.default_rng(0)
    x, y = stripes(400)
    changed = RandomTexture().retexture(x, rng)
    looks_down = changed.diff(dim=3).abs().mean((1, 2, 3)) > changed.diff(dim=2).abs().mean(
        (1, 2, 3)
    )
    assert 0.4 < np.mean(looks_down.numpy() == y) < 0.8

    square = torch.zeros(20, 3, 32, 32)
    square[..., 8:24, 8:24] = 1
    changed = RandomTexture().retexture(square, rng)
    agreement = [
        abs(np.corrcoef(image[0].ravel(), square[0, 0].ravel())[0, 1]) for image in changed
    ]
    assert min(agreement) > 0.9


@pytest.mark.parametrize(("share", "rows"), [(0, 0), (0.5, 4), (1, 8)])
def test_only_the_share_is_retextured_and_the_batch_is_left_alone(share, rows):
    x, seen = noise(8, 3, 6, 6), []

    def model(batch):
        seen.append(batch)
        return batch.flatten(1)

    RandomTexture(share=share).loss(model, x, torch.zeros(8).long(), np.random.default_rng(0))
    assert torch.equal(x, noise(8, 3, 6, 6))
    assert (seen[0] != x).flatten(1).any(1).sum() == rows


def test_random_texture_refuses_a_table():
    with pytest.raises(ValueError, match="needs float images"):
        fit(mlp(3), (noise(4, 3), [0, 1, 0, 1]), method=RandomTexture())


def test_rebias_pools_its_kernel_width_over_an_epochs_first_batches():
    def identity():
        return torch.nn.Sequential(torch.nn.Linear(3, 2))  # Its features are its input.

    rng = np.random.default_rng(0)
    batches = [scale * rng.normal(size=(6, 3)) for scale in (1, 5, 25, 125)]
    method, widths = ReBias(identity().double(), width_batches=3), []
    for epoch in (batches, batches[-1:]):
        method.start_epoch()
        for x in epoch:
            method.loss(identity().double(), torch.tensor(x), torch.arange(6) % 2, rng)
        widths.append(method.widths[0].item())
    expected = [np.median([pdist(x) for x in batches[:3]]), np.median(pdist(batches[-1]))]
    np.testing.assert_allclose(widths, expected, rtol=1e-6)
