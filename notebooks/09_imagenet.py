# %% [markdown]
# # 9. ImageNet
#
# Paint an elephant's wrinkled skin over a photograph of a cat. A person still sees a cat.
# [Geirhos and colleagues](../book/bibliography.md) showed such pictures to networks trained on
# ImageNet, a collection of over a million labelled photographs, and the networks mostly named the
# animal that the skin came from. They had learnt to recognise objects by their **texture**, the
# fine pattern of a surface, more than by their shape.
#
# In earlier chapters we planted the shortcut ourselves, so we could switch it off and count the
# damage. Nobody planted this one, and no column of the data holds it. So this chapter asks: *how
# can we measure a shortcut that we cannot switch off, and do the remedies still work on real
# photographs?*

# %% tags=["install", "hide-input"]
# Installs the book's package where it is missing, as on Colab.
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

source = ""
if not all(map(find_spec, ["spurious_utils", "torch", "foolbox"])):
    if Path("../spurious_utils").is_dir():
        source = Path("..").resolve().as_uri()
    if not source:
        raise ModuleNotFoundError(
            "This copy of the book names no repository to install from. Get the "
            "book's files, then run: %pip install '/path/to/the/book[torch]'"
        )
    requirement = f"spurious-utils[torch] @ {source}"
    subprocess.run([sys.executable, "-m", "pip", "install", requirement], check=True)

# %%
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import torch

from spurious_utils import images, plots, train
from spurious_utils.data import make_shapes, shortcut_colours
from spurious_utils.experiments import command, load_result
from spurious_utils.experiments.images.protocol import Protocol
from spurious_utils.experiments.images.results import Predictions
from spurious_utils.experiments.published import IMAGENET

plots.use_style()

# %% [markdown]
# ## Texture as a shortcut
#
# We first build the scores in a small world where we know the truth. It has the circles (label 0)
# and triangles (label 1) of [chapter 1](01_shortcut_problem.ipynb), now with stripes in place of
# colour. In training, the stripes run across every circle and down every triangle. In the
# validation set one image in twenty has the other stripes, as a real test set holds a few odd
# cases. In the **cue-conflict** set every image has them, like the cat in the elephant's skin.


# %%
def striped(grey, texture, seed):
    rng = np.random.default_rng(seed)
    place = np.mgrid[:28, :28][texture] + rng.integers(3, size=(len(grey), 1, 1))
    stripes = np.cos(2 * np.pi * place / 3)[:, None]
    return (grey + 0.35 * stripes + rng.normal(0, 0.05, grey.shape)).astype("float32")


shapes, y_train = make_shapes(1500, seed=0)
new_shapes, y = make_shapes(1000, seed=1)
texture = shortcut_colours(y, rate=0.95, seed=1)  # never shown to a model or a score

X_train = striped(shapes, y_train, seed=0)
X_val = striped(new_shapes, texture, seed=1)
X_conflict = striped(new_shapes, 1 - y, seed=2)


# %% tags=["hide-input"]
def draw_rows(rows):
    figure, panels = plt.subplots(len(rows), 8, figsize=(6, 0.72 * len(rows)))
    for row, (name, X) in zip(panels, rows.items(), strict=True):
        for axes, image in zip(row, X, strict=True):
            axes.imshow(image[0], cmap="gray")
            axes.set(xticks=[], yticks=[], frame_on=False)
        row[0].set_ylabel(name, rotation=0, ha="right", va="center")
    return figure


def four_of_each(X, labels):
    return np.concatenate([X[labels == 0][:4], X[labels == 1][:4]])


examples = four_of_each(X_train, y_train)
plots.show(
    draw_rows({"training": examples, "cue\nconflict": four_of_each(X_conflict, y)}),
    "Two rows of four circles and four triangles. In training the circles have "
    "horizontal stripes and the triangles vertical ones. In cue conflict they swap.",
)

