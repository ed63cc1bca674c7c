import copy
from itertools import permutations

import numpy as np
import pytest
import torch
import torchvision
from scipy.spatial.distance import pdist
from scipy.special import expit, log_softmax, softmax
from scipy.stats import entropy
from sklearn.metrics import log_loss
from sklearn.metrics.pairwise import rbf_kernel
from torch import nn

from spurious_utils.train import LearnedMixin, ReBias, RUBi, fit, hsic, mlp, predict
from tests.train.small_runs import arrays, network

pytestmark = pytest.mark.filterwarnings("ignore::spurious_utils.train.CollapseWarning")
each_method = pytest.mark.parametrize("kind", [LearnedMixin, RUBi, ReBias])
RNG = np.random.default_rng(0)


def hsic_by_definition(a, b, widths):
    """E[k(1,2) l(1,2)] + E[k(1,2) l(3,4)] - 2 E[k(1,2) l(1,3)], over every four different rows."""
    K, L = (rbf_kernel(v, gamma=0.5 / width**2) for v, width in zip((a, b), widths, strict=True))
    i, j, q, r = np.array(list(permutations(range(len(a)), 4))).T
    return np.mean(K[i, j] * (L[i, j] + L[q, r] - 2 * L[i, q]))


@pytest.mark.parametrize("rows", [4, 5, 9])
@pytest.mark.parametrize("widths", [(1.0, 1.0), (0.4, 3.0)])
def test_hsic_is_its_definition(rows, widths):
    rng = np.random.default_rng(rows)
    a = rng.normal(size=(rows, 3))
    b = a[:, :2] ** 2 + rng.normal(size=(rows, 2))
    found = hsic(torch.tensor(a), torch.tensor(b), widths=widths)
    assert found.item() == pytest.approx(hsic_by_definition(a, b, widths), abs=1e-13)


def test_hsic_averages_to_the_closed_form_for_a_coin_and_to_zero_without_dependence():
    flips = torch.cartesian_prod(*[torch.tensor([0.0, 1.0], dtype=torch.float64)] * 4)[..., None]
    same = np.mean([hsic(a, a).item() for a in flips])
    assert same == pytest.approx((1 - np.exp(-0.5)) ** 2 / 4)
    assert np.mean([hsic(a, b).item() for a in flips for b in flips]) == pytest.approx(0, abs=1e-15)


def test_hsic_has_the_right_gradient_and_keeps_its_precision():
    a, b = torch.tensor(np.random.default_rng(1).normal(size=(2, 12, 2)))
    exact = hsic(a, b).item()
    with torch.autocast("cpu", torch.bfloat16):
        assert hsic(a.float() + 1000, b.float()).item() == pytest.approx(exact, abs=1e-5)
    assert torch.autograd.gradcheck(hsic, (a.requires_grad_(), b.requires_grad_()))


def prepared(kind, **options):
    X, y = arrays()
    x, y = torch.tensor(X[:9]).double(), torch.tensor(y[:9])
    model = network(stateful=False).double()
    method = kind(network(1, stateful=False), **options).double()
    method.prepare(model, x, None)
    return model, method, x, y


def values(module, x):
    return module(x).detach().numpy()


def cross_entropy(scores, y):
    return log_loss(y, softmax(scores, axis=1), labels=[0, 1, 2])


def gradient(loss, module):
    return torch.autograd.grad(loss, list(module.parameters()), retain_graph=True)


def test_learned_mixins_loss_is_the_published_one():
    f, method, x, y = prepared(LearnedMixin)
    trust = np.logaddexp(0, values(method.head, f[:-1](x)))
    trusted = trust * log_softmax(values(method.biased, x), axis=1)
    expected = cross_entropy(log_softmax(values(f, x), axis=1) + trusted, y)
    expected += 0.36 * entropy(softmax(trusted, axis=1), axis=1).mean()
    assert method.loss(f, x, y, RNG).item() == pytest.approx(expected)


def test_rubis_loss_is_the_published_one_and_g_learns_from_its_own_term_alone():
    f, method, x, y = prepared(RUBi)
    g = method.biased
    opinion, loss = values(method.head, g[:-1](x)), method.loss(f, x, y, RNG)
    terms = values(f, x) * expit(opinion), opinion, values(g, x)
    assert loss.item() == pytest.approx(sum(cross_entropy(scores, y) for scores in terms))
    own = nn.functional.cross_entropy(g(x), y)
    torch.testing.assert_close(gradient(loss, g), gradient(own, g))


@pytest.mark.parametrize("width", [0.7, "median"])
def test_in_rebias_f_descends_hsic_and_g_climbs_it(width):
    f, method, x, y = prepared(ReBias, weight=30, width=width)
    g, x, y = method.biased, x[:7], y[:7]
    loss = method.loss(f, x, y, RNG)
    medians = [np.median(pdist(values(net[:-1], x))) for net in (f, g)]
    widths = medians if width == "median" else (width, width)
    dependence = 30 * hsic(f[:-1](x), g[:-1](x), widths=widths)
    for net, sign in [(f, 1), (g, -1)]:
        own = nn.functional.cross_entropy(net(x), y) + sign * dependence
        torch.testing.assert_close(gradient(loss, net), gradient(own, net))


def test_the_median_is_measured_once_in_each_epoch():
    class Watched(ReBias):
        def loss(self, *batch):
            loss = super().loss(*batch)
            seen.append(tuple(self.widths.tolist()))
            return loss

    seen = []
    fit(network(), arrays(), method=Watched(network(1)), epochs=2, batch_size=15)
    assert seen == [seen[0]] * 3 + [seen[3]] * 3 and seen[0] != seen[3]


