# %% [markdown]
# # 12. Tighter proofs and counterexamples
#
# Two boats float in a harbour, and one mast is a metre taller than the other. The tide moves each
# boat up and down by three metres. An observer who notes only the range of each masthead finds that
# the ranges overlap, and cannot say which is higher. Yet the taller mast is always higher, because
# both boats ride the same tide.
#
# The interval method of [chapter 10](10_data_bias.ipynb) is that observer. This chapter asks: *can
# we compare two splits under the same change to the data, and when the proof still fails, can we
# show the change that breaks the prediction?* The slides list such counterexamples as future work.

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

# %%
import matplotlib.pyplot as plt
import numpy as np
from sklearn.tree import DecisionTreeClassifier, plot_tree

from spurious_utils import plots
from spurious_utils.data import load_compas
from spurious_utils.experiments import load_result
from spurious_utils.experiments.published import COMPAS_GROUPS
from spurious_utils.trees import Flip, Missing, certify, find_budgets, possible_splits

plots.use_style()
compas = load_compas()
X, y, X_test = compas.X_train, compas.y_train, compas.X_test
priors = X["Number_of_Priors"]

# %% [markdown]
# ## Why intervals lose so much
#
# One side of a split has $n_y$ rows of class $y$. Write $\mathbf{n}$ for the vector of these
# counts, and $n$ for their sum. The side's score, $n$ times its Gini impurity, is
#
# $$
# F(\mathbf{n}) = n - \frac{\lVert \mathbf{n} \rVert^2}{n}. \tag{12.1}
# $$
#
# Take COMPAS with 1% missing rows. The best split, which we call the **reference**, is a threshold
# on the number of priors. As its **rival** we take the threshold two higher. Their scores depend
# only on how many added rows fall in each **cell**: a side of the rival, a side of the reference,
# and a label. We draw many ways to fill the cells, and score both splits each time.


# %%
def score(counts):
    return counts.sum(-1) - (counts**2).sum(-1) / counts.sum(-1)


def sides(goes_left):
    return np.array(
        [np.bincount(y[side], minlength=2) for side in (goes_left, ~goes_left)]
    )


m = Missing(fraction=0.01).budget(len(y))
best = possible_splits(X, y, bias=Missing(0)).iloc[0]
reference, rival = sides(priors <= best["low"]), sides(priors <= best["low"] + 2)
assert best["column"] == "Number_of_Priors"

# %%
rng = np.random.default_rng(0)
weights = rng.gamma(0.3, size=(2000, 2, 2, 2))  # draw, rival, reference, label
weights[:, 1, 0] = 0  # no row is above the higher threshold and below the lower
weights /= weights.sum(axis=(1, 2, 3), keepdims=True)
added = np.floor(weights * rng.integers(m + 1, size=(2000, 1, 1, 1)))
reference_scores = score(reference + added.sum(axis=1)).sum(axis=1)
rival_scores = score(rival + added.sum(axis=2)).sum(axis=1)


def interval(counts):  # (10.2) and (10.3), for m missing rows
    n = counts.sum(axis=1, keepdims=True)
    low, high = counts / (n + m), (counts + m) / (n + m)
    return (n * low * (1 - high)).sum(), ((n + m) * high * (1 - low)).sum()


assert interval(rival)[0] < interval(reference)[1]
assert rival_scores.min() < reference_scores.max()  # even the true ranges overlap
assert (rival_scores > reference_scores).all()

# %% tags=["hide-input"]
boxes = {
    "The two intervals": (interval(reference), interval(rival)),
    "Close up: the observed ranges": [
        (scores.min(), scores.max()) for scores in (reference_scores, rival_scores)
    ],
}
figure, panels = plt.subplots(1, 2, figsize=(7, 3.5))
for axes, (title, (across, up)) in zip(panels, boxes.items(), strict=True):
    axes.fill_between(across, *up, color=plots.COLORS["interval"], alpha=0.25, lw=0)
    axes.scatter(reference_scores, rival_scores, s=2, color=plots.COLORS["tight"])
    axes.axline((up[0], up[0]), slope=1, color=plots.PALETTE["charcoal"], ls="--")
    axes.set(title=title, xlabel="reference's score", ylabel="rival's score")