# %% [markdown]
# The rows have the same two shapes and the same two textures, paired the opposite way. We train a
# small network on the upper row and measure its **standard accuracy**, the share of validation
# images that it gets right.


# %% tags=["tolerance-0.03"]
def trained(method, seed):
    model = train.digit_cnn(seed=seed)
    settings = {"epochs": 4, "batch_size": 50, "learning_rate": 5e-3, "seed": seed}
    train.fit(model, (X_train, y_train), method=method, progress=False, **settings)
    return model


model = trained(train.Vanilla(), seed=0)
predicted = train.predict(model, X_val)
standard = images.accuracy(y, predicted)

assert standard.value > 0.9
standard

# %% [markdown]
# That looks like a good model. The next two scores say otherwise.
#
# ### Shape bias
#
# On a cue-conflict image, a model may name the shape's class, the texture's class or, if there are
# more than two classes, neither. Its **shape bias** leaves out the last kind of answer:
#
# $$
# \text{shape bias} = \frac{\text{answers that follow the shape}}
# {\text{answers that follow the shape or the texture}}. \tag{9.1}
# $$

# %% tags=["tolerance-0.05"]
answers = train.predict(model, X_conflict)
by_shape, by_texture = np.sum(answers == y), np.sum(answers == 1 - y)
bias = images.shape_bias(shape=y, texture=1 - y, predicted=answers)

assert np.isclose(bias.value, by_shape / (by_shape + by_texture))
assert bias.value < 0.05
bias

# %% [markdown]
# The network goes by the stripes. This is the most direct test, but somebody has to make the
# conflicting images. The second score needs only the validation set that we already have.
#
# ### Weighted accuracy
#
# A validation set holds a few images whose texture is unusual for their class. If we could find
# them, we could give them more weight. For that we need a description of texture that ignores
# shape. Pass the image through the first layers of some network, and let $a_i(u)$ be the output of
# its $i$-th filter, or *channel*, at position $u$. The **Gram matrix**
#
# $$
# \mathrm{Gram}_{ij} = \sum_u a_i(u)\, a_j(u) \tag{9.2}
# $$
#
# says which local patterns occur together. The sum forgets where they occur, and with it the shape.
# We scale each matrix to length 1 and group the images by **k-means**, which looks for $k$ clusters
# of similar points. Untrained filters are enough for stripes.

# %%
layers = images.texture_layers("untrained")
X_rgb = torch.tensor(X_val).expand(-1, 3, -1, -1)  # the layers expect three colours
a = layers(X_rgb).detach().flatten(2)  # image, channel, position
gram = (a @ a.mT).flatten(1)
features = (gram / gram.norm(dim=1, keepdim=True)).numpy()
assert np.allclose(features, images.texture_features(X_rgb, layers), atol=1e-5)

cluster = images.texture_clusters(features, clusters=2, repeats=1)[0]
assert (cluster == texture).all() or (cluster != texture).all()

# %% [markdown]
# The two clusters are exactly the two kinds of stripes, found without a texture label. A class and
# a cluster together make a **cell**. Here is the network's accuracy in each.

# %% tags=["tolerance-0.1"]
right = pd.DataFrame({"class": y, "cluster": cluster, "right": predicted == y})
cells = right.groupby(["class", "cluster"])["right"].agg(images="size", accuracy="mean")
cells = cells.reset_index().sort_values(["class", "images"], ascending=[True, False])

is_small = cells["images"] < 100
assert cells[is_small]["accuracy"].max() < 0.1
assert cells[~is_small]["accuracy"].min() > 0.9
cells.drop(columns="cluster").set_index("class").round(2)

# %% [markdown]
# Each class has a large cell, where the network is right, and a small one, where it is wrong.
# Standard accuracy counts every image once, so the large cells drown out the small. The **weighted
# accuracy** of [Bahng and colleagues](../book/bibliography.md) counts every cell once:
#
# $$
# \text{weighted accuracy} = \frac{1}{|\mathcal{C}|} \sum_{C \in \mathcal{C}}
# \frac{\text{right answers in } C}{\text{images in } C}, \tag{9.3}
# $$
#
# where $\mathcal{C}$ holds the cells with at least 10 images. Smaller cells would be mostly noise.

