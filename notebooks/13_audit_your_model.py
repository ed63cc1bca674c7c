# %% [markdown]
# # 13. Audit your model
#
# You have a classifier that scores well, and a suspicion: it may lean on something that should not
# matter, such as the hospital that filed a record or the colour of a photograph. *How much of its
# accuracy rests on that, can you train it out, and what does that cost?*
#
# This chapter is a template. Change the settings cell, and run the rest. It goes from an audit to a
# remedy to a second audit twice: for a scikit-learn pipeline on a table, and for a torch network on
# images. With no data of yours, both run on built-in examples. Paragraphs that begin *In the
# example* describe the results on this page, and the rest holds for your data too.

# %% tags=["install", "hide-input"]
# Installs the book's package where it is missing, as on Colab.
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

source = ""
if not all(map(find_spec, ["spurious_utils"])):
    if Path("../spurious_utils").is_dir():
        source = Path("..").resolve().as_uri()
    if not source:
        raise ModuleNotFoundError(
            "This copy of the book names no repository to install from. Get the "
            "book's files, then run: %pip install '/path/to/the/book'"
        )
    requirement = f"spurious-utils @ {source}"
    subprocess.run([sys.executable, "-m", "pip", "install", requirement], check=True)

# %% [markdown]
# ## Your settings

# %%
# A table, with one row for each case. With no train_file, the example is used.
train_file = None  # such as "patients.csv": CSV, TSV or xlsx
test_file = None  # rows never trained on; with None, 30% of train_file are held out
read_options = {}  # for read_table if it asks, such as {"sheet": "2024"}
label = "income"  # the column to predict
suspects = ["sex", "race", "age"]  # columns that should not change the answer
ignore = ["fnlwgt"]  # columns that the model must not get, such as an ID
list_up_to = 12  # a numeric suspect with more values than this becomes a range
own_pipeline = None  # a fitted scikit-learn model; with None, one is trained here
flips_file = None  # such as "flips.csv", to save the rows that flip

# Images, in one subfolder for each class. Skipped if you give only a table.
image_folder = None  # such as "pets", which holds pets/cat and pets/dog
test_folder = None  # images never trained on; with None, 30% are held out
image_size = 32  # your images are scaled and cropped to squares of this side
changes = {  # x is a tensor (images, 3, height, width), with values from 0 to 1
    "red and blue swapped": lambda x: x.flip(1),
    "grey": lambda x: x.mean(1, keepdim=True).expand_as(x),
}
own_network = None  # a trained torch module; with None, one is trained here
epochs, learning_rate = 4, 0.005

seed = 0

# %% [markdown]
# The suspects and the changes are the one thing that no program can choose for you. Together they
# make the *spurious set*: all the versions of a case that you say deserve the same label. Name only
# what leaves the label alone. Turning a photograph grey is fair if you sort cats from dogs, and
# unfair if you sort ripe fruit from unripe.
#
# **Choose the set without looking at the held-out cases.** A set that was trimmed until few of them
# flip gets a low bound that is simply false, as a model that was trained on them would.
#
# ### If you have a trained model
#
# Load it in the settings cell, and give both files or both folders. The first is for the remedy to
# train on. The second must hold cases that played no part in training or choosing your model, and
# only you can know that. Your model is copied before any training, and stays as it is.
#
# - **`own_pipeline`** gets a DataFrame of every column but the label and those in `ignore`, with
#   NaN for an empty cell. So it must do its own encoding, as a scikit-learn `Pipeline` does. For
#   example, write `import joblib`, then `own_pipeline = joblib.load(path)`.
# - **`own_network`** gets tensors like `x` above. It returns a score for each class, in the sorted
#   order of the subfolders' names. If it expects standardised pixels, put torchvision's `Normalize`
#   in front of it, in a `Sequential`. Set `image_size` to the size it was trained on, and lower
#   `learning_rate`, say to 0.0001.
#
# For any other model, or for an audit with no remedy, one call is enough:
# `audit(predict, X, y, spurious=...)`, where `predict` is a function from rows to labels.

# %%
from copy import deepcopy
from importlib import import_module
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from IPython.display import display
from PIL import ImageOps
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from spurious_utils import data, plots
from spurious_utils.shortcuts import Transforms, audit, observed_set

