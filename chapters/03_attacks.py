# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Attacks
#
# A network turns each input into a code of 64 numbers, and predicts a label from the code. Suppose
# that an opponent may change each of those numbers by 0.1. How much of the model's skill is left?
# And if a second model keeps more of its skill, has it learnt anything better?
#
# The CaRI paper {cite:p}`yang2023cari` both trains and scores its models against such an opponent.
# We build the opponent here, and try it on the simplest model, before CaRI adds anything of its own.
#
# By the end you will be able to
#
# - find the worst perturbation of a code, exactly for a linear head and by search for any other;
# - train against that search, and read a table of attacked metrics;
# - recognise three ways in which a model can look more robust than it is.
#
# [Minimal sufficient causes](02_minimal_sufficient_causes.ipynb) explains why the attacked loss
# matters, but you can follow this chapter without it. Every table and figure is computed on the page, in
# about half a minute with the default parameters.

# %% tags=["parameters"]
dataset = None  # or coat, coat_ids, coat_both, pcic, synthetic
profile = None
seeds = None  # a count
device = "auto"
output_dir = "outputs/03_attacks"

# %% tags=["hide-input"]
import math
from collections.abc import Callable

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import torch
import torch.nn.functional as F
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from torch import Tensor

from cari_lib.baselines import Majority
from cari_lib.book import begin_chapter, say, show_figure, show_source, show_table, verdict
from cari_lib.book.experiments import pick_dataset, prepare_output, write_results
from cari_lib.book.figures import draw_chance
from cari_lib.book.style import BLUE, GREY, INK, ORANGE, PURPLE, RED
from cari_lib.book.tables import DATASET_NAMES, METRIC_NAMES, NORM_NAMES, pick, with_interval
from cari_lib.checks import check_count
from cari_lib.datasets import load_dataset
from cari_lib.devices import resolve_device
from cari_lib.evaluation import Attack, encode, evaluate, score_logits
from cari_lib.methods import Base
from cari_lib.reference import PlainCaRI, plain_pgd, two_layers
from cari_lib.studies import Scoring, grid, paired_difference, run_study, summarise, to_frame
from cari_lib.studies.cari_paper import RADIUS, SIZES
from cari_lib.training import Run, train

profile = begin_chapter(profile)
dataset = pick_dataset(dataset, ["coat", "coat_ids", "coat_both", "pcic", "synthetic"])
seeds = check_count(
    "seeds", {"quick": 2, "book": 4, "paper": 10}[profile] if seeds is None else seeds
)
resolve_device(device)
output = prepare_output(output_dir)

sizes = SIZES.get(dataset, {})
if profile == "quick":
    sizes = sizes | {"max_epochs": 5, "steps_per_epoch": 6}
BETA, NORMS = RADIUS[dataset], ("2", "inf")  # the paper's radius for this data set
checks = {}

# %% [markdown]
# ## A model to attack
#
# The paper's **Base** model is an encoder $z = \phi(x)$ followed by a head $g(y \mid z)$, both small
# networks. They are trained together on the cross-entropy $\ell(z, y) = -\ln g(y \mid z)$ and nothing
# else.
#
# We train one model for each seed, and take the first of them apart.

# %%
runs = [Run(Base(**sizes), load_dataset(dataset, seed), seed) for seed in range(seeds)]
fits = train(runs, device=device)

fit, data = fits[0], runs[0].data
split = "iid" if "iid" in data.tests else "ood"
test = data.tests[split]
z, y = torch.tensor(encode(fit, test)).double(), torch.tensor(test.labels)
n = z.shape[1]

# %% tags=["hide-input"]
COAT_TASK = "The task is to predict whether a shopper gives a coat four stars or more, from"
TASKS = {
    "coat": f"{COAT_TASK} the features of both.",
    "coat_ids": f"{COAT_TASK} the ids of both.",
    "coat_both": f"{COAT_TASK} the features and ids of both.",
    "pcic": "The task is to predict whether a user likes a film tag, from the ids of both.",
    "synthetic": "No real ratings are used: the rows are drawn as in "
    "[Causal models](01_causal_models.ipynb), and the input holds the label's parents, its other "
    "non-descendants and its descendants.",
}
TEST_SETS = {
    "iid": "held-out rows from the training distribution",
    "ood": "ratings asked for at random, which are this data set's only test set",
}
where = DATASET_NAMES[dataset]
say(f"""
This page was run on **{where}**. {TASKS[dataset]} We train on {len(data.train):,} rows, and keep the
epoch with the best AUC on {len(data.validation):,} validation rows. We test on {len(test):,}
{TEST_SETS[split]}; {test.labels.mean():.0%} of them have label 1.
{"The `quick` profile stops training almost at once, so its results say little." * (profile == "quick")}

To remake the page and its `results.csv`, run
`papermill chapters/03_attacks.ipynb out.ipynb -p dataset {dataset} -p profile {profile} -p seeds {seeds}`.
""")

# %% [markdown]
# The library keeps its networks in a form that trains many at once. We copy the trained head into an
# ordinary PyTorch module, so that autograd can work on it.

# %%
head = two_layers(n, fit.run.method.hidden_size, 2).double().requires_grad_(False)
for layer, trained in zip(head[::2], fit.networks.head.children(), strict=True):
    layer.weight.copy_(trained.weight[0])
    layer.bias.copy_(trained.bias[0, :, 0])