# %% tags=["tolerance-0.05"]
weighted = images.weighted_accuracy(y, predicted, cluster)

assert np.isclose(weighted.value, cells.query("images >= 10")["accuracy"].mean())
assert abs(weighted.value - 0.5) < 0.05
assert weighted.high - weighted.low > 3 * (standard.high - standard.low)
weighted

# %% [markdown]
# The same predictions now score like a coin. The price is a much wider interval, because half of
# the score rests on a few dozen images.
#
# ## Remedies for texture
#
# The methods in the paper's comparison are of three kinds.
#
# - **Change the data.** *StylisedIN* trains on the photographs together with copies that have been
#   repainted in the styles of random paintings. This is augmentation, as in
#   [chapter 6](06_synthetic_remedies.ipynb).
# - **Build a model that sees only texture**, and steer the main model away from it. LearnedMixin,
#   RUBi and ReBias, from [chapter 8](08_debiasing.ipynb), do this. Their biased model here is
#   *BagNet-18*: a ResNet-18, the usual 18-layer image network, cut down so that each of its
#   features sees only a tiny patch.
# - **Assume nothing.** Minimum supervision (MS) resamples the pixels that the model leans on most.
#
# Repainting needs a style-transfer network and a second copy of the data set. For readers who have
# neither, the package has a stand-in called **random texture**. It blurs an image, mixes its
# colours at random, and adds another image's fine detail, scrambled. It is not StylisedIN, and we
# never report it under that name.

# %% tags=["hide-input"]
changed = train.RandomTexture().retexture(
    torch.tensor(examples), np.random.default_rng(0)
)
plots.show(
    draw_rows({"training": examples, "random\ntexture": changed.numpy()}),
    "Eight striped shapes above their changed copies. The outlines are the same, but "
    "some are now dark on light, and the stripes' direction no longer follows the shape.",
)

# %% [markdown]
# The outlines survive, while the stripes no longer go with the shape. We try the stand-in on half
# of each batch, which matches StylisedIN's mix of originals and copies, and on the whole batch.

# %% tags=["tolerance-0.15"]
rows = []
for name, share in {"vanilla": 0.0, "half changed": 0.5, "all changed": 1.0}.items():
    for seed in range(3):
        model = trained(train.RandomTexture(share=share), seed)
        on_val, on_conflict = (train.predict(model, X) for X in (X_val, X_conflict))
        measured = [
            images.accuracy(y, on_val),
            images.weighted_accuracy(y, on_val, cluster),
            images.shape_bias(y, 1 - y, on_conflict),
        ]
        rows.append([name, *(score.value for score in measured)])

toy = pd.DataFrame(rows, columns=["", "standard", "weighted", "shape bias"])
toy = toy.groupby("", sort=False).agg(["min", "max"]).rename_axis(None)

assert toy.loc["all changed"].min() > 0.8
assert toy.loc["half changed", ("shape bias", "max")] < 0.5
assert toy["standard"].min(axis=None) > 0.85
toy.round(2)

# %% [markdown]
# The table gives the lowest and the highest of three seeds. Changing every image cures the network.
# Changing half of them does not, at least in so short a training: the stripes are still a perfect
# cue on the untouched half, and the network keeps following them. Standard accuracy is high in all
# three rows, and the other two scores tell the cure from the failure far more clearly.
#
# ## The published experiment
#
# The paper takes its protocol from Bahng and colleagues. It merges 42 of ImageNet's 1,000 classes
# into nine **super classes**: dog, cat, frog, turtle, bird, monkey, fish, crab and insect. Each
# method trains a ResNet-18 from scratch, since a network pretrained on ImageNet has already seen
# the labels. The weighted accuracy uses $k = 9$ clusters of features from VGG-16, a pretrained
# network, and is averaged over three clusterings. Two **shifted** test sets, collected in other
# ways than the training set, complete the picture. [ImageNet-A](../book/bibliography.md) holds
# photographs that fool ordinary networks, and [ImageNet-Sketch](../book/bibliography.md) holds
# black-and-white drawings.
#
# This is the paper's Table 1, **as published**, in per cent.