plots.use_style()
# A dollar sign in your data is a dollar sign, and does not start a formula.
plt.rcParams["text.parse_math"] = False
pd.set_option("display.html.use_mathjax", False)

# %% [markdown]
# ## A table
#
# ### Read it
#
# `read_table` takes [files as people save them](../book/your-tables.md), and says what it decided.
# Rows with no label are left out. If several rows come from one person or one site, split the file
# yourself, so that all of them fall on the same side.

# %% tags=["hide-input"]
if own_pipeline is not None and None in (train_file, test_file):
    raise ValueError(
        "With own_pipeline, set train_file and, to unseen rows, test_file."
    )
if train_file is None and test_file is not None:
    raise ValueError("test_file needs a train_file. Put a single file in train_file.")
if flips_file is not None and any(
    Path(file).expanduser().resolve() == Path(flips_file).expanduser().resolve()
    for file in filter(None, [train_file, test_file])
):
    raise ValueError("flips_file would replace your data. Give it another name.")

if train_file is None:
    adult = data.load_adult().frame
    adult["income"] = np.where(adult.pop("label") == 1, "high", "low")
    is_training = adult.pop("split") == "train"
    tables = [adult[is_training], adult[~is_training]]
else:
    tables = [data.read_table(train_file, **read_options)]
    if test_file is not None:
        tables.append(data.read_table(test_file, like=tables[0], **read_options))
    # An encoder needs one type for a column, whichever file has its empty cells.
    text = {name for table in tables for name in table.select_dtypes(exclude="number")}
    for table in tables:
        for name in text & set(table):
            table[name] = table[name].astype(object).where(table[name].notna(), np.nan)

names = list(tables[0].columns)
suspects, ignore = (
    [x] if isinstance(x, str | int) else list(x or []) for x in (suspects, ignore)
)
named = [label, *suspects, *ignore]
if unknown := [name for name in named if name not in names]:
    raise ValueError(f"The settings name {unknown}, but the columns are {names}.")
if len(set(named)) < len(named):
    raise ValueError(f"Name a column once among label, suspects and ignore: {named}.")
if absent := [name for name in names if name not in [*tables[-1], *ignore]]:
    raise ValueError(f"test_file lacks the columns {absent}. Add them, or ignore them.")
if not suspects or len(named) == len(names):
    raise ValueError("Name at least one suspect, and leave a column that is not one.")

for file, table in zip([train_file, test_file], tables, strict=False):
    for note in table.attrs.get("notes", []):
        print(f"{Path(file).name}: {note}")
    if unlabelled := table[label].isna().sum():
        print(f"{Path(file).name}: rows left out for having no label: {unlabelled}")
tables = [table.dropna(subset=[label]) for table in tables]
if len(tables) == 1:
    tables = train_test_split(tables[0], test_size=0.3, random_state=seed)

training, held_out = tables
features = [name for name in names if name not in [label, *ignore]]
X_train, X_held = training[features], held_out[features]
y_train, y_held = (table[label].infer_objects().to_numpy() for table in tables)
roles = dict.fromkeys(suspects, "suspect") | dict.fromkeys(ignore, "ignored")
print(f"{len(training):,} rows to train on, and {len(held_out):,} held out")
pd.DataFrame(
    {
        "role": [(roles | {label: "label"}).get(name, "") for name in names],
        "read as": ["numbers" if t.kind in "fiu" else "text" for t in training.dtypes],
        "values": training.nunique(),
        "empty": training.isna().sum(),
    }
)

# %% [markdown]
# Check this table before you go on. A column with a value of its own in every row is probably an
# ID, and belongs in `ignore`. A column of numbers that was read as text may hold a stray word.
#
# *In the example*, the table is [Adult](../book/data.md), from the 1994 US census, and the task is
# to tell who earns over 50,000 dollars a year. We ignore `fnlwgt`, a sampling weight. Sex, race and
# age really are related to income in these data. Calling them spurious is a decision about what the
# model may use, of the kind that a lender might have to make.
#
# ### The model and the spurious set
#
# Unless you gave your own, we train an ordinary pipeline. It fills and scales the numbers, turns
# each category into a 0/1 column, and ends in logistic regression.