plots.show(
    figure,
    "A slanted cloud of score pairs lies above the line of ties. The large rectangle "
    "of the two intervals crosses that line, and so does the smallest rectangle that "
    "holds the cloud.",
)

# %% [markdown]
# Each blue dot is one training set. The rival wins only below the dashed line, and no dot lies
# there. On the left, the rectangle of the two intervals reaches far across the line, since (10.2)
# spends the budget again for every factor and every side. But better intervals would not be enough.
# On the right, even the smallest rectangle round the dots crosses it. Its corner pairs the
# reference's worst training set with the rival's best one, though both ride the same tide.
#
# ## Tangents above, chords below
#
# Suppose that a side announces class probabilities $\pi$. For a row of class $y$ it pays the
# **Brier loss** $b_y(\pi) = \lVert \pi - e_y \rVert^2$, where $e_y$ has a 1 in place $y$ and 0
# elsewhere. The score is the least total that it can pay.
#
# <div class="admonition theorem">
#
# **Lemma 12.1 (tangents).** Let $p = \mathbf{n} / n$ be the side's class shares. For every $\pi$,
#
# $$
# \sum_y n_y \, b_y(\pi) = F(\mathbf{n}) + n \lVert p - \pi \rVert^2. \tag{12.2}
# $$
#
# So $F$ is *concave*: it lies below its tangents and above its chords. One more row raises it by
# between 0 and 2.
#
# </div>
#
# <details><summary>Proof</summary>
#
# Since $b_y(\pi) = 1 - 2 \pi_y + \lVert \pi \rVert^2$, the left side is
# $n (1 - 2\, p \cdot \pi + \lVert \pi \rVert^2)$, and $F(\mathbf{n}) = n (1 - \lVert p \rVert^2)$.
# Subtracting gives (12.2). Thus $F$ is the least of many linear functions, which makes it concave
# wherever $n > 0$, even if single counts are negative. Its slope in $n_y$ is $b_y(p)$, which lies
# between 0 and 2. ∎
#
# </details>
#
# If a side's rows change but it still announces the old $p$, it pays at least its new score. With
# $b_y$ short for $b_y(p)$, this upper bound, the *tangent*, has slope $b_y$ for adding a row of
# class $y$, $-b_y$ for removing one, and $b_{y'} - b_y$ for a flip to $y'$. The rival needs a bound
# from below.
#
# <div class="admonition theorem">
#
# **Lemma 12.2 (chords).** If at most $B$ changes touch a side with $n > 0$, its score ends at least
# at $F(\mathbf{n})$ plus, for each change, the slope in this table.
#
# | Change | Slope |
# |---|---|
# | Add class $y$ | $b_y \, n / (n + B)$ |
# | Flip $y$ to $y'$ | $b_{y'} - b_y - 2B / n$ |
# | Remove class $y$, if $B < n$ | $-b_y \, n / (n - B)$ |
#
# </div>
#
# <details><summary>Proof</summary>
#
# A change adds a vector $\Delta$ to the counts: $e_y$, $e_{y'} - e_y$ or $-e_y$. If it is made
# $t_\Delta$ times, the new counts are a weighted mean of the points $\mathbf{n} + B\Delta$, with
# weights $t_\Delta / B$, and of $\mathbf{n}$, with the rest. By concavity each change is worth at
# least $[F(\mathbf{n} + B\Delta) - F(\mathbf{n})] / B$ to the score, and (12.1) gives the three
# slopes. ∎
#
# </details>
#
# Where a side is empty, or removals could nearly empty it, the package uses $F \ge 0$ instead.