# %% [markdown]
# ## The threat model
#
# A claim of robustness means nothing until we say against whom. A **threat model** lists what the
# opponent knows, what it may change and what it wants.
#
# :::{prf:definition} An attack on the code
# :label: def-attack-threat
#
# The opponent knows the head, and each row's code $z$ and true label $y$. It replaces $z$ by
# $z' = z + \Delta$, with a separate **perturbation** $\Delta$ for each row, subject to
# $\lVert \Delta \rVert \le \beta$. It wants to reach the **worst-case loss**
#
# $$
# \ell_\beta(z, y) = \max_{\lVert \Delta \rVert \le \beta} \ell(z + \Delta, y).
# $$ (eq-attack-worst)
#
# We call $\beta$ the **radius**, and the set of allowed perturbations the **ball**.
# :::
#
# Most work on attacks changes the *input*, since that is what a real opponent can reach. Why does the
# paper change the code? Its section 5.2 starts from the label's mechanism, which takes the parents
# $\mathrm{pa}$ and some noise $\varepsilon$. It pictures that noise as a bounded disturbance of the parents.
# The code is meant to stand for the parents, so that is where the disturbance goes. The opponent
# plays the part of bad luck, and is not meant as an intruder.
#
# The choice is also convenient. An input may be a user's id, and there is no such thing as a slightly
# different id, but a code is always a vector. And by {prf:ref}`thm-attacked-bound`, a small
# worst-case loss puts a floor under the information that a disturbed code holds about the label.
#
# It has a price. The attack never passes through the encoder, so it says nothing of how the model
# responds to a changed input. The attacked code need not be the code of any input at all.
#
# ### Two balls
#
# The paper measures $\Delta$ in two ways:
#
# $$
# \lVert \Delta \rVert_2 = \Big(\sum_j \Delta_j^2\Big)^{1/2},
# \quad
# \lVert \Delta \rVert_\infty = \max_j \lvert \Delta_j \rvert.
# $$
#
# In the 2-norm the ball is round, and the $n$ coordinates share one budget. In the $\infty$-norm it is a
# cube, and each coordinate has the whole budget to itself. A sum of $n$ squares is at least its largest term and at most
# $n$ times that, so
#
# $$
# \lVert \Delta \rVert_\infty \le \lVert \Delta \rVert_2 \le \sqrt{n}\, \lVert \Delta \rVert_\infty.
# $$ (eq-attack-norms)
#
# The round ball thus fits inside the cube of the same radius, whose corners reach $\sqrt n$ times as
# far. In two dimensions they look alike, but not in many.

# %% tags=["hide-input"]
dimensions = [2, 8, n]
filled = [math.pi ** (k / 2) / math.gamma(k / 2 + 1) / 2**k for k in dimensions]
balls = {
    "$n$": dimensions,
    "Distance to a corner": [rf"${math.sqrt(k):.2f}\,\beta$" for k in dimensions],
    "Share of the cube that the round ball fills": [
        f"${share:.3f}$" if share > 0.01 else rf"about $10^{{{math.log10(share):.0f}}}$"
        for share in filled
    ],
}
show_table(pd.DataFrame(balls), r"The two balls of radius $\beta$, as the dimension grows.")
say(rf"""
Our code has $n = {n}$. The paper's radius for {where} is $\beta = {BETA:g}$ in both norms, but a corner of
that cube is {BETA * math.sqrt(n):g} away in the 2-norm. Always quote a radius with its norm.
""")

# %% [markdown]
# ## The exact answer for a linear head
#
# With two classes, a head is described by its **score** $u(z)$: the logit of class 1 less that of
# class 0. Write $y_\pm = 2y - 1$ for the label as a sign. The **margin** $M = y_\pm u(z)$ is positive
# when the prediction is right, and the loss is
#
# $$
# \ell(z, y) = \ln\big(1 + e^{-M}\big).
# $$
#
# The loss falls as the margin grows. So the opponent simply wants the least margin.
#
# Now let the head be linear, $u(z) = a \cdot z + a_0$. A perturbation changes the score by
# $a \cdot \Delta$. The most that a perturbation of length one can achieve has a name, the **dual norm** of $a$:
#
# $$
# \lVert a \rVert_* = \max_{\lVert d \rVert \le 1} a \cdot d.
# $$ (eq-attack-dual)
#
# :::{prf:theorem} The worst case of a linear head
# :label: thm-attack-linear
#
# Assume that (1) there are two classes and (2) $u(z) = a \cdot z + a_0$ with $a \ne 0$. Let $d(a)$
# attain the maximum in {eq}`eq-attack-dual`. Then $\Delta = -y_\pm \beta\, d(a)$ is a worst perturbation.
# It lowers every row's margin by $\beta \lVert a \rVert_*$, so
#
# $$
# \ell_\beta(z, y) = \ln\big(1 + e^{\beta \lVert a \rVert_* - M}\big).
# $$ (eq-attack-linear)
#
# In the 2-norm, $d(a) = a / \lVert a \rVert_2$ and $\lVert a \rVert_* = \lVert a \rVert_2$.
#
# In the $\infty$-norm, $d(a) = \operatorname{sign}(a)$ and
# $\lVert a \rVert_* = \lVert a \rVert_1 = \sum_j \lvert a_j \rvert$.
# :::
#
# :::{admonition} Proof
# :class: dropdown
#
# A ball is symmetric about zero, so every allowed perturbation can be written as
# $\Delta = -y_\pm \beta d$ with $\lVert d \rVert \le 1$. Since $y_\pm^2 = 1$, the attacked margin is
#
# $$
# y_\pm u(z + \Delta) = M - \beta\, a \cdot d.
# $$
#
# It is least when $a \cdot d$ is greatest, which is {eq}`eq-attack-dual`.
#
# **2-norm.** By the Cauchy-Schwarz inequality,
# $a \cdot d \le \lVert a \rVert_2 \lVert d \rVert_2 \le \lVert a \rVert_2$. The unit vector along $a$ gives equality.
#
# **$\infty$-norm.** Each $d_j$ ranges over $[-1, 1]$ whatever the others do, so we maximise the terms
# $a_j d_j$ one by one. Each is at most $\lvert a_j \rvert$, with equality at $d_j = \operatorname{sign}(a_j)$.
# :::


# %%
def steepest(a: Tensor, norm: str) -> Tensor:
    """d(a): the direction of length one that raises a · d most."""
    return a.sign() if norm == "inf" else a / a.norm()


def worst_case(a: Tensor, y: Tensor, beta: float, norm: str) -> Tensor:
    return -beta * steepest(a, norm) * (2 * y[:, None] - 1)


# %% tags=["hide-input"]
normal, gap = torch.tensor([2.0, 1.0]), 2.6  # the code sits at the origin, with margin `gap`
figure, axes = plt.subplots(1, 2, figsize=(6.4, 3.2))
shapes = plt.Circle((0, 0), 1), plt.Rectangle((-1, -1), 2, 2)
for ax, norm, shape in zip(axes, NORMS, shapes, strict=True):
    tip = worst_case(normal, torch.tensor([1]), 1.0, norm)[0].numpy()
    across = np.array([-2.4, 1.6])
    boundary = -gap - 2 * across
    ax.fill_between(across, boundary, -9, color=RED, alpha=0.1, linewidth=0)
    ax.plot(across, boundary, color=RED)
    ax.plot(across, normal.numpy() @ tip - 2 * across, color=GREY, linestyle="--", linewidth=1)
    shape.set(facecolor=(BLUE, 0.15), edgecolor=BLUE)
    ax.add_patch(shape)
    for end, colour in [(tip, INK), ((0.7, 0.35), GREY)]:
        ax.annotate(
            "", end, (0, 0), arrowprops={"arrowstyle": "-|>", "color": colour, "shrinkA": 0}
        )
    ax.plot([0, tip[0]], [0, tip[1]], "o", color=INK, markersize=4)
    for text, place in [
        ("$z$", (-0.15, 0.14)),
        ("$z'$", tip + (-0.42, -0.2)),
        ("$a$", (0.5, 0.45)),
    ]:
        ax.text(*place, text, fontsize=12)
    ax.text(-2.3, -1.8, "predicts 0", color=RED)
    ax.text(0.3, 1.45, "predicts 1")
    ax.set(xlim=across, ylim=(-2, 1.8), aspect="equal", title=NORM_NAMES[norm])
    ax.set_axis_off()