# %%
def new_pipeline(without=()):
    used = ~X_train.columns.isin(without)
    numeric = X_train.columns.isin(X_train.select_dtypes("number").columns)
    fill = SimpleImputer(strategy="median", keep_empty_features=True)
    encode = OneHotEncoder(handle_unknown="infrequent_if_exist", max_categories=50)
    prepare = make_column_transformer(
        (make_pipeline(fill, StandardScaler()), used & numeric),
        (encode, used & ~numeric),
    )
    return make_pipeline(prepare, LogisticRegression(max_iter=1000))


pipeline = own_pipeline
if pipeline is None:
    pipeline = new_pipeline().fit(X_train, y_train)

spurious = observed_set(X_train, suspects, list_up_to=list_up_to)
spurious

# %% [markdown]
# `observed_set` lets the suspects take, in any combination, the values that they have in the
# training rows. Text is listed as `Values`, and an empty cell counts as a value. So are numbers
# with at most `list_up_to` different values, such as flags and codes. Other numbers range from
# their lowest to their highest in a `Box`. `Combined` allows both kinds of change at once, since a
# row may survive each alone and still fall to the pair. All of this comes from the training rows,
# since the guarantee needs a set in whose choice the held-out rows played no part.
#
# ### The first audit


# %% tags=["tolerance-0.01"]
def audit_table(model, within=spurious):
    return audit(model, X_held, y_held, spurious=within, batch_size=20_000, seed=seed)


report = audit_table(pipeline)
report

# %% [markdown]
# Each held-out row gets one of four verdicts. It is *wrong* as it stands, or it was seen to *flip*
# from right to wrong, or it is proved *safe* from every change in the set, or it stays *unknown*.
# The share that can be flipped is $c(\theta)$ of [chapter 5](05_estimating_c.ipynb).
#
# | Term | What it counts | How far to trust it |
# |---|---|---|
# | `error` | Wrong rows | A measurement, with the usual sampling noise |
# | `c_lower` | Flipped rows | Only a lower bound: high shows a fault, and low proves nothing |
# | `c_upper` | Flipped and unknown rows | Proved: no more of these rows can be flipped |
# | `phi` | An allowance for sampling | It halves with four times the rows |
# | `bound` | `error` + `c_upper` + `phi` | **The guarantee.** At 1 it is *vacuous*, or empty |
#
# The guarantee is equation (5.4). Take new cases from the same source, and let anyone change their
# suspects within the set, however spitefully, while the labels stay. The error rate is then at most
# `bound`, unless the held-out rows were a misleading sample, which has a chance of at most 5%.
# It holds only if those rows played no part in choosing the model or the spurious set.
#
# Two notes often appear under a report.
#
# - **No verifier applies.** Over a range, the audit can prove rows safe for a linear model, one
#   tree or a ReLU network, but not for a forest or boosted trees. Listed values are exact for any
#   model, so raise `list_up_to` until every suspect is listed, rounding the column in your file if
#   need be. The guarantee then covers those values alone.
# - **Rows have values outside the set.** A held-out row has a new category, or a number that is
#   empty or out of range. That row is audited like any other. But no *other* row is tried with its
#   value, so the guarantee does not cover that change. If you then change the set, audit it on
#   fresh rows.
#
# You need not take the report on trust. The model itself must get every flipping input wrong, and
# no random member of the set may flip a safe row.

# %%
rng = np.random.default_rng(seed)
flipped, safe = report.flipped_rows, report.verdict == "safe"

if len(flipped):
    assert (pipeline.predict(report.flipping_inputs) != y_held[flipped]).all()
for _ in range(5):
    assert (pipeline.predict(spurious.draw(X_held, rng)) == y_held)[safe].all()

# %% [markdown]
# ### What flips, and why
#
# Here are the first rows that flip. Read a few of yours. If a changed row really deserves another
# label, the fault lies in your spurious set and not in the model. Mend the set, and audit it on
# rows that you have not read: these have now helped to choose it.

# %% tags=["hide-input"]
changed = report.flipping_inputs[suspects].add_suffix(", changed")
changed.insert(len(suspects), "prediction", report.flipped_to)
flips = pd.concat([held_out.iloc[flipped], changed], axis=1)
if flips_file is not None:
    data.write_table(flips, flips_file)
pd.concat([held_out.iloc[flipped][[*suspects, label]], changed], axis=1).head(4)