# %%
def tangent(counts):
    p = counts / counts.sum(-1, keepdims=True)
    return 1 - 2 * p + (p**2).sum(-1, keepdims=True)


def chord(counts, m):
    n = counts.sum(-1, keepdims=True)
    return tangent(counts) * n / (n + m)


# %% tags=["hide-input"]
side, more = np.array([40, 10]), np.arange(31)
true = score(side + more[:, None] * [0, 1])
above, below = (score(side) + more * s[1] for s in (tangent(side), chord(side, 30)))
assert (below <= true + 1e-9).all() and (true <= above + 1e-9).all()

figure, axes = plt.subplots(figsize=(5.2, 3))
axes.plot(
    more,
    above,
    "--",
    color=plots.PALETTE["vermilion"],
    label="tangent, for the reference",
)
axes.plot(more, true, color=plots.PALETTE["charcoal"], label="score")
axes.plot(
    more, below, ":", lw=2, color=plots.PALETTE["blue"], label="chord, for the rival"
)
axes.set(xlabel="added rows of class 1", ylabel="score")
axes.legend()
plots.show(figure, "A concave curve between its tangent above and its chord below.")

# %% [markdown]
# The two lines part because this side, with counts 40 and 10, is small beside the budget. For
# thousands of rows they almost coincide. And straight lines add up row by row, which lets us give
# both splits the same rows.
#
# <div class="admonition theorem">
#
# **Proposition 12.3 (the duel).** For a change to one row, let its *gain* be the reference's
# tangent slope minus the rival's chord slope, on the sides where that row lies. If the rival's
# score exceeds the reference's by more than the largest total gain that the budgets allow, the
# learner never chooses the rival.
#
# </div>
#
# <details><summary>Proof</summary>
#
# By the two lemmas, the changed rival's score minus the changed reference's is at least the
# original difference minus the sum of the gains. That is positive, so the reference is strictly
# better. It is on offer if its gap is too wide for added rows to close, and we use only such
# references. If removals empty one of its sides, its score is that of not splitting, which by
# concavity no split exceeds; so the difference could not have been positive. ∎
#
# </details>
#
# For missing rows, the largest total gain puts all $m$ rows in the best cell. Two thresholds on one
# feature leave a cell that no row can lie in, so they are harder to swap.


# %%
def survives(column, at):
    rival = sides(X[column] <= at)
    gain = (
        tangent(reference)[None] - chord(rival, m)[:, None]
    )  # rival's side, reference's, class
    if column == best["column"]:
        gain[(1, 0) if at > best["low"] else (0, 1)] = 0
    return score(rival).sum() - score(reference).sum() <= m * gain.max()


by_hand = {(c, at) for c in X for at in np.unique(X[c])[:-1] if survives(c, at)}
kept = {
    k: possible_splits(X, y, bias=Missing(m), method=k) for k in ("interval", "tight")
}
assert by_hand == set(zip(kept["tight"]["column"], kept["tight"]["low"], strict=True))
print({method: len(splits) for method, splits in kept.items()}, "splits remain")

# %% tags=["hide-input"]
assert len(kept["tight"]) < len(kept["interval"]) / 3
figure, axes = plt.subplots(figsize=(6, 0.9 + 0.42 * len(kept["tight"])))
plots.plot_abstract_tree(axes, kept["tight"])
plots.show(
    figure, "An abstract tree with only a few splits, all on the number of priors."
)