show_figure(
    figure,
    """One code with label 1, one linear head and one radius. Slide a line of equal score (dashed)
    towards the wrong side: the worst case is the last point of the ball that it touches. The round ball
    stops short of the boundary (solid), and the cube's corner crosses it.""",
    alt="""Two panels show a disc and a square around the same point, beside a slanting decision
    boundary. An arrow to the disc's edge does not reach the boundary; one to the square's corner does.""",
)

# %% [markdown]
# The worst perturbation does not depend on the code. All rows of class 1 move one way and all rows of
# class 0 the other. To try this on real codes, we fit a linear head to the training rows' codes by logistic regression.

# %%
probe = LogisticRegression(max_iter=1000).fit(encode(fit, data.train), data.train.labels)
a, a_0 = torch.tensor(probe.coef_[0]).double(), float(probe.intercept_[0])
dual = {"2": a.norm().item(), "inf": a.abs().sum().item()}

Head = Callable[[Tensor], Tensor]


def linear_head(a: Tensor, a_0: float) -> Head:
    """The logit of class 0 is zero, and that of class 1 is the score."""
    return lambda z: F.pad((z @ a + a_0)[:, None], (1, 0))


linear = linear_head(a, a_0)

# %% tags=["hide-input"]
say(rf"""
At $\beta = {BETA:g}$, the 2-norm takes {BETA * dual["2"]:.2f} from every margin and the $\infty$-norm takes
{BETA * dual["inf"]:.2f}. That is {dual["inf"] / dual["2"]:.1f} times as much. The ratio would be 1 if the
head read a single coordinate, and $\sqrt n = {math.sqrt(n):g}$ if it gave all of them weights of one size.
""")

# %% [markdown]
# ## Projected gradient descent
#
# Our real head has a hidden layer, and no formula gives its worst case. But near any point a smooth
# loss is almost linear. With $G$ the gradient of the loss at $z + \Delta$, a further step $\eta d$ raises the
# loss by about $\eta\, G \cdot d$. We have just found the $d$ that makes this largest: it is $d(G)$.
#
# So start from $\Delta = 0$, take that step, and return to the ball if the step has left it:
#
# $$
# \Delta \leftarrow \Pi\big(\Delta + \eta\, d(G)\big).
# $$ (eq-attack-pgd)
#
# The **projection** $\Pi$ gives the nearest point of the ball. For the cube, it clips each coordinate to
# $[-\beta, \beta]$. For the round ball, it shortens any $\Delta$ that is too long to length $\beta$.
# Repeating {eq}`eq-attack-pgd` is called **projected gradient descent**, or PGD, although here it climbs.

# %%
show_source(plain_pgd)

# %% [markdown]
# Three details are worth a look.
#
# - The rows' losses are summed, and each depends on its own perturbation alone. So one backward pass gives
#   every row its own gradient.
# - Lengths are taken along `dim=1`. Each row has its own ball, whatever the size of the batch.
# - The steps add up to $2.5\beta$. That is enough to reach the edge of the ball, with some left to move
#   along it.
#
# The option `sign=-1` helps the head instead of hurting it. [CaRI](04_cari.ipynb) has a use for that.
#
# A broken attack makes a model look good, so its bugs are easy to miss. We test it where we know the answer.

# %%
errors = [
    (plain_pgd(linear, z, y, beta=BETA, norm=norm, steps=steps) - worst_case(a, y, BETA, norm))
    for norm in NORMS
    for steps in (1, 5)
]
error = torch.stack(errors).abs().max().item()
checks["closed form"] = verdict(
    "PGD finds the worst case of a linear head",
    error < 1e-9,
    f"In both norms, with one step or five, no coordinate of any row is off by more than {error:.0e}.",
)

# %% [markdown]
# ### How many steps?
#
# One step is enough for a linear head, because the gradient never changes direction. For the real head we
# have no exact answer, so we compare short searches with a long one.


# %%
def loss_gained(beta: float, norm: str, steps: int, rows: slice = slice(200)) -> float:
    delta = plain_pgd(head, z[rows], y[rows], beta=beta, norm=norm, steps=steps)
    before, after = (F.cross_entropy(head(at), y[rows]) for at in (z[rows], z[rows] + delta))
    return (after - before).item()


gained = pd.DataFrame(
    {
        (norm, beta): {steps: loss_gained(beta, norm, steps) for steps in (1, 2, 5, 20, 100)}
        for norm in NORMS
        for beta in (BETA, 1.0)
    }
)
found = gained / gained.loc[100]

# %% tags=["hide-input"]
steps_table = found.drop(100).rename_axis("Steps")
steps_table.columns = [rf"{NORM_NAMES[norm]}, $\beta = {beta:g}$" for norm, beta in found]
show_table(
    steps_table, "The rise in mean loss on 200 test rows, as a share of that from 100 steps."
)
say(f"""
In the hardest of these cases, one step finds {found.loc[1].min():.1%} of the rise, five steps find
{found.loc[5].min():.1%} and twenty find {found.loc[20].min():.1%}. Extra steps matter only where the ball is
wide enough for the head to bend inside it. This book trains with {Base().attack_steps} steps, since it pays for them
in every batch, and scores with {Attack(BETA).steps}.
""")