# %% [markdown]
# To see which suspect does the damage, audit each alone.

# %% tags=["hide-input"]
COLOURS = {
    "wrong": plots.COLORS["source error"],
    "flipped": plots.COLORS["error + c"],
    "unknown": plots.COLORS["unknown"],
    "phi": plots.PALETTE["yellow"],
}


def draw_reports(reports, parts=tuple(COLOURS)):
    """Draw each (name, report) as a bar made of these parts."""
    figure, ax = plt.subplots(figsize=(6, 1.2 + 0.4 * len(reports)))
    places, end = range(len(reports)), np.zeros(len(reports))
    for part in parts:
        shares = [
            r.phi if part == "phi" else np.mean(r.verdict == part) for _, r in reports
        ]
        shares = np.minimum(shares, 1 - end)
        name = part if shares.any() else None
        ax.barh(places, shares, 0.6, end, color=COLOURS[part], lw=0, label=name)
        end += shares
    ax.set_yticks(places, [name for name, _ in reports])
    ax.set(xlabel="share of held-out cases", xlim=(0, max(1.05 * end.max(), 0.05)))
    ax.invert_yaxis()
    if end.any():
        figure.legend(loc="outside upper center", ncols=4)
    return figure


alone = {
    name: audit_table(pipeline, observed_set(X_train, [name], list_up_to=list_up_to))
    for name in suspects
}
plots.show(
    draw_reports([*alone.items(), ("all together", report)], ["flipped", "unknown"]),
    "The share of rows that flip when each suspect changes alone, and when all do.",
)

# %% [markdown]
# *In the example*, age flips the most rows, and the three together flip far more than any one.
# The audit goes to the ends of a range, so some changed rows are far-fetched: a worst case need not
# be a likely one.
#
# ### Two remedies, and the second audit
#
# [Chapter 6](06_synthetic_remedies.ipynb) found that remedies which are told the shortcut do far
# better than those which guess it. Two of them need nothing but a second `fit`.
#
# - **Scramble** the suspects. Replace each training row by a random member of its set, so that they
#   say nothing about the label. This is augmentation, and it suits any pipeline.
# - **Drop** the suspects. That makes $c(\theta)$ zero, but the pipeline has to be rebuilt without
#   them, so we do it only for ours.

# %%
scrambled = spurious.draw(X_train, np.random.default_rng(seed))
remedies = {"scrambled": clone(pipeline).fit(scrambled, y_train)}
if own_pipeline is None:
    remedies["dropped"] = new_pipeline(without=suspects).fit(X_train, y_train)

table_reports = {"original": report}
table_reports |= {name: audit_table(model) for name, model in remedies.items()}


# %% tags=["hide-input", "tolerance-0.01"]
def compare(reports, y_train, y_held):
    """Tabulate the reports, with the error that each adds to the original's."""
    commonest = pd.Series(y_train).mode()[0]
    print(
        f"Error of always giving the commonest label: {np.mean(y_held != commonest):.3f}"
    )
    rows = {}
    for name, r in reports.items():
        added = (r.verdict == "wrong") * 1 - (reports["original"].verdict == "wrong")
        rows[name] = {
            "error": r.error,
            "cost": added.mean(),
            "±": 1.96 * added.std() / np.sqrt(len(added)),
            "c_lower": r.c_lower,
            "c_upper": r.c_upper,
            "bound": np.ceil(1000 * r.bound)
            / 1000,  # a guarantee is never rounded down
        }
        for note in r.notes:
            if name != "original" and note not in reports["original"].notes:
                print(f"{name}: {note}")
    return pd.DataFrame(rows).T.round(3)


table_summary = compare(table_reports, y_train, y_held)
table_summary

# %% tags=["hide-input"]
plots.show(
    draw_reports(table_reports.items()),
    "One bar for the original pipeline and one for each remedy. A bar is as long as the "
    "bound, and is made of the wrong, flipped and unknown rows and phi.",
)