# %% tags=["hide-input"]
published = IMAGENET
assert published.idxmax().tolist() == ["MS", "MS", "ReBias", "MS"]
assert (published.loc["MS"] - published.loc["ReBias"]).abs().max() < 1.2
published

# %% [markdown]
# MS is best in three columns of four, without being told about texture. But it is never much more
# than a point from ReBias, and the table gives no spread. The paper also omits MS's fraction
# $\rho$, and has no control that resamples pixels at random. Its rivals' first three columns are,
# digit for digit, the figures that Bahng and colleagues had published.
#
# ## A smaller experiment on real photographs
#
# We could not repeat that experiment, which needs all of ImageNet and GPUs. We ran **a much smaller
# one**, through the same code, on [Tiny ImageNet](../book/data.md): ImageNet photographs shrunk to
# 64 × 64 pixels, which can fill seven of the nine classes. It has the stand-in in place of
# StylisedIN, and adds the random-feature control for MS.
#
# The next cell is the chapter's one switch. Leave it to read our recorded run. `"tiny-imagenet"`
# downloads the photographs and trains everything again, on a GPU if there is one. `"imagenet"`
# runs the published protocol on your own copy in `DATA`. Both continue from their checkpoints if
# interrupted. [Image runs](../book/image-runs.md) gives the folder layout, and says how to add the
# shifted sets and use several GPUs. We had no GPU, so **the GPU path is untested**.

# %%
RUN = "recorded"  # or "tiny-imagenet", or "imagenet"
DATA = "data"
CHANGES = []  # with a GPU, try ["--set=width=64", "--set=epochs=120"]

if RUN == "recorded":
    result = load_result("tiny-imagenet")
else:
    download = ["--download"] if RUN == "tiny-imagenet" else []
    if command.main(["run", RUN, "--data", DATA, *download, *CHANGES]) != 0:
        raise RuntimeError("The run stopped. The message above says why.")
    result = load_result(f"{RUN}.json")

# %% tags=["hide-input"]
names = {
    "size": "pixels a side",
    "width": "ResNet's width",
    "biased_width": "BagNet's width",
    "epochs": "epochs",
    "batch_size": "batch size",
    "learning_rate": "learning rate",
    "textures": "texture features",
    "seeds": "seeds",
}
settings, cost = result.settings, result.tables["training"]
minutes = cost["processor seconds"].sum(skipna=False) / 60
print(f"{sum(settings['training_images']):,} training images, {len(cost)} networks")
print(f"{minutes:.0f} processor minutes in all; device: {settings['device']}")
both = {"published protocol": vars(Protocol()), "this run": settings}
pd.DataFrame(both).loc[list(names)].rename(index=names)

# %% [markdown]
# The width is the number of channels in a network's first stage. We chose it and the learning rate
# in short trials, by vanilla's accuracy on a held-out tenth of the training images, and set the
# image size and the epochs by the time that a laptop can spare. That last choice was not blind: we
# had seen the scores of a shorter run at 32 pixels. Nothing was tuned for any other method, and
# $\rho = 0.1$ was fixed beforehand. Training draws every class equally often.
#
# Our shifted sets differ too. `sketchy` holds quick line drawings of six classes. `cue-conflict`
# holds Geirhos and colleagues' dogs, cats and birds in other textures, scored by shape. The table
# gives the mean and the standard deviation over seeds, in per cent. Its last row is the most that a
# model could score by giving every image the same answer.