# %% [markdown]
# ## Three metrics
#
# The attack raises the loss, but tables report other things.
#
# - **Accuracy** is the share of rows whose predicted label, $\mathbb{1}[u > 0]$, is right. Always naming the
#   commoner class scores that class's share.
# - **Balanced accuracy** is the mean of the two classes' own accuracies. Any constant prediction scores $1/2$.
# - **AUC**, the area under the ROC curve, ignores the threshold and judges the order of the scores.
#
# For the last, draw one row of class 1 and one of class 0, independently. Call their scores $U_1$ and $U_0$. Then
#
# $$
# \mathrm{AUC} = P(U_1 > U_0) + \tfrac12 P(U_1 = U_0).
# $$
#
# An AUC routine accepts predicted labels in place of scores without complaint. It then computes something else.
#
# :::{prf:proposition} The AUC of labels is balanced accuracy
# :label: prop-attack-label-auc
#
# If the scores take only the values 0 and 1, their AUC equals their balanced accuracy as predictions.
# :::
#
# :::{admonition} Proof
# :class: dropdown
#
# Let $r_1 = P(U_1 = 1)$ and $r_0 = P(U_0 = 0)$ be the two classes' accuracies. The pair is in the right order
# when both predictions are right, and tied when exactly one is. So
#
# $$
# \begin{aligned}
# \mathrm{AUC} &= r_1 r_0 + \tfrac12 r_1 (1 - r_0) \\
# &\quad + \tfrac12 (1 - r_1)\, r_0 \\
# &= \tfrac12 (r_1 + r_0).
# \end{aligned}
# $$
# :::


# %%
def measure(head: Head, z: Tensor, beta: float = 0.0, norm: str = "2") -> dict[str, float]:
    """The three metrics of the test rows' codes, after an attack if `beta` is above zero."""
    delta = plain_pgd(head, z, y, beta=beta, norm=norm, steps=20)
    return score_logits(head(z + delta).T[None], y[None])


clean = measure(head, z)
label_auc = roc_auc_score(y, head(z).argmax(dim=1))
checks["label AUC"] = verdict(
    "The AUC of labels is balanced accuracy",
    math.isclose(label_auc, clean["balanced_accuracy"]),
    f"""Given our model's labels, scikit-learn's AUC is {label_auc:.4f}, and the balanced accuracy is
    {clean["balanced_accuracy"]:.4f}. The AUC of its scores is {clean["auc"]:.4f}.""",
)

# %% [markdown]
# This matters for reading the paper, because the authors' released program computes its AUC from predicted
# labels. In this book AUC always comes from scores, and balanced accuracy is reported beside it.
#
# ### The metrics under attack
#
# An **attacked** metric is the same metric, computed from $z'$. The paper writes adv-AUC and adv-ACC, and our
# result files use the prefix `adv_`.

# %%
attacked = {norm: measure(head, z, BETA, norm) for norm in NORMS}
wide = measure(head, z, 1.0, "inf")

class_odds = math.log(data.train.labels.mean() / (1 - data.train.labels.mean()))
constant = measure(linear_head(0 * a, class_odds), z)


# %% tags=["hide-input"]
def show_metrics(lines: dict[str, dict[str, float]], caption: str) -> None:
    table = pd.DataFrame(lines).T.rename(columns=METRIC_NAMES)
    show_table(table.rename_axis("Case"), caption)


show_metrics(
    {"No attack": clean}
    | {rf"{NORM_NAMES[norm]}, $\beta = {BETA:g}$": attacked[norm] for norm in NORMS}
    | {r"∞-norm, $\beta = 1$": wide, "A constant prediction": constant},
    f"One Base model on {where}. No attack can move a constant prediction.",
)

figure, axes = plt.subplots(3, 1, figsize=(6.4, 4.6), sharex=True)
moved = [z + plain_pgd(head, z, y, beta=beta, norm="inf", steps=20) for beta in (0, BETA, 1)]
by_radius = head(torch.stack(moved)).diff(dim=2)[..., 0].numpy()
bins = np.histogram_bin_edges(by_radius, 90)
titles = ["No attack", *(rf"∞-norm, $\beta = {beta:g}$" for beta in (BETA, 1))]
for ax, u, title in zip(axes, by_radius, titles, strict=True):
    for label, colour in enumerate([ORANGE, BLUE]):
        ax.hist(
            u[test.labels == label], bins, color=colour, alpha=0.6, lw=0, label=f"class {label}"
        )
    draw_chance(ax, 0, vertical=True)
    ax.set(title=title, ylabel="Rows")
axes[0].legend()
axes[-1].set_xlabel("Score $u$")
show_figure(
    figure,
    f"""The attack pushes class 1 to the left and class 0 to the right. From top to bottom, AUC is {clean["auc"]:.2f},
    {attacked["inf"]["auc"]:.2f} and {wide["auc"]:.2f}. Accuracy changes only when rows cross the dotted line, and is
    {clean["accuracy"]:.2f}, {attacked["inf"]["accuracy"]:.2f} and {wide["accuracy"]:.2f}.""",
    alt="Histograms of the two classes' scores, with no attack and under attacks of two radii.",
)

# %% [markdown]
# We are used to $1/2$ as the worst AUC that a model can have in practice. Under attack it is no floor at all. The
# opponent knows each label, and pushes the two classes in opposite directions. Given room, it sorts them
# in reverse.
#
# For a linear head we can say exactly when. By {prf:ref}`thm-attack-linear`, $U_1$ falls by
# $\beta \lVert a \rVert_*$ and $U_0$ rises by as much. Leaving ties aside,
#
# $$
# \begin{aligned}
# &\text{attacked accuracy} \\
# &\quad = P\big(M > \beta \lVert a \rVert_*\big), \\
# &\text{attacked AUC} \\
# &\quad = P\big(U_1 - U_0 > 2\beta \lVert a \rVert_*\big).
# \end{aligned}
# $$ (eq-attack-scores)
#
# Accuracy asks how far each score is from *zero*. AUC asks how far the scores are from *each other*. So
# take a model whose scores are all close together, and far from zero. We can make one by shrinking both our code and the
# linear head's weights, and letting the bias favour the commoner class.

# %%
faint_head, faint_z = linear_head(a / 1000, class_odds), z / 1000
faint, faint_attacked = measure(faint_head, faint_z), measure(faint_head, faint_z, BETA, "2")

# %% tags=["hide-input"]
show_metrics(
    {"No attack": faint, rf"2-norm, $\beta = {BETA:g}$": faint_attacked},
    "A nearly constant model. Its scores keep the linear head's order, and all lie on one side of zero.",
)
checks["nearly constant"] = verdict(
    "AUC can fall to zero while accuracy stands still",
    faint_attacked["auc"] == 0 and faint_attacked["accuracy"] == faint["accuracy"],
    f"""The attack moves each score by {BETA * dual["2"] / 1000:.0e}. That changes no prediction, but the scores
    span only {np.ptp(faint_head(faint_z)[:, 1].numpy()):.0e}, so it reverses every pair.""",
)