# %% [markdown]
# `cost` is the error that a remedy adds on unchanged rows, and `±` gives a rough 95% interval for
# it, from comparing the two models row by row. The interval covers the choice of held-out rows, and
# not the luck of training. A remedy is worth its cost if the shift that you fear may really come.
#
# **A remedy can make things worse.** If the suspects carry information that no other column has,
# the error can rise by more than $c(\theta)$ falls, and the bound goes up. Scrambling can even add
# flips. That is why there is a second audit: keep the original unless it says otherwise.
#
# Look at the printed line too. A model that always gives one answer has $c(\theta) = 0$, so a
# remedy whose error comes near that line has cured the model by making it useless.
#
# *In the example*, both remedies remove nearly all the flips and more than halve the bound, for
# less than a point of accuracy. Scrambling leaves a few, because training gives small accidental
# weights even to noise. So low a cost suggests that other columns say much of what the suspects
# said. Exercise 13.1 follows that up.

# %% tags=["hide-cell"]
# Checks of what the text says about the example. Other settings skip them.
table_is_example = train_file is None and (
    (label, suspects, ignore, list_up_to, seed)
    == ("income", ["sex", "race", "age"], ["fnlwgt"], 12, 0)
)
if table_is_example:
    assert max(alone, key=lambda name: alone[name].c_lower) == "age"
    assert report.c_lower > 1.3 * alone["age"].c_upper
    assert report.flipping_inputs["age"].isin([17, 90]).mean() > 0.5
    cured = table_summary.drop("original")
    assert (cured["bound"] < report.bound / 2).all()
    assert cured["cost"].between(0, 0.01).all()
    assert (
        0 == cured.loc["dropped", "c_upper"] < cured.loc["scrambled", "c_lower"] < 0.02
    )

# %% [markdown]
# ## Images
#
# This half is skipped if you gave only a table. It needs PyTorch. If that is missing, the next
# cell says what to install.

# %%
with_images = image_folder is not None or train_file is None
if with_images:
    # Imported here, and by name, so that the install cell and a table need no PyTorch.
    train = import_module("spurious_utils.train")
    torch = import_module("torch")

# %% [markdown]
# ### Read them, and look at the changes
#
# All the images are held in memory, at 12 bytes a pixel: 10,000 of side 64 take half a gigabyte.
# For more than fits, use a random sample here, and see [image runs](../book/image-runs.md) for
# training from disk.

# %% tags=["hide-input"]
if own_network is not None and None in (image_folder, test_folder):
    raise ValueError(
        "With own_network, set image_folder and, to unseen images, test_folder."
    )
if image_folder is None and test_folder is not None:
    raise ValueError("test_folder needs an image_folder. Put a single folder there.")


def inked(grey, digit, seed):
    y = (digit >= 5).astype(np.int64)
    x = data.paint(grey, 1)  # orange
    blue = data.shortcut_colours(y, rate=0.98, seed=seed) == 0
    x[blue] = x[blue, ::-1]
    return x, y


def pixels(files):
    x = np.empty((len(files), 3, image_size, image_size), dtype=np.float32)
    for i in range(len(files)):
        square = ImageOps.fit(files.read(i), (image_size, image_size))
        x[i] = np.asarray(square).transpose(2, 0, 1) / 255
    return x, files.labels


if with_images:
    if image_folder is None:
        classes, mnist = ["0 to 4", "5 to 9"], data.load_mnist()
        parts = [inked(*mnist[:2], seed), inked(*mnist[2:], seed + 1)]
    else:
        inside = sorted(
            p.name for p in Path(image_folder).expanduser().glob("*") if p.is_dir()
        )
        classes = [name for name in inside if not name.startswith((".", "__MACOSX"))]
        if len(classes) < 2:
            raise ValueError(
                f"{image_folder} must be a folder with a subfolder for each class."
            )
        files = data.load_image_folder(image_folder, classes=classes)
        if test_folder is None:
            split = train_test_split(
                range(len(files)), test_size=0.3, random_state=seed
            )
            parts = [pixels(files[positions]) for positions in split]
        else:
            parts = [
                pixels(files),
                pixels(data.load_image_folder(test_folder, classes=classes)),
            ]

    (images_train, labels_train), (images_held, labels_held) = parts
    counts = [np.bincount(y, minlength=len(classes)) for _, y in parts]
    display(pd.DataFrame(counts, ["to train on", "held out"], classes).T)