# %% tags=["hide-input"]
found = Predictions.from_tables(result.tables, settings["smallest_cell"])
scores = result.tables["scores"]
wanted = [*published.columns, "sketchy", "cue-conflict"]
shown = [score for score in wanted if score in scores["score"].to_numpy()]

percent = 100 * scores.pivot(index=["method", "seed"], columns="score", values="value")
means = percent.groupby("method").mean().loc[scores["method"].unique(), shown]
spreads = percent.groupby("method").std().loc[means.index, shown]


def constant_score(score):
    labels = found.labels["standard" if score == "weighted" else score]
    constants = [np.full_like(labels, label) for label in np.unique(labels)]
    if score != "weighted":
        return max(images.accuracy(labels, c).value for c in constants)
    cells = {"clusters": found.clusters, "smallest_cell": found.smallest_cell}
    return max(images.weighted_accuracy(labels, c, **cells).value for c in constants)


constant = pd.Series({score: 100 * constant_score(score) for score in shown})
table = means.map("{:.1f}".format) + spreads.map(" ± {:.1f}".format)
table.loc["one answer"] = constant.map("{:.1f}".format)
table.rename_axis(index=None, columns=None)

# %% tags=["hide-cell"]
if RUN == "recorded":
    vanilla = means.loc["vanilla"]
    assert 2 * constant["standard"] < 65 < vanilla["standard"] < 70
    assert abs(vanilla["weighted"] - vanilla["standard"]) < 1
    assert (means["sketchy"] < constant["sketchy"] + 4).all()
    assert (means["cue-conflict"] < constant["cue-conflict"]).all()
    on_sketches = [found.answers["vanilla", seed, "sketchy"] for seed in result.seeds]
    assert all(np.bincount(a).max() > len(a) / 2 for a in on_sketches)

# %% [markdown]
# From here on, the text describes the recorded run. Vanilla gets about two photographs in three
# right, well above the last row and far below the published figure. Its weighted accuracy is within
# a point of its standard one, so these clusters expose no texture shortcut. The shifted sets tell
# another story. On cue-conflict images every method does worse than a single fixed answer, and on
# sketches none does much better. Each vanilla network puts most of the sketches into one class, and
# its score mainly says which class that was. **Little of their accuracy survives either shift.**
#
# ### Which differences exceed the noise?
#
# Two things could have come out otherwise: the seeds, and the test images that we happen to have.
# The ± above shows only the first. The run stores every prediction, so we can subtract vanilla from
# each method seed by seed and image by image, and build a 95% interval that allows for both. A
# difference **exceeds the noise**, or is *clear* in chapter 6's word, if its interval leaves out
# zero.

# %%
others = [method for method in means.index if method != "vanilla"]
leads = {(s, m): found.difference(m, "vanilla", s) for s in shown for m in others}
leads = 100 * pd.DataFrame(leads, index=["lead", "low", "high"]).T
leads["clear"] = (leads["low"] > 0) | (leads["high"] < 0)

# %% tags=["hide-input"]
counterpart = {"sketchy": "ImageNet-Sketch", "random texture": "StylisedIN"}
published_leads = published - published.loc["vanilla"]
height = (len(shown) + 1) // 2
figure, panels = plt.subplots(
    height, 2, figsize=(6.4, 0.4 + 2.4 * height), sharey=True, squeeze=False
)
for axes, score in zip(panels.flat, shown, strict=False):
    axes.axvline(0, color=plots.COLORS["vanilla"], linewidth=0.8)
    for row, (method, lead) in enumerate(leads.loc[score].iterrows()):
        colour = plots.COLORS[method]
        axes.plot([lead["low"], lead["high"]], [row, row], color=colour)
        face = colour if lead["clear"] else "white"
        axes.plot(lead["lead"], row, "o", color=colour, markerfacecolor=face)
        column = published_leads.get(counterpart.get(score, score), {})
        theirs = column.get(counterpart.get(method, method), np.nan)
        axes.plot(theirs, row + 0.3, "x", color=plots.COLORS["published"], ms=5)
    axes.set(title=score, xlabel="lead over vanilla (points)")