# %% [markdown]
# By attacked accuracy this model is perfectly robust, and by attacked AUC it is the worst possible. Yet it
# makes the same predictions as a constant, whose attacked AUC is $1/2$. Never read one attacked metric
# alone. Put it beside its clean value, and beside that of a constant prediction.
#
# ## Adversarial training
#
# To resist the attack, train on it. **Robust mode** minimises the worst-case loss {eq}`eq-attack-worst` over the
# weights of the encoder and the head:
#
# $$
# \min_{\phi,\, g}\; \mathbb{E} \max_{\lVert \Delta \rVert \le \beta} \ell\big(\phi(X) + \Delta, Y\big).
# $$ (eq-attack-training)
#
# **Standard mode** is the case $\beta = 0$.
#
# The worst $\Delta$ depends on the weights, so it seems that we must differentiate through the search.
# We need not. The loss at a fixed $\Delta$ is never above the worst-case loss, and the two are equal at the
# weights for which $\Delta$ is worst. Two smooth functions that touch without crossing have the same
# gradient there. Danskin's theorem supplies the smoothness, provided that the worst $\Delta$ is unique.
#
# So each training step runs PGD, treats its answer as a constant, and takes an ordinary gradient step.

# %%
show_source(PlainCaRI.attack)

# %% [markdown]
# On the linear head we can check the shortcut, since {eq}`eq-attack-linear` gives the worst-case loss as a
# formula that autograd can differentiate.

# %%
weights, code = a.clone().requires_grad_(), z.clone().requires_grad_()
trainable = linear_head(weights, a_0)

margin = (2 * y - 1) * (code @ weights + a_0)
exact = F.softplus(BETA * weights.norm() - margin).mean()
delta = plain_pgd(trainable, code, y, beta=BETA, norm="2", steps=5)
shortcut = F.cross_entropy(trainable(code + delta), y)

gradients = [torch.autograd.grad(loss, [weights, code]) for loss in (exact, shortcut)]
error = max((one - other).abs().max().item() for one, other in zip(*gradients, strict=True))
checks["constant"] = verdict(
    "A constant perturbation gives the gradient of the worst-case loss",
    error < 1e-9,
    f"For the head's weights and for the code, the two gradients differ by at most {error:.0e}.",
)

# %% [markdown]
# Only $\Delta$ is a constant. Many attack routines return the attacked point $z'$ itself, detached from the
# graph. That is harmless for an input, which has no weights behind it. For a code it cuts the encoder off from the loss, and
# Base would train its head on the output of an untrained encoder. The paper's section 7.4 warns of this.
#
# ## Does it work?
#
# We compare the two modes at three radii from the paper's Figure 4, in both norms. A standard model
# faces every attack. A robust model faces the radius and norm that it trained on, with more steps.
#
# All runs have the library's default settings, with no tuning. A robust run keeps the epoch with the best
# mean of clean and attacked AUC on the validation rows, and stops when that has stalled for some epochs. A seed fixes the splits and the first
# weights for both modes, so we can take differences seed by seed.

# %%
RADII = (0.1, 0.3, 1.0)
attacks = [Attack(beta, norm) for norm in NORMS for beta in RADII]
weak_attacks = [Attack(beta, "2", kind="noise") for beta in RADII]  # for the last section

trials = grid(dataset, [Majority()], seeds)
trials += grid(dataset, [Base(**sizes)], seeds, Scoring((*attacks, *weak_attacks)))
for attack in attacks:
    robust = Base(beta=attack.beta, norm=attack.norm, **sizes)
    trials += grid(dataset, [robust], seeds, Scoring((attack,)))

results = to_frame(run_study(trials, device=device))
measured = pick(results, method="base", split=split, attack="pgd")

# %% tags=["hide-input"]
CELL = ["norm", "beta"]
ROBUST, STANDARD = {"mode": "robust"}, {"mode": "standard"}
INTERVALS = f"95% intervals over {seeds} seeds" if seeds > 1 else "no intervals, from one seed"
MODE_STYLES = {"standard": (INK, "white"), "robust": (PURPLE, PURPLE)}


def draw_modes(ax: plt.Axes, rows: pd.DataFrame) -> None:
    for mode, (colour, fill) in MODE_STYLES.items():
        each_seed = pick(rows, mode=mode)
        curve = summarise(each_seed, ["beta"])
        ax.plot(each_seed["beta"], each_seed["value"], ".", color=colour, markersize=4)
        ax.plot(curve["beta"], curve["mean"], "s-", color=colour, mfc=fill, label=mode)
        ax.fill_between(curve["beta"], curve["low"], curve["high"], color=colour, alpha=0.15, lw=0)
    ax.set_xscale("log")
    ax.set_xticks(RADII, [f"{beta:g}" for beta in RADII])
    ax.minorticks_off()


def show_differences(columns: dict[str, pd.DataFrame], caption: str) -> None:
    """Paired differences by norm and radius, in bold where the interval excludes zero."""
    table = {
        name: {
            (row["norm"].replace("inf", "∞"), f"{row['beta']:g}"): f"**{text}**"
            if row["sign"]
            else text
            for row in difference.to_dict("records")
            for text in [with_interval(row, signed=True)]
        }
        for name, difference in columns.items()
    }
    caption += f" Means with {INTERVALS}; bold where the interval excludes zero."
    show_table(pd.DataFrame(table).rename_axis(["Norm", r"$\beta$"]), caption)


def tally(difference: pd.DataFrame) -> str:
    words = {1: "clearly higher", -1: "clearly lower", 0: "not clearly different"}
    counts = [(word, (difference["sign"] == sign).sum()) for sign, word in words.items()]
    parts = [f"{word} in {count}" for word, count in counts if count]
    if len(parts) == 1:
        sign = difference["sign"].iloc[0]
        return f"{words[sign]} in {'each' if sign else 'any'} of the {len(difference)} cases"
    parts[0] += f" of the {len(difference)} cases"
    return f"{', '.join(parts[:-1])} and {parts[-1]}"


gain = {
    metric: paired_difference(pick(measured, metric=metric), ROBUST, STANDARD, CELL)
    for metric in ("auc", "adv_auc", "adv_balanced_accuracy", "adv_accuracy")
}
majority = pick(results, method="majority", split=split).groupby("metric")["value"].mean()