# %% tags=["hide-input"]
if with_images:
    shown = np.random.default_rng(seed).permutation(len(images_held))[:8]
    versions = [("as it is", torch.tensor(images_held[shown]))]
    versions += [
        (name, change(versions[0][1].clone())) for name, change in changes.items()
    ]

    figure, panels = plt.subplots(
        len(versions), figsize=(5.6, len(versions)), squeeze=False
    )
    for ax, (name, x) in zip(panels.flat, versions, strict=True):
        ax.imshow(
            np.dstack(np.asarray(torch.as_tensor(x))).transpose(1, 2, 0).clip(0, 1)
        )
        ax.set_title(name, loc="left")
        ax.axis("off")
    plots.show(
        figure, "Some held-out images as they are, and after each suspect change."
    )

# %% [markdown]
# Would you give every image in a column the same label? If not, mend `changes` first. Each change
# must be a fixed function, with no randomness, or nothing can be proved about it. They are tried
# one at a time, so list a pair as a change of its own if it matters. Some others to try:
#
# | Suspect | Change |
# |---|---|
# | Which way the subject faces | `lambda x: x.flip(3)` |
# | Exposure | `lambda x: 0.6 * x` |
# | A caption in the bottom four rows | `lambda x: x.index_fill(2, torch.arange(-4, 0), 0)` |
# | Fine texture | `lambda x: torch.nn.AvgPool2d(3, 1, 1)(x)` |
#
# *In the example*, the task is [chapter 1](01_shortcut_problem.ipynb)'s: is a handwritten digit low
# or high? We planted a shortcut, so that 98% of the low digits are blue and 98% of the high ones
# orange. Swapping red and blue turns each ink into the other.
#
# ### The first audit
#
# Unless you gave your own network, we train a narrow ResNet-18 from scratch. It is a small stand-in
# that trains in seconds. Real photographs need more epochs, or better, a network of your own.

# %% tags=["tolerance-0.15"]
plan = dict(epochs=epochs, learning_rate=learning_rate, schedule="cosine", seed=seed)
if with_images:
    network = own_network
    if network is None:
        network = train.resnet18(classes=len(classes), width=8, seed=seed)
        train.fit(network, (images_train, labels_train), **plan)

transforms = Transforms(changes.values())


def audit_images(model, within=transforms):
    held = images_held, labels_held
    return audit(model, *held, spurious=within, batch_size=100, seed=seed)


if with_images:
    image_report = audit_images(network)
    display(image_report)

# %% [markdown]
# The terms mean what they did for the table. A list of changes can be tried in full, so the audit
# is exact for any network, however large.
#
# *In the example*, the network is nearly always right, and most of its right answers flip.
#
# ### The remedy, and the second audit
#
# An image has no column to drop. So we go on training a copy of the network by *adversarial
# training*: each step uses whichever version of each image the network finds hardest. The method
# takes the same object as the audit.

# %% tags=["tolerance-0.15"]
if with_images:
    remedied = deepcopy(network)
    method = train.AdversarialTraining(transforms)
    train.fit(remedied, (images_train, labels_train), method=method, **plan)

    image_reports = {"original": image_report, "adversarial": audit_images(remedied)}
    image_summary = compare(image_reports, labels_train, labels_held)
    display(image_summary)

# %% tags=["hide-input"]
if with_images:
    plots.show(
        draw_reports(image_reports.items()),
        "One bar for the original network and one for the remedied one. A bar is as long as "
        "the bound, and is made of the wrong, flipped and unknown images and phi.",
    )

# %% [markdown]
# The copy has had more training than the original, which can hide some of the cost or even make it
# negative. This is also one seed: change `seed` and run again before you trust a small difference.
#
# *In the example*, the bound falls to a fraction of what it was, and the error rises by a few
# points. That rise is to be expected. The colour really did predict the label in the source, and
# the network now has to read the handwriting.

# %% tags=["hide-cell"]
# Checks of what the text says about the example. Other settings skip them.
images_are_example = (image_folder, train_file) == (None, None) and (
    (list(changes), epochs, learning_rate, seed)
    == (["red and blue swapped", "grey"], 4, 0.005, 0)
)
if images_are_example:
    assert (
        image_report.exact and image_report.error < 0.03 and image_report.c_lower > 0.5
    )
    assert image_reports["adversarial"].bound < image_report.bound / 4
    assert 0.005 < image_summary.loc["adversarial", "cost"] < 0.07