for axes in panels.flat[len(shown) :]:
    axes.remove()
panels[0, 0].set_yticks(range(len(others)), others)
panels[0, 0].invert_yaxis()
keys = {
    "exceeds the noise": {"marker": "o"},
    "within the noise": {"marker": "o", "markerfacecolor": "white"},
    "published": {"marker": "x"},
}
handles = [
    plt.Line2D([], [], color="0.2", ls="", label=k, **v) for k, v in keys.items()
]
figure.legend(handles=handles, loc="outside upper center", ncols=3)
plots.show(
    figure,
    "One panel for each score. Each method's lead over vanilla is a dot with its 95% "
    "interval, beside a cross for the published lead.",
)

# %% [markdown]
# A filled dot exceeds the noise. The crosses are the published leads, with StylisedIN's beside the
# stand-in and ImageNet-Sketch's beside our sketches. Here are the filled dots as numbers, and then
# MS against its control.

# %% tags=["hide-input"]
leads[leads["clear"]].drop(columns="clear").round(1)

# %% tags=["hide-input"]
over_control = {s: found.difference("MS", "random features", s) for s in shown}
over_control = 100 * pd.DataFrame(over_control, index=["lead", "low", "high"]).T
over_control.rename_axis(columns="MS over random features").round(1)

# %% tags=["hide-cell"]
if RUN == "recorded":
    photographs = leads.loc[["standard", "weighted"]].swaplevel()
    assert (photographs["low"] < 0).all()
    assert (photographs.loc["LearnedMixin", "high"] < -10).all()
    assert (photographs.loc["ReBias", "lead"] > 0).all()
    assert (photographs.loc[["MS", "random texture"], "high"] < 0).all()
    assert not photographs.loc[["RUBi", "ReBias", "random features"], "clear"].any()
    shifted = leads.loc[["sketchy", "cue-conflict"]].query("clear")
    assert [method for _, method in shifted.index] == ["LearnedMixin"] * 2
    assert (shifted["high"] < 0).all()
    assert (photographs["high"] - photographs["low"]).min() > 3
    assert (over_control["low"] < 0).all()
    assert list(over_control.index[over_control["high"] < 0]) == [
        "standard",
        "weighted",
    ]

# %% [markdown]
# On the photographs, **no method beats vanilla** by more than the noise. ReBias has the best mean,
# with a lead of about the published size, but it cannot be told from vanilla, and nor can RUBi.
# LearnedMixin loses by a wide margin, and the stand-in by a few points, as LearnedMixin and
# StylisedIN do in the published table. **MS loses** by more than the noise, to vanilla and also to
# its control. Resampling random pixels does no clear harm, so the harm comes from choosing them by
# the gradient. On the shifted sets, the only differences that exceed the noise are two more losses
# for LearnedMixin.

# %% [markdown]
# ### Shape bias, on very few images
#
# Equation (9.1) needs images whose shape *and* texture are classes that the model knows. Most of
# Geirhos and colleagues' textures come from clocks, ovens and other things that our networks cannot
# name, so those images can never count for texture. Counting them would flatter every model. That
# leaves the dogs, cats and birds that wear one another's textures.

# %% tags=["hide-input"]
if "cue-conflict" in found.labels:
    shape = found.labels["cue-conflict"]
    usable = np.sum((found.textures >= 0) & (found.textures != shape))
    print(f"Usable images: {usable} of {len(shape)}. The models of seed 0:")
    biases = scores.query("score == 'shape bias'").set_index("method")
    columns = ["value", "low", "high", "images"]
    assert RUN != "recorded" or (biases["high"] - biases["low"]).min() > 0.3
    print(biases.query("seed == 0")[columns].rename_axis(None).round(2).to_string())