figure, axes = plt.subplots(3, 2, figsize=(6.4, 6.4), sharex=True, sharey=True)
for line, metric in zip(axes, ("auc", "adv_auc", "adv_accuracy"), strict=True):
    for ax, norm in zip(line, NORMS, strict=True):
        draw_modes(ax, pick(measured, metric=metric, norm=norm))
        draw_chance(ax, majority[metric.removeprefix("adv_")])
    line[0].set(ylabel=METRIC_NAMES[metric], ylim=(-0.03, 1.03))
for top, bottom, norm in zip(axes[0], axes[-1], NORMS, strict=True):
    top.set_title(NORM_NAMES[norm])
    bottom.set_xlabel(r"Radius $\beta$")
axes[0, 0].legend(loc="lower left")
show_figure(
    figure,
    f"""Base on {where}, with {INTERVALS}. Small dots are single seeds, and dotted lines mark a constant prediction. In robust mode, attacked AUC is
    {tally(gain["adv_auc"])}.""",
    alt="""Six panels show clean AUC, attacked AUC and attacked accuracy against the radius, for standard
    and robust training in the two norms.""",
)
show_differences(
    {METRIC_NAMES[metric]: difference for metric, difference in gain.items()},
    "Robust mode less standard mode.",
)


def at_paper_radius(difference: pd.DataFrame, norm: str) -> str:
    return with_interval(pick(difference, norm=norm, beta=BETA).iloc[0], signed=True)


say(rf"""
At the paper's radius, $\beta = {BETA:g}$, robust training changes attacked AUC by {at_paper_radius(gain["adv_auc"], "2")} in
the 2-norm and by {at_paper_radius(gain["adv_auc"], "inf")} in the $\infty$-norm. Any price shows in clean AUC, which is
{tally(gain["auc"])}.
""")

robust_runs = pick(measured, **ROBUST).pivot(
    index=[*CELL, "seed", "epoch", "code_spread"], columns="metric", values="value"
)
by_run = robust_runs.reset_index()
lost_runs, other_runs = by_run.query("adv_auc < 0.5"), by_run.query("adv_auc >= 0.5")
lost_epoch, other_epoch = lost_runs["epoch"].median(), other_runs["epoch"].median()
if lost_epoch < other_epoch:
    say(f"""
    Look at the single seeds as well as the means. Of the {len(robust_runs)} robust runs, {len(lost_runs)} ended with an attacked
    AUC below a constant's. Their median kept epoch is {lost_epoch:g}, against {other_epoch:g} for the
    others. While an attack reverses nearly every pair, attacked AUC sits near zero and shows no progress, so a run
    can be stopped before it has learnt to resist. Such a failure may be the stopping rule's, and not the method's.
    """)
useful = (robust_runs["adv_accuracy"] > majority["accuracy"] + 0.02).sum()
say(f"""
A constant prediction has accuracy {majority["accuracy"]:.3f} under any attack. Of the {len(robust_runs)} robust runs,
{useful or "none"} had an attacked accuracy more than 0.02 above that.
""")

# %% [markdown]
# ## Where it breaks
#
# ### A radius needs a scale
#
# A pixel has units that the model cannot change. A code has whatever units the encoder gives it.
#
# :::{prf:proposition} Rescaling the code rescales the radius
# :label: prop-attack-rescaling
#
# Take any encoder $\phi$, head $g$, norm and $c > 0$. Define a second model by $\phi_c(x) = c\,\phi(x)$ and
# $g_c(y \mid z) = g(y \mid z / c)$. The two make the same predictions, and the second model's worst case
# at radius $\beta$ is the first's at radius $\beta / c$.
# :::
#
# :::{admonition} Proof
# :class: dropdown
#
# For every $\Delta$, including zero,
#
# $$
# \begin{aligned}
# &g_c\big(y \mid \phi_c(x) + \Delta\big) \\
# &\quad = g\big(y \mid \phi(x) + \Delta / c\big).
# \end{aligned}
# $$
#
# As $\Delta$ ranges over the ball of radius $\beta$, $\Delta / c$ ranges over that of radius $\beta / c$.
# :::
#
# For a continuous head, a large $c$ thus brings the worst-case loss as close to the clean loss as we please,
# without changing one prediction.


# %%
def rescaled(c: float) -> dict[str, float]:
    return measure(lambda z: head(z / c), c * z, BETA, "inf")


by_scale = {c: rescaled(c) for c in (0.1, 1, 10, 1000)}
smaller_ball = measure(head, z, BETA / 10, "inf")

# %% tags=["hide-input"]
show_metrics(
    {f"Attacked, $c = {c:g}$": line for c, line in by_scale.items()}
    | {"No attack, any $c$": clean},
    rf"One classifier with its code in four different units, under the ∞-norm attack of radius {BETA:g}.",
)
checks["rescaling"] = verdict(
    "Ten times the code is a tenth of the radius",
    all(math.isclose(by_scale[10][name], smaller_ball[name], abs_tol=1e-6) for name in clean),
    f"The two attacked AUCs are {by_scale[10]['auc']:.4f} and {smaller_ball['auc']:.4f}.",
)

# %% [markdown]
# Nothing in {eq}`eq-attack-training` forbids this way out. Does training find it? Each result row carries
# the run's `code_spread`: the root of the mean variance of the code's coordinates, on the validation rows.
#
# We can also ask how far spread alone would take us. As a control, rescale each standard model until its code has the
# spread of its robust twin. By {prf:ref}`prop-attack-rescaling`, that just means attacking it with a radius of $\beta / c$.

# %%
adv_auc = pick(measured, metric="adv_auc")
standard_spread = pick(adv_auc, **STANDARD).groupby("seed")["code_spread"].first()


def rescaled_twin(row: pd.Series) -> float:
    twin, c = fits[row.seed], row.code_spread / standard_spread[row.seed]
    return evaluate(twin, twin.run.data.tests[split], Attack(row.beta / c, row.norm))["adv_auc"]


control = pick(adv_auc, **ROBUST).assign(
    value=lambda rows: rows.apply(rescaled_twin, axis=1), mode="standard", variant="rescaled"
)

# %% tags=["hide-input"]
about_the_run = ["epoch", "validation_score"]  # the control's rows came with the robust runs' own
write_results(pd.concat([results, control.drop(columns=about_the_run)]), output)