# %% [markdown]
# ## What an audit does not show
#
# - **Shortcuts that you did not name.** The guarantee covers your spurious set and nothing else.
#   Other columns may carry the same information, and other changes may do the same harm.
# - **Any other kind of shift.** New patients may be sicker, or a new camera may see different
#   things. If you have labelled cases from where the model will be used, measure the error there:
#   `audit` takes them as `X_target` and `y_target`.
# - **Fairness.** A model that never reads a column can still treat its groups very differently.
# - **What will happen.** The bound is for the worst shift in the set. A real one may be far milder.
# - **Anything, if the held-out cases are not fresh.** They must be independent of each other and
#   of training. Near copies on both sides of the split break that. So does changing the settings
#   until the bound looks good: keep some cases back for one last audit.
#
# When you report a result, give the spurious set, the number of held-out cases, the error and the
# bound. To ask instead whether flaws in the *training data* could change a prediction, go on to
# [chapter 14](14_certify_your_table.ipynb).
#
# ## Exercises
#
# **Exercise 13.1.** In the example, the pipeline that dropped `sex` has $c(\theta) = 0$. Which
# other column gives a person's sex away? Audit a change to that column.
#
# <details><summary>Solution</summary>
#
# `relationship` has the values Husband and Wife. Swapping them flips some right answers of the
# cured pipeline. The second audit was correct, but for a set that left this *proxy* out. The
# pipeline also still predicts a high income more than twice as often for men as for women.
#
# </details>


# %% tags=["hide-cell", "tolerance-0.01"]
def swap_spouses(X):
    role = X["relationship"]
    X["relationship"] = role.mask(role == "Husband", "Wife").mask(
        role == "Wife", "Husband"
    )
    return X


if table_is_example:
    proxy = audit_table(remedies["dropped"], Transforms([swap_spouses]))
    says_high = remedies["dropped"].predict(X_held) == "high"
    men, women = (says_high[X_held["sex"] == sex].mean() for sex in ["Male", "Female"])
    assert proxy.c_lower > 0.015 and men > 2 * women
    print(f"c = {proxy.c_lower:.3f}; high for {men:.1%} of men, {women:.1%} of women")

# %% [markdown]
# **Exercise 13.2.** The allowance is $\phi = \sqrt{\ln(1/\delta) / 2n}$, for $n$ held-out cases and
# a chance $\delta = 0.05$ of failure. How many cases bring it down to 0.02? And how many if you
# will audit 20 remedies, fixed in advance, and report the best bound?
#
# <details><summary>Solution</summary>
#
# Solving for $n$ gives $\ln(20) / (2 \times 0.02^2)$, so 3,745 cases. The best of 20 bounds is the
# one most likely to have been lucky. Give each audit `delta=0.05 / 20`, and all 20 hold together
# with probability at least 0.95. That takes 7,490 cases, only twice as many. In the same way, use
# `delta=0.05 / 3` to choose among the three pipelines above.
#
# </details>

# %% tags=["hide-cell"]
from spurious_utils.theory import phi_finite

for cases, delta in [(3745, 0.05), (7490, 0.05 / 20)]:
    assert (
        phi_finite(1, cases, delta=delta)
        <= 0.02
        < phi_finite(1, cases - 1, delta=delta)
    )

# %% [markdown]
# **Exercise 13.3.** It seems that a network which copes with grey images cannot depend on colour.
# In the example, train on randomly greyed images, with `train.Augmentation`. Audit the result with
# "grey" as the only change, and then with both changes.
#
# <details><summary>Solution</summary>
#
# The first audit looks good, and the second finds several times as many flips. The network has
# learnt to read the handwriting when there is no colour, and still trusts colour when there is
# some. Taking a cue away is a weaker test than making it lie.
#
# </details>

# %% tags=["hide-cell", "tolerance-0.15"]
if images_are_example:
    only_grey, half_cured = Transforms([changes["grey"]]), deepcopy(network)
    method = train.Augmentation(only_grey)
    train.fit(half_cured, (images_train, labels_train), method=method, **plan)
    narrow, wide = audit_images(half_cured, only_grey), audit_images(half_cured)
    assert narrow.c_upper < 0.1 and wide.c_lower > 2.5 * narrow.c_upper
    print(f"c = {narrow.c_upper:.2f} for grey alone, and {wide.c_lower:.2f} for both")