def test_rebias_survives_identical_rows_and_a_last_batch_of_three():
    data = np.ones((11, 4)), np.arange(11) % 3
    method = ReBias(network(1, stateful=False))
    history = fit(network(stateful=False), data, method=method, epochs=2, batch_size=8)
    assert np.isfinite(history.losses).all() and method.widths.tolist() == [1, 1]


@each_method
def test_every_weight_of_the_method_learns(kind):
    f, method, *_ = prepared(kind)
    before = copy.deepcopy(method.state_dict())
    # Without weight decay, only a gradient can move a weight.
    fit(f, arrays(), method=method, epochs=2, batch_size=15)
    assert ("head.weight" in before) == (kind is not ReBias)
    for name, weight in method.named_parameters():
        assert not torch.equal(weight, before[name]), name


def test_rubis_head_learns_to_classify():
    X, y = arrays()
    method = RUBi(network(1, stateful=False))
    fit(network(), (X, y), method=method, epochs=25, batch_size=15, learning_rate=0.03)
    assert np.mean(predict(nn.Sequential(method.biased[:-1], method.head), X) == y) > 0.9


def test_learned_mixins_head_learns_where_the_biased_model_can_be_trusted():
    # Column 0 gives the label, but only in the rows that column 1 marks.
    X = np.random.default_rng(0).choice([-1.0, 1.0], (200, 2)).astype(np.float32)
    reliable = X[:, 1] > 0
    y = np.where(reliable, X[:, 0] > 0, np.arange(200) % 2)
    f, g = mlp(2), nn.Linear(2, 2, bias=False)
    g.weight.data = torch.tensor([[0.0, 0], [2, 0]])
    method = LearnedMixin(g, biased_epochs=0, entropy_weight=0.1)
    fit(f, (X, y), method=method, epochs=20, learning_rate=0.03)
    trust = nn.functional.softplus(method.head(f[:-1](torch.tensor(X))))
    assert trust[reliable].min() > 3 * trust[~reliable].max()


def test_learned_mixin_trains_g_plainly_and_then_freezes_it():
    def steady():
        return nn.Sequential(nn.BatchNorm1d(4), mlp(4, classes=3))

    method, alone = LearnedMixin(steady(), biased_epochs=2), steady()
    options = {"batch_size": 15, "weight_decay": 0.1, "schedule": "cosine"}
    history = fit(network(), arrays(), method=method, epochs=3, **options)
    assert history.biased_losses == fit(alone, arrays(), epochs=2, **options).losses
    torch.testing.assert_close(method.biased.state_dict(), alone.state_dict(), rtol=0, atol=0)


@each_method
def test_a_stock_resnet_and_a_single_logit_need_no_changes(kind):
    images = np.random.default_rng(0).random((4, 3, 8, 8))
    resnet = torchvision.models.ResNet(torchvision.models.resnet.BasicBlock, [1] * 4, 2)
    resnet.layer3 = resnet.layer4 = nn.Identity()
    resnet.fc = nn.Linear(128, 2)
    biased = nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(3, 1), nn.Flatten(0))
    history = fit(resnet, (images, [0, 1, 0, 1]), method=kind(biased), epochs=3)
    assert history.losses[-1] < history.losses[0]
    assert not any(layer._forward_hooks for layer in [*resnet.modules(), *biased.modules()])


@each_method
def test_a_network_that_changes_its_input_does_not_disturb_the_other(kind):
    def trained(in_place):
        f, g = (nn.Sequential(nn.LeakyReLU(0.5, in_place), network(seed)) for seed in (0, 1))
        return fit(f, arrays(), method=kind(g), epochs=1, batch_size=15)

    assert trained(in_place=True) == trained(in_place=False)


def with_tanh():
    return nn.Sequential(network(), nn.Tanh())


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: RUBi(mlp), TypeError, "biased must be a torch.nn.Module"),
        (lambda: ReBias(network(), width="mean"), ValueError, "width must be"),
        (lambda: ReBias(network(), width=0), ValueError, "width must be"),
        (lambda: ReBias(network(), weight=-1), ValueError, "weight must be"),
        (lambda: LearnedMixin(network(), entropy_weight=np.nan), ValueError, "entropy_weight"),
        (lambda: LearnedMixin(network(), biased_epochs=-1), ValueError, "biased_epochs"),
        (lambda: fit(network(), arrays(), method=RUBi(mlp(4))), ValueError, "3 classes and .* 2"),
        (lambda: fit(network(), arrays(), method=RUBi(mlp(5))), ValueError, "biased model fails"),
        (lambda: fit(f := network(), arrays(), method=RUBi(f)), ValueError, "shares weights"),
        (lambda: fit(network(), arrays(), method=RUBi(with_tanh())), ValueError, "must end in"),
        (lambda: fit(with_tanh(), arrays(), method=ReBias(network())), ValueError, "must end"),
        (
            lambda: fit(network(), arrays(), method=LearnedMixin(network().requires_grad_(False))),
            ValueError,
            "biased_epochs=0",
        ),
        (
            lambda: fit(network(), arrays(), method=ReBias(network()), batch_size=3),
            ValueError,
            "Raise batch_size",
        ),
        (lambda: hsic(torch.ones(3, 2), torch.ones(3, 2)), ValueError, "4 or more rows"),
        (lambda: hsic(torch.ones(5, 2), torch.ones(6, 2)), ValueError, "the same 4"),
        (lambda: hsic(torch.ones(5, 2), torch.ones(5, 2), widths=1), ValueError, "two positive"),
    ],
)
def test_bad_input_is_named(call, error, message):
    with pytest.raises(error, match=message):
        call()