spreads = adv_auc.assign(value=adv_auc["code_spread"])
growth = paired_difference(spreads, ROBUST, STANDARD, CELL)
with_control, RESCALED = pd.concat([adv_auc, control]), {"variant": "rescaled"}
from_scale = paired_difference(with_control, RESCALED, STANDARD | {"variant": ""}, CELL)
beyond_scale = paired_difference(with_control, ROBUST, RESCALED, CELL)
show_differences(
    {
        "Spread: robust less standard": growth,
        "Attacked AUC: control less standard": from_scale,
        "Attacked AUC: robust less control": beyond_scale,
    },
    f"""The standard models have a mean spread of {standard_spread.mean():.2f}. The last two columns add up to
    the change in attacked AUC that robust training makes.""",
)

ratios = pick(spreads, **ROBUST).groupby(CELL)["value"].mean() / standard_spread.mean()
say(rf"""
In robust mode the spread is {tally(growth)}. Its mean is between {ratios.min():.1f} and {ratios.max():.1f} times that
of standard mode. In the $\infty$-norm at $\beta = {BETA:g}$, robust training changed attacked AUC by
{at_paper_radius(gain["adv_auc"], "inf")}, and rescaling alone changes it by {at_paper_radius(from_scale, "inf")}. Against the
control, the robust models' attacked AUC is {tally(beyond_scale)}.
""")

# %% [markdown]
# The control is a rough one. Spread averages over all directions, and a model could stretch only those
# that its head reads. So a gain over the control need not be more than a change of units either.
#
# Before comparing the attacked metrics of two methods, then, compare the sizes of their codes. A prior on the code,
# such as [CaRI](04_cari.ipynb) has, holds the size down. At one radius, a method with such a prior and a
# method without may face opponents of quite different strength.
#
# ### An attack gives only an upper bound
#
# PGD returns some point of the ball, and the worst point is at least as bad. So the loss that it finds is at most
# $\ell_\beta$, and each margin that it finds is at least the worst margin. With two classes, none of our three
# metrics can rise when margins fall. **An attacked metric is an upper bound on its value in the worst
# case.** A low value proves that the model is fragile. A high one shows only that this search failed.
#
# The same goes for {prf:ref}`thm-attacked-bound`, which needs the true maximum. With PGD's loss in its
# place, the floor under the information may come out too high.
#
# A search can stop at a local maximum, and it can fail for duller reasons. Multiply the head's logits by a
# million. No prediction changes, at any point of any ball, so the worst-case accuracy is just what it was.

# %%
loud = measure(lambda z: 1e6 * head(z), z, 1.0, "inf")

# %% tags=["hide-input"]
say(rf"""
Yet in the $\infty$-norm at $\beta = 1$, the attacked accuracy goes from {wide["accuracy"]:.3f} to
{loud["accuracy"]:.3f}. The clean accuracy is {clean["accuracy"]:.3f}.
""")

# %% [markdown]
# On a row that the head gets right, the softmax now rounds to exactly 0 and 1. The gradient is zero, and
# `plain_pgd` never moves. This is called **gradient masking**. The library's own attack, which `evaluate` uses, avoids this case: it leaves out
# the factor $1 - g(y \mid z)$ of the gradient, which has no effect on the direction. It is still only a search.
#
# ### A weak attack flatters
#
# The paper describes PGD in a ball of radius $\beta$. The search in the authors' released program starts by adding
# $\beta$ times standard normal noise to the code, if that raises the loss. Its five gradient steps then have length
# 0.001, so the noise does nearly all the work. We cannot tell which attack produced the published tables, but we can measure how much the choice matters.
#
# `Attack(kind="noise")` is modelled on that search, but does not clip the code's coordinates as the original does. Its noise has length about
# $\beta \sqrt n$ in the 2-norm, far outside the round ball, so it sounds like the stronger opponent. Our standard models have
# already faced it.

# %% tags=["hide-input"]
faced = pick(results, method="base", split=split, metric="adv_auc", **STANDARD)
opponents = {
    "Noise": {"attack": "noise"},
    **{f"PGD, {NORM_NAMES[norm]}": {"attack": "pgd", "norm": norm} for norm in NORMS},
}
weak_table = {
    name: list(map(with_interval, summarise(pick(faced, **which), ["beta"]).to_dict("records")))
    for name, which in opponents.items()
}
unattacked = summarise(pick(measured, metric="auc", **STANDARD), CELL).iloc[0]
show_table(
    pd.DataFrame(weak_table, pd.Index([f"{beta:g}" for beta in RADII], name=r"$\beta$")),
    f"""Attacked AUC of the same standard models under three attacks, with {INTERVALS}. With no attack their AUC is
    {with_interval(unattacked)}, and a constant prediction has 0.5.""",
)
flattery = {
    norm: paired_difference(faced, {"attack": "noise"}, {"attack": "pgd", "norm": norm}, ["beta"])
    for norm in NORMS
}
say(rf"""
Compared with PGD in either norm, seed by seed, the AUC under noise is {tally(pd.concat(flattery.values()))}. At the
paper's $\beta = {BETA:g}$, noise less PGD is {with_interval(pick(flattery["2"], beta=BETA).iloc[0], signed=True)} for
the 2-norm and {with_interval(pick(flattery["inf"], beta=BETA).iloc[0], signed=True)} for the $\infty$-norm.
""")

# %% [markdown]
# Length is not what hurts. A linear head responds to one direction out of $n$, and random noise spends
# nearly all its length on the others. Two attacked metrics can be compared only if they come from the same attack.
#
# ## Key ideas
#
# - An attack on the code moves each row inside its own ball. In 64 dimensions the cube reaches eight
#   times as far as the round ball of the same radius.
# - A linear head loses exactly $\beta \lVert a \rVert_*$ of every margin. PGD repeats that solution on
#   the local gradient, and robust mode trains on its answer as a constant.
# - Attacked AUC can fall to zero, and attacked accuracy can be high for a model that knows nothing. Read
#   both beside a constant prediction. The AUC of predicted labels is balanced accuracy.
# - A radius in code space means nothing until the code's scale is fixed.
# - An attack can show that a model is fragile, but never that it is robust. The weaker the attack, the
#   better the model looks.
#
# ## Exercises
#
# :::{exercise} A third ball
# :label: ex-attack-one-norm
#
# **Derive.** Find the worst perturbation of a linear head in the 1-norm, $\sum_j \lvert \Delta_j \rvert \le \beta$.
# Rank the three balls by the margin that they take. To resist each, should a head spread its weight over
# many copies of a feature, or does that not help?
# :::