# %% [markdown]
# The last column counts the answers that follow either cue, and each score rests on those alone.
# The intervals are far too wide to rank the methods. Nor are these values comparable with Geirhos
# and colleagues', which come from 16 classes and 1,200 conflicting images.
#
# ## What this shows, and what it does not
#
# Weighted accuracy, shifted test sets and shape bias can each expose a shortcut that standard
# accuracy hides. On the striped shapes, they did. On photographs, our run **does not reproduce**
# the published advantage of MS, but it is too small to refute it.
#
# - **The networks are undertrained.** A remedy makes the training task harder, which may cost
#   most when training is short. The published networks were wider, and trained far longer.
# - **Small images have little texture.** Shrinking a photograph removes much of the fine pattern
#   that the remedies are aimed at.
# - **The noise is as large as the published gains.** With three seeds and a few hundred images in a
#   set, a true lead of a point or so would go unnoticed.
# - **Only vanilla was tuned**, and only a little. Another $\rho$ might suit MS better.
#
# For your own images, carry over the method: report a weighted or shifted score beside the standard
# one, a trivial baseline beside both, and an interval for every difference that you claim.
# [Chapter 13](13_audit_your_model.ipynb) audits an image model of your own. The next part, from
# [chapter 10](10_data_bias.ipynb), holds the input still and questions the training set.
#
# ## Exercises
#
# **Exercise 9.1.** Suppose that the validation set of striped shapes had rate 1, like the training
# set. What weighted accuracy would the network that follows the stripes get?
#
# <details><summary>Solution</summary>
#
# It would get a perfect score. The two cells with the unusual stripes would be empty, so (9.3)
# would average over the two cells in which the shortcut is right. The same happens whenever the
# unusual cells have fewer than 10 images. Weighting can amplify evidence that a validation set
# holds, but it cannot create any. A cue-conflict set can.
#
# </details>

# %% tags=["hide-cell"]
usual = texture == y
follows_stripes = texture[usual]
assert images.weighted_accuracy(y[usual], follows_stripes, cluster[usual]).value == 1

# %% [markdown]
# **Exercise 9.2.** A feature's **receptive field** is the part of the image that can affect it.
# Measure it for one of the last features of `train.bagnet18` and of `train.resnet18`, from the
# gradient with respect to a 64 × 64 image. Could BagNet tell our circles from our triangles without
# the stripes?
#
# <details><summary>Solution</summary>
#
# BagNet's feature sees 5 × 5 pixels, and ResNet's the whole image. Yet BagNet has something to go
# on, since a patch that small can hold a corner, and circles have none. A model that is built to
# see only texture also sees local shape, and a method that steers away from it gives up both. The
# smaller the image, the more of an object fits into the patch.
#
# </details>


# %% tags=["hide-cell"]
def receptive_field(build):
    before_pooling = torch.nn.Sequential(*list(build(classes=2, width=8).eval())[:-3])
    x = torch.randn(1, 3, 64, 64, generator=torch.Generator().manual_seed(0))
    before_pooling(x.requires_grad_())[0, :, 1, 1].sum().backward()
    return int(x.grad.abs().sum(dim=(0, 1, 2)).count_nonzero())


assert receptive_field(train.bagnet18) == 5
assert receptive_field(train.resnet18) == 64

# %% [markdown]
# **Exercise 9.3.** The figure makes many comparisons at once. If no method differed from vanilla,
# how many 95% intervals would you expect to leave out zero? Widen the intervals so that the chance
# of even one such false alarm is at most 5%. Which differences remain?
#
# <details><summary>Solution</summary>
#
# Up to one in twenty, so about one in our figure. With $m$ comparisons, intervals at the level
# $1 - 0.05/m$ keep the chance of any false alarm to at most 5%. This is Bonferroni's correction.
# The cell below lists the differences that survive it.
#
# </details>

# %% tags=["hide-cell"]
level = 1 - 0.05 / len(leads)
for score, method in leads.index:
    lead, low, high = found.difference(method, "vanilla", score, level=level)
    if low > 0 or high < 0:
        print(f"{method}, {score}: {100 * lead:+.1f} points")