# %% [markdown]
# Our lines leave the same splits as the package, and far fewer than intervals, whose count includes
# cuts beyond the observed values. The package adds three things. It tries several references. It
# lets flips and removals use only as many rows as a cell really holds, taking the cells in order of
# gain. And it applies the interval test too, so it never certifies less, unless it meets its limit
# on work. This is the **quick proof**, which is all that runs under `refute=False`.
#
# ## One budget for the whole path
#
# The quick proof still hands out a fresh budget at each level. A **threat** is a path through the
# abstract tree that ends in a leaf where another class could win. To bring it about, *one* change
# to the data has to win every cut on the path against every reference, and win the leaf as well.
#
# Let the vector $t$ count the changes of each kind in each cell. Class counts, budgets and the
# leaf's vote are linear in $t$, and tangents make the references' scores linear. For the path's own
# cuts we replace each $p_y^2$ by a straight line, a *secant*, that can be refined at will.
#
# <div class="admonition theorem">
#
# **Lemma 12.4 (secants).** If each share $p_y$ lies in $[\alpha_y, \beta_y]$, then
#
# $$
# F(\mathbf{n}) \ge n - \sum_y \big[(\alpha_y + \beta_y)\, n_y - \alpha_y \beta_y\, n\big],
# \tag{12.3}
# $$
#
# and the two sides differ by at most $n \sum_y (\beta_y - \alpha_y)^2 / 4$.
#
# **Proposition 12.5 (ruling out a threat).** Write the threat's linear conditions as $At \le h$,
# with $t_j$ between 0 and its limit $u_j$. If some weights $w \ge 0$ give
# $\sum_j \min(0, (w^\top A)_j)\, u_j > w^\top h$, no training set in the bias model brings the
# threat about.
#
# </div>
#
# <details><summary>Proofs</summary>
#
# For the lemma, $F(\mathbf{n}) = n - n \sum_y p_y^2$, and the left side of (12.3) minus the right
# is $n \sum_y (p_y - \alpha_y)(\beta_y - p_y)$. Each term lies between 0 and
# $(\beta_y - \alpha_y)^2 / 4$.
#
# For the proposition, take a training set that brings the threat about. On it, each of the path's
# cuts scores no more than each reference, so its secant is no more than the reference's tangent. So
# $At \le h$, and $w^\top A t \le w^\top h$. But within the limits, the least value of $w^\top A t$
# is the sum in the statement, a contradiction. ∎
#
# </details>
#
# Finding such a $t$ is a **linear program**. If there is none, a solver suggests the weights and
# the package checks them, so a solver's error cannot become a certificate.
#
# <details><summary>Three refinements</summary>
#
# - The ranges of the shares start from (10.3), and a class that loses the leaf has at most half of
#   it.
# - When a node has many threats, the quick proof screens them all at once with fixed weights: one
#   duel, with the leaf's secant in place of its chord, plus a multiple of the leaf's vote.
# - If the program allows at most $B$ changes to rows of one class inside a node, the quick proof
#   runs again there with that smaller budget.
#
# </details>
#
# If the program has a solution, it says how many rows to change in each cell, and the **search**
# goes on:
#
# 1. Pick or invent such rows, and score all splits on the changed table.
# 2. If another split now wins, add it as a reference, and solve again.
# 3. If the path wins, refit scikit-learn's tree. Each row whose prediction changes is refuted.
# 4. If the solution exists only because the bounds are loose, add a tangent there, or divide a
#    share's range or a fractional count in two. The threat is ruled out only when both parts are.
#
# A row is certified once all its threats are ruled out.
#
# ## A witness, replayed

# %%
result = certify(X, y, X_test, bias=Flip(12), max_depth=1)
row = np.flatnonzero(result.verdict == "refuted")[0]
witness = result.witness(row)
print(f"Test row {row}: {X_test.iloc[row, 0]} priors, class {result.prediction[row]}")
witness.to_frame().iloc[:, :5]

# %% [markdown]
# A witness needs no trust. Make these changes, and train again.

# %%
before = DecisionTreeClassifier(max_depth=1).fit(X, y)
after = DecisionTreeClassifier(max_depth=1).fit(*witness.apply(X, y))
person = X_test.iloc[[row]]
assert len(witness) <= 12 and before.predict(person) != after.predict(person)
assert abs(before.tree_.threshold[0] - after.tree_.threshold[0]) == 1