# %% [markdown] tags=["solution"]
# :::{solution-start} ex-attack-one-norm
# :class: dropdown
# :::
#
# We have $a \cdot d \le \max_j \lvert a_j \rvert \sum_j \lvert d_j \rvert$, with equality if $d$ puts its whole budget on a
# coordinate of largest $\lvert a_j \rvert$, with that weight's sign. So the dual norm is $\lVert a \rVert_\infty$. Since
# $\lVert a \rVert_\infty \le \lVert a \rVert_2 \le \lVert a \rVert_1$, this ball takes the least and the cube the most.
#
# Let the code hold $k$ copies of a feature, each with weight $1/k$. The score is the same for every $k$.
# The margin lost is $\beta / k$ in the 1-norm, $\beta / \sqrt k$ in the 2-norm and $\beta$ in the
# $\infty$-norm. Copies help against a shared budget, and not at all against the cube.
#
# :::{solution-end}
# :::

# %% [markdown]
# :::{exercise} What noise achieves
# :label: ex-attack-noise
#
# **Derive.** Add $\beta$ times standard normal noise to a code, and keep it only if it raises a linear head's
# loss. How much margin is lost on average, as a share of the worst case in each norm? Check by simulation.
# :::

# %% [markdown] tags=["solution"]
# :::{solution-start} ex-attack-noise
# :class: dropdown
# :::
#
# The noise lowers the margin by $\beta \lVert a \rVert_2\, \xi$, where $\xi$ is one standard normal number. We keep it when
# $\xi > 0$, and $\mathbb{E} \max(\xi, 0) = 1 / \sqrt{2\pi}$. So the share is $1 / \sqrt{2\pi} \approx 0.4$ in the 2-norm, in any
# dimension. In the $\infty$-norm it is smaller again by the factor $\lVert a \rVert_2 / \lVert a \rVert_1$.

# %% tags=["solution"]
noise = torch.randn(20_000, n, generator=torch.Generator().manual_seed(0)).double()
lost = (noise @ a).clamp(min=0).mean().item()
print({norm: round(lost / dual[norm], 3) for norm in NORMS})
assert abs(lost / dual["2"] - 1 / math.sqrt(2 * math.pi)) < 0.02

# %% [markdown] tags=["solution"]
# :::{solution-end}
# :::

# %% [markdown]
# :::{exercise} The radius of a coin toss
# :label: ex-attack-coin
#
# **Code.** Without running an attack, find the radius at which the AUC of `linear` falls to $1/2$, in each norm.
# Confirm it with `measure`. What happens to this radius if the head's weights are doubled? And if the code is doubled and the weights halved?
# :::

# %% [markdown] tags=["solution"]
# :::{solution-start} ex-attack-coin
# :class: dropdown
# :::
#
# By {eq}`eq-attack-scores`, half of the pairs stay in order when $2\beta \lVert a \rVert_*$ is the median of $U_1 - U_0$. If that
# median is negative, the model is below $1/2$ with no attack.

# %% tags=["solution"]
u = linear(z)[:, 1]
median_gap = (u[y == 1][:, None] - u[y == 0]).median().item()
for norm in NORMS:
    radius = max(median_gap, 0) / (2 * dual[norm])
    auc = measure(linear, z, radius, norm)["auc"]
    print(f"{NORM_NAMES[norm]}: radius {radius:.3f}, attacked AUC {auc:.3f}")
    assert median_gap <= 0 or abs(auc - 0.5) < 0.01

# %% [markdown] tags=["solution"]
# Doubling the weights doubles both the median and the dual norm, so the radius stays. Doubling the
# code and halving the weights keeps the median and halves the dual norm, so the radius doubles.
#
# :::{solution-end}
# :::

# %% [markdown]
# :::{exercise} An opponent without labels
# :label: ex-attack-blind
#
# **Explore.** Our opponent knows the true labels. Give it the model's predicted labels instead, and follow the
# accuracy as the radius grows. What is the limit for a linear head? Why does it differ from that of the informed opponent?
# :::

# %% [markdown] tags=["solution"]
# :::{solution-start} ex-attack-blind
# :class: dropdown
# :::

# %% tags=["solution"]
beliefs = {"True labels": y, "Predicted labels": linear(z).argmax(dim=1)}
blind = pd.DataFrame(index=pd.Index([0, 0.1, 0.3, 1, 100], name=r"$\beta$"))
for name, labels in beliefs.items():
    moved_codes = [z + worst_case(a, labels, beta, "inf") for beta in blind.index]
    blind[name] = [(linear(at).argmax(dim=1) == y).double().mean().item() for at in moved_codes]
show_table(blind.rename(index="{:g}".format), "The linear head's accuracy under the ∞-norm attack.")
assert np.allclose(blind.loc[100], [0, 1 - blind.loc[0, "True labels"]])

# %% [markdown] tags=["solution"]
# With a large radius the blind opponent flips every prediction, and so repairs each one that was wrong. Accuracy
# ends at one minus its clean value. The informed opponent leaves the mistakes in place and drives accuracy to zero.
# At that point the attacked code *reveals* the label, which is the opposite of the prediction. A low
# attacked accuracy means that this head is fooled, and not that the information has gone.
#
# :::{solution-end}
# :::

# %% tags=["remove-cell"]
assert len(checks) == 5 and all(checks.values()), checks
assert 1 < dual["inf"] / dual["2"] <= math.sqrt(n) == 8
assert all(found.loc[5, (norm, BETA)] > 0.95 for norm in NORMS)
# The page's plain attack and the library's are the same attack on the same model.
for norm in NORMS:
    by_library = evaluate(fit, test, Attack(BETA, norm))
    assert all(abs(by_library[f"adv_{name}"] - attacked[norm][name]) < 5e-3 for name in clean)
assert wide["auc"] <= attacked["inf"]["auc"] < attacked["2"]["auc"] < clean["auc"]
assert wide["auc"] < 0.5 == constant["auc"] and faint["accuracy"] == constant["accuracy"]
assert abs(by_scale[1000]["auc"] - clean["auc"]) < 0.01
assert loud["accuracy"] > wide["accuracy"] and abs(loud["accuracy"] - clean["accuracy"]) < 0.01
assert all(pick(flattery[norm], beta=BETA)["mean"].item() > 0 for norm in NORMS)
# The control's models are those of the experiment's standard mode.
first_run = pick(measured, metric="auc", seed=0, **STANDARD)["value"]
assert np.allclose(first_run, clean["auc"], atol=0.02)
if profile != "quick" and seeds >= 4 and dataset in ("coat", "synthetic"):
    for change in (gain["adv_auc"], growth, from_scale):
        assert (pick(change, beta=BETA)["mean"] > 0).all(), change