# %% tags=["hide-input"]
figure, panels = plt.subplots(1, 2, figsize=(7, 2.6))
for axes, tree, title in zip(panels, (before, after), ("Before", "After"), strict=True):
    names = ["priors", *X.columns[1:]]
    boxes = plot_tree(
        tree,
        ax=axes,
        feature_names=names,
        class_names=["0", "1"],
        impurity=False,
        fontsize=9,
    )
    for box in boxes:
        if frame := box.get_bbox_patch():
            frame.set_edgecolor(plots.PALETTE["grey"])
    axes.set_title(f"{title}: the row gets class {tree.predict(person)[0]}")
plots.show(
    figure,
    "The tree before and after the flips. The threshold on priors moves by one, and the test "
    "row lands in the other leaf.",
)

# %% [markdown]
# In each box, `value` holds the counts of classes 0 and 1. A dozen flips move the threshold by one,
# and everybody with this number of priors gets the other answer.
#
# ## How much bias does it take?
#
# A certificate for one budget serves for all smaller ones, and a witness for all larger ones. So
# `find_budgets` can halve the range again and again, and give each test row its largest certified
# budget and its smallest refuted one.

# %%
budgets = find_budgets(X, y, X_test, bias=Flip(100), max_depth=1)
by_priors = budgets.to_frame().groupby(X_test["Number_of_Priors"].to_numpy()).min()
assert by_priors["smallest_refuted"].idxmin() in (best["low"], best["high"])
by_priors.head(7).rename_axis("priors")

# %% [markdown]
# The people next to the threshold are the first to lose their certificate. An infinite entry means
# that no witness was found up to the largest budget tried. Drag the slider to raise the budget.

# %% tags=["hide-input"]
frames, number = {}, X_test["Number_of_Priors"].clip(upper=12).to_numpy()
for flips in (0, 5, 10, 20, 35, 50, 75, 100):
    loose = certify(
        X, y, X_test, bias=Flip(flips), max_depth=1, method="interval", refute=False
    )
    verdicts = {"interval": loose.verdict, "tight": budgets.verdict(flips)}
    assert (verdicts["tight"] == "unknown").mean() < 0.02
    figure, panels = plt.subplots(2, figsize=(5.8, 3.8), sharex=True, dpi=90)
    for axes, (method, verdict) in zip(panels, verdicts.items(), strict=True):
        bottom = np.zeros(13)
        for name in ("certified", "refuted", "unknown"):
            height = np.bincount(number[verdict == name], minlength=13)
            axes.bar(
                range(13), height, bottom=bottom, color=plots.COLORS[name], label=name
            )
            bottom += height
        share = (verdict == "certified").mean()
        axes.set(
            title=f"{flips} flips, {method} method: {share:.0%} certified",
            ylabel="test rows",
        )
    axes.set_xticks(range(13), [*range(12), "12+"])
    axes.set_xlabel("number of priors")
    panels[0].legend(ncols=3, columnspacing=1)
    frames[f"Test rows by number of priors and verdict, under {flips} flips."] = figure
plots.show_slider(frames, "Flipped labels")

# %% [markdown]
# With intervals, unknown rows soon cover nearly everything. With the tight method, refuted rows
# spread slowly outwards from the threshold, and hardly any stay unknown.
#
# ## How much of the gap between groups survives?
#
# [Chapter 11](11_certification_rates.ipynb) compared groups on our own split. The paper plots
# COMPAS's groups on its split, without naming the kind of bias. Here are the percentages that we
# read from it near a budget of 0.7%, beside our [recorded run](../book/long-runs.md) on the same
# rows.

# %%
groups = load_result("tree-rates").tables["groups"].query("percent == 0.7")
table = 100 * groups.pivot(
    index="group", columns=["method", "bias"], values="certified"
)
table["published", ""] = COMPAS_GROUPS
table.loc["widest gap"] = table.max() - table.min()
table[["published", "interval", "tight"]].round(0).astype(int)

# %%
tight = groups.query("method == 'tight' and bias == 'missing'").set_index("group")
for kind in ("missing", "fake"):
    assert (table["interval", kind].round() == table["published", ""]).all()
assert (groups.query("method == 'tight'")["unknown"] == 0).all()
assert table["tight"].drop("widest gap").min().min() > 65
assert table.loc["widest gap", ("tight", "missing")] < np.ptp(COMPAS_GROUPS) / 2
assert tight["certified"].idxmax() == "White women"
assert (
    abs(tight.loc["Black men", "certified"] - tight.loc["White men", "certified"])
    < 0.03
)
tight[["rows", "certified", "low", "high", "refuted"]].round(2)

# %% [markdown]
# Intervals with missing rows give the published figures in all four groups, and so do fake rows.
# No row is unknown under the tight method, so its rates are the true shares of robust predictions.
# Most predictions are robust in every group, where the published plot certifies none for Black
# defendants. With missing rows, less than half of the published gap remains. White women keep the
# highest rate, and the gap between Black and White men all but vanishes; the second table gives the
# 95% intervals. The published rates are valid lower bounds. But a difference between two lower
# bounds need not be a difference between the things that they bound.
#
# ## What this shows, and what it does not
#
# Comparing splits on the same rows, with one budget for the whole path, closes nearly all of the
# distance between proof and counterexample on these tables. It is not a complete method. Rows stay
# unknown when a deep tree or a large budget uses up `work_limit`, or when the answer turns on
# exactly where in a gap a threshold falls. The [speed page](../book/speed.md) shows how that grows
# with depth.
#
# A witness shows what *could* have happened, and it is built to do harm. An added row may even be
# impossible in real life, with two race flags set at once, say. If so, narrow the bias model with
# `where=`. The package's tests check both kinds of verdict on tiny tables, by listing the training
# sets and refitting scikit-learn on each. [Chapter 14](14_certify_your_table.ipynb) certifies
# [a table of your own](../book/your-tables.md).
#
# ## Exercises
#
# **Exercise 12.1.** The best split's score is 90 below every other's. By Lemma 12.1 alone, how many
# missing rows can it withstand? How many flips?
#
# <details><summary>Solution</summary>
#
# An added row raises the reference by at most 2 and cannot lower the rival, so 44 rows are safe. A
# flip is a removal and an addition. It can raise the reference by 2 and lower the rival by 2, so 22
# flips are safe. The package uses this to discard most cuts before any duel.
#
# </details>
#
# **Exercise 12.2.** Why must the reference get the tangent and the rival the chord? What would go
# wrong the other way round?
#
# <details><summary>Solution</summary>
#
# To drop the rival we need its score minus the reference's to stay positive, so we need a lower
# bound on the first and an upper bound on the second. The other way round gives an upper bound on
# the difference. That can be positive while the rival wins, and we would issue a wrong certificate.
#
# </details>
#
# **Exercise 12.3.** Find the fewest flips that change any COMPAS prediction, and confirm by
# refitting that they do. How do you know that fewer cannot?
#
# <details><summary>Solution</summary>
#
# Take the row with the least `smallest_refuted`. One flip fewer is certified for every test row, so
# the number is exact.
#
# </details>

# %% tags=["hide-cell"]
weakest = budgets.smallest_refuted.argmin()
fewest = budgets.witness(weakest)
refit = DecisionTreeClassifier(max_depth=1, random_state=fewest.random_state)
assert (
    refit.fit(*fewest.apply(X, y)).predict(X_test)[weakest]
    != budgets.prediction[weakest]
)
assert budgets.largest_certified.min() == len(fewest) - 1
print(f"{len(fewest)} flips of {len(y)} labels")
