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
# The CaRI paper {cite:p}`yang2023cari` both trains and tests its models against such an opponent.
# We build the opponent here, and then work out when its results can be trusted. By the end you will be able to
#
# - find the worst perturbation of a code, exactly for a linear head and by search for any other, and train against it;
# - state a radius that a model cannot escape by changing its units;
# - prove a lower bound on robustness, and report a bracket between that proof and an attack;
# - attack the rows of a table with valid changes only, and notice when gradients mislead.
#
# Read [Causal models](01_causal_models.ipynb) first.
# [Minimal sufficient causes](02_minimal_sufficient_causes.ipynb) explains why the attacked loss
# matters, but you can do without it. The last section draws on stored records. All
# else is computed as the chapter runs, in about half a minute.

# %% tags=["parameters"]
dataset = None  # or coat, coat_ids, coat_both, pcic, synthetic
profile = None  # quick or book; paper also remakes the stored records
seeds = None  # a count
device = "auto"
output_dir = "outputs/03_attacks"
workers = 0  # local processes to train on
scheduler = None  # or the address of a Dask scheduler
fresh = False  # at the paper profile, retrain the runs that are stored too
records_dir = None  # None takes the book's own records
exercise_seed = 0  # draws the numbers in the exercises

# %% tags=["hide-input"]
import copy
import math
import warnings
from collections.abc import Callable
from dataclasses import replace

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import torch
import torch.nn.functional as F
from sklearn.datasets import load_wine
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from torch import Tensor, nn

from cari_book.attacks import (
    all_pairs,
    draw_balls,
    draw_bands,
    draw_brackets,
    draw_curve,
    load_brackets,
    ranking_table,
    width_table,
    widths,
    worst_case_gap,
)
from cari_lib.book import (
    DATASET_NAMES,
    METRIC_NAMES,
    NORM_NAMES,
    begin_chapter,
    check_choice,
    check_count,
    device_here,
    difference_text,
    draw_chance,
    in_words,
    interval_scope,
    listed,
    pick,
    pick_dataset,
    prepare_output,
    remake_studies,
    say,
    show_figure,
    show_slider,
    show_source,
    show_table,
    verdict,
    with_interval,
    write_results,
)
from cari_lib.book.style import BLUE, GREEN, ORANGE, RED
from cari_lib.datasets import Dataset, Rows, Schema, load_dataset
from cari_lib.methods import CE, Base, PlainCaRI
from cari_lib.robustness import (
    Attack,
    MaskedGradientWarning,
    ascend,
    bracket,
    bracket_curve,
    code_unit,
    enclose,
    encode,
    evaluate,
    pgd,
    plain_pgd,
)
from cari_lib.studies import (
    Scoring,
    cari_paper,
    grid,
    paired_difference,
    run_study,
    summarise,
    to_frame,
)
from cari_lib.studies import brackets as bracket_study
from cari_lib.training import Run, score_logits, train

profile = begin_chapter(profile)
asked = dataset, None if seeds is None else check_count("seeds", seeds)
dataset = pick_dataset(dataset, ["coat", "coat_ids", "coat_both", "pcic", "synthetic"])
seeds = seeds or {"quick": 2, "book": 4, "paper": 10}[profile]
check_choice("value of fresh", fresh, (False, True))
how = {"device": device, "workers": check_count("workers", workers, low=0), "scheduler": scheduler}
here = device_here(device, scheduler)
output = prepare_output(output_dir)

remade = []
if profile == "paper" and asked[0] in (None, *bracket_study.STUDIES["brackets"].seeds):
    remade = remake_studies(["brackets"], *asked, records_dir, fresh=fresh, **how).get(
        "brackets", []
    )
stored = load_brackets(records_dir)

sizes = cari_paper.SIZES.get(dataset, {})
if profile == "quick":
    sizes = sizes | {"max_epochs": 5, "steps_per_epoch": 6}
BETA, NORMS = cari_paper.RADIUS[dataset], ("2", "inf")  # the paper's radius for this data set
checks = {}

# %% [markdown]
# ## A model to attack
#
# The paper's **Base** model is an encoder $z = \phi(x)$ followed by a head $g(y \mid z)$, both small
# networks. They are trained together on the cross-entropy $\ell(z, y) = -\ln g(y \mid z)$ and nothing
# else.

# %%
data = load_dataset(dataset, 0)
(fit,) = train([Run(Base(**sizes), data)], device=here)

split = "iid" if "iid" in data.tests else "ood"
test = data.tests[split][:: 5 if profile == "quick" else 1]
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
caveat = "The `quick` profile stops training almost at once, so its results say little."
flags = f"-p dataset {dataset} -p profile {profile} -p seeds {seeds}"
say(f"""
This chapter was run on **{where}**. {TASKS[dataset]} We train on {len(data.train):,} rows, and keep
the epoch with the best AUC on {len(data.validation):,} validation rows. We test on {len(test):,}
{TEST_SETS[split]}; {test.labels.mean():.0%} of them have label 1.
The paper's attacks on such data have the size {BETA:g}, which we call `BETA`.
{caveat if profile == "quick" else ""}

To remake the chapter and its `results.csv`, run
`papermill chapters/03_attacks.ipynb out.ipynb {flags}`.
""")

# %% [markdown]
# The trained model, `fit.networks`, is an ordinary PyTorch module. We take its head in double precision, so that rounding stays out of our checks.

# %%
head = copy.deepcopy(fit.networks.head).cpu().double()
head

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
# The choice is also convenient, since a code is always a vector and an input may be a user's id. And by {prf:ref}`thm-attacked-bound`, a small
# worst-case loss puts a floor under the information that a disturbed code holds about the label.
#
# It has a price. The attacked code need not be the code of any input at all, and the attack says nothing of how the
# encoder responds to a changed input. So {ref}`we attack inputs too <attack-input>`, later on.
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
# far: eight times, for our code. So always quote a radius with its norm.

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
toy_weights, toy_margin = torch.tensor([2.0, 1.0]), 2.6


def draw_radius(beta: float) -> plt.Figure:
    tips = [worst_case(toy_weights, torch.ones(1), beta, norm)[0].numpy() for norm in NORMS]
    return draw_balls(toy_weights.numpy(), toy_margin, beta, tips)


show_slider(
    draw_radius,
    [0.5, 0.75, 1, 1.25, 1.5],
    rf"""At $\beta = 1$ the round ball stops short of the boundary (solid), and the cube's corner
    crosses it. The code has label 1 and margin {toy_margin}, and its worst case $z'$ is where a
    line of equal score (dashed) last touches the ball. Each unit of radius takes
    {toy_weights.norm(2):.2f} from the margin in the 2-norm and {toy_weights.norm(1):.2f} in the
    $\infty$-norm, and the direction of the attack never changes.""",
    name="Radius",
    start=1,
    alt="""Two panels show a disc and a square around the same point, beside a slanting decision
    boundary. Arrows run to the disc's edge and to the square's corner. As the radius grows, the
    corner crosses the boundary first.""",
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
At $\beta = {BETA:g}$, the 2-norm takes {BETA * dual["2"]:.2f} from every margin and the
$\infty$-norm takes {BETA * dual["inf"]:.2f}. That is {dual["inf"] / dual["2"]:.1f} times as much.
The ratio would be 1 if the head read a single coordinate, and $\sqrt n = {math.sqrt(n):g}$ if it
gave all of them weights of one size.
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
# Repeating {eq}`eq-attack-pgd` is called **projected gradient descent**, or PGD {cite:p}`madry2018pgd`, although here it climbs. `ascend` is that loop, and `plain_pgd` gives it the gradient and the ball.

# %%
show_source(ascend, plain_pgd)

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
    f"""In both norms, with one step or five, no coordinate of any row is off by more than
    {error:.0e}.""",
)

# %% [markdown]
# One step is enough for a linear head, because the gradient never changes direction. For the real head, this
# book trains with five steps and usually evaluates with twenty. {ref}`A certificate <attack-certificates>` will tell us what more steps could find.
#
# (attack-metrics)=
# ## Three metrics
#
# The attack raises the loss, but tables report other things.
#
# - **Accuracy** is the share of rows whose predicted label, $\mathbb{1}[u > 0]$, is right. Always naming the
#   commoner class gets that class's share.
# - **Balanced accuracy** is the mean of the two classes' own accuracies. Any constant prediction gets $1/2$.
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
def measure(
    head: Head, z: Tensor, beta: float = 0.0, norm: str = "2", steps: int = 20
) -> dict[str, float]:
    """The three metrics of the test rows' codes, after an attack if `beta` is above zero."""
    delta = plain_pgd(head, z, y, beta=beta, norm=norm, steps=steps)
    return score_logits(head(z + delta), y)


clean = measure(head, z)
label_auc = roc_auc_score(y, head(z).argmax(dim=1))
checks["label AUC"] = verdict(
    "The AUC of labels is balanced accuracy",
    math.isclose(label_auc, clean["balanced_accuracy"]),
    f"""Given our model's labels, scikit-learn's AUC is {label_auc:.4f}, and the balanced accuracy
    is {clean["balanced_accuracy"]:.4f}. The AUC of its scores is {clean["auc"]:.4f}.""",
)

# %% [markdown]
# This matters for reading the paper, because the authors' released code {cite:p}`yang2023code` computes its AUC from predicted
# labels. In this book AUC always comes from scores, and balanced accuracy is reported beside it.
#
# ### The metrics under attack
#
# An **attacked** metric is the same metric, computed from $z'$, and a **clean** one is computed from $z$. The paper writes adv-AUC and adv-ACC, and our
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
    f"""The cube takes more AUC than the round ball, and can take it below that of a
    constant prediction, which no attack can move. One Base model on {where}.""",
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
checks["nearly constant"] = verdict(
    "AUC can fall to zero while accuracy stands still",
    faint_attacked["auc"] == 0 and faint_attacked["accuracy"] == faint["accuracy"],
    f"""The attack takes AUC from {faint["auc"]:.3f} to {faint_attacked["auc"]:.3f}, and accuracy
    from {faint["accuracy"]:.3f} to {faint_attacked["accuracy"]:.3f}. It moves each score by only
    {BETA * dual["2"] / 1000:.5f}, but that is
    {BETA * dual["2"] / 1000 / np.ptp(faint_head(faint_z)[:, 1].numpy()):,.0f} times the gap
    between the highest score and the lowest.""",
)

# %% [markdown]
# By attacked accuracy this model is perfectly robust, and by attacked AUC it is the worst possible. Yet it
# makes the same predictions as a constant, whose attacked AUC is $1/2$. Never read one attacked metric
# alone. Put it beside its clean value, and beside that of a constant prediction.
#
# (attack-training)=
# ## Adversarial training
#
# To resist the attack, train on it {cite:p}`madry2018pgd`. **Robust mode** minimises the worst-case loss {eq}`eq-attack-worst` over the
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
# Here is that step in the model that trains, which [CaRI](04_cari.ipynb) builds. Base is that model with its extra terms left out. Its `pgd` takes the same steps as `plain_pgd`, by a shortcut if the head is linear, ELU, linear, as ours is.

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
# ### Does it work?
#
# We train both modes at the paper's radius, with default settings. A robust run keeps the epoch with the best mean of clean and attacked AUC on the validation rows. A standard model faces both norms, and a robust model the one that it
# trained on. A seed fixes the splits and the first weights for both modes, so we can take differences [seed by seed](#benchmarks-intervals).

# %%
plain = {norm: Attack(BETA, norm) for norm in NORMS}
# Two more kinds of attack, which the next sections explain.
steps = 1 if profile == "quick" else 5
relative = {norm: Attack(bracket_study.SPREADS, norm, steps, relative="spread") for norm in NORMS}
every_attack = *plain.values(), *relative.values(), Attack(BETA, kind="noise")

trials = grid(dataset, [Base(**sizes)], seeds, Scoring(every_attack))
for norm in NORMS:
    robust = Base(beta=BETA, norm=norm, **sizes)
    trials += grid(dataset, [robust], seeds, Scoring((plain[norm], relative[norm])))
results = to_frame(run_study(trials, **how))

# %% tags=["hide-input"]
remade_rows = [to_frame(remade).assign(variant="stored")] if remade else []
write_results(pd.concat([results, *remade_rows]), output)
ROBUST, STANDARD = {"mode": "robust"}, {"mode": "standard"}
INTERVALS = f"95% intervals over {seeds} seeds" if seeds > 1 else "no intervals, from one seed"


def compare_modes(
    cases: dict[str, pd.DataFrame], findings: dict[str, str], setting: str
) -> dict[str, pd.DataFrame]:
    """Show both modes side by side. The caption reports on the cases that `findings` names."""
    gains, lines, sentences = {}, [], []
    for name, rows in cases.items():
        gains[name] = paired_difference(rows, ROBUST, STANDARD, ["norm"]).set_index("norm")
        means = rows.groupby(["norm", "mode"])["value"].mean()
        for norm, gain in gains[name].iterrows():
            both = [means[norm, "standard"], means[norm, "robust"]]
            lines.append([name, NORM_NAMES[norm], *both, difference_text(gain)])
    for name, words in findings.items():
        ball, cube = (in_words(gains[name].loc[norm]) for norm in NORMS)
        apart = f"in the 2-norm, and {cube} it in the {NORM_NAMES['inf']}"
        norms = "in either norm" if ball == cube else apart
        sentences.append(f"Robust mode's {words} is {ball} standard mode's {norms}.")
    show_table(
        pd.DataFrame(lines, columns=["Metric", "Norm", "Standard", "Robust", "Difference"]),
        f"""{" ".join(sentences)} {setting} Differences are paired, with {INTERVALS}, and bold
        where they are clear. {interval_scope(dataset)}""",
    )
    return gains


measured = pick(results, split=split, attack="pgd", relative="")
gains = compare_modes(
    {METRIC_NAMES[m]: pick(measured, metric=m) for m in ("auc", "adv_auc", "adv_accuracy")},
    {"Attacked AUC": "attacked AUC"},
    rf"""Base on {where} at $\beta = {BETA:g}$. A constant prediction has AUC 0.5, and accuracy
    about {constant["accuracy"]:.2f}.""",
)
robust_auc = pick(measured, metric="adv_auc", **ROBUST)["value"]
if lost := (robust_auc < 0.5).sum():
    say(f"""In {lost} of the {len(robust_auc)} robust runs, attacked AUC ends below a constant's.
        That may be the stopping rule's fault: while an attack reverses nearly every pair, attacked
        AUC shows no progress, and a run can be stopped before it has learnt to resist.""")

# %% [markdown]
# Before we trust such a table, there are two things to ask. What does the radius mean, and how good was the search?
#
# (attack-scale)=
# ## A radius needs a scale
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
#
# Nothing in {eq}`eq-attack-training` forbids this way out. To close it, measure the radius in the code's own units. Let $\Sigma$ be the covariance of the
# validation rows' codes. Their **spread** is the root of the coordinates' mean variance,
# $\bar\sigma = \sqrt{\operatorname{tr} \Sigma / n}$. So far the radius has been **absolute**. A **relative** attack picks $d$ with $\lVert d \rVert \le \beta$, and uses one of
#
# $$
# \Delta = \bar\sigma\, d, \qquad \Delta = \Sigma^{1/2} d.
# $$ (eq-attack-relative)
#
# The first scales the whole ball by the spread. The second, which we use in the 2-norm only, scales each direction by the code's standard deviation along it.

# %%
show_source(code_unit)

# %% [markdown]
# :::{prf:proposition} What a relative radius ignores
# :label: prop-attack-relative
#
# Replace the code $z$ by $Az$ for an invertible matrix $A$, and let the head undo $A$.
#
# 1. Relative to the spread, no row's worst case changes if $A = c\, \mathrm{Id}$.
# 2. Relative to the covariance, in the 2-norm, none changes whatever $A$ is.
# 3. In the 2-norm, a linear head loses $\beta \bar\sigma \lVert a \rVert_2$ of every margin to the first attack, and $\beta \sigma_u$ to the second.
#    Here $\sigma_u$ is the standard deviation of the validation rows' scores.
# :::
#
# :::{admonition} Proof
# :class: dropdown
#
# **1.** The spread becomes $\lvert c \rvert \bar\sigma$. Once the head has divided by $c$, the ball is what it was.
#
# **2.** The covariance becomes $A \Sigma A^\top$. Once the head has undone $A$, the perturbation is $R d$ with
# $R = A^{-1} (A \Sigma A^\top)^{1/2}$. Since $R R^\top = \Sigma$, the polar decomposition gives $R = \Sigma^{1/2} Q$ for an orthogonal $Q$. And $Q$ maps the round ball onto itself.
#
# **3.** Apply {prf:ref}`thm-attack-linear` to $d$, whose weights are $\bar\sigma a$ or $\Sigma^{1/2} a$. The second has squared length $a^\top \Sigma a = \sigma_u^2$.
# :::
#
# Why have two? Our linear head reads one direction of the code, and ignores the other 63. We can stretch either part alone, and no prediction changes.

# %%
validation_z = torch.tensor(encode(fit, data.validation)).double()
same, read = torch.eye(n).double(), torch.outer(a, a) / (a @ a)  # `read` projects on a
stretches = {
    "Nothing": same,
    "The whole code": 10 * same,
    "The direction that is read": same + 9 * read,
    "All other directions": 10 * same - 9 * read,
}


def stretched_auc(stretch: Tensor, beta: float, relative: str) -> float:
    unit = code_unit(validation_z @ stretch, relative) if relative else same
    as_read = unit @ stretch.inverse()  # from d to the perturbation, in the old units
    return measure(lambda d: linear(z + d @ as_read), 0 * z, beta, steps=1)["auc"]


radii = {"": BETA, "spread": bracket_study.SPREADS, "covariance": bracket_study.DEVIATIONS}
stretched = pd.DataFrame(
    {r: {name: stretched_auc(m, b, r) for name, m in stretches.items()} for r, b in radii.items()}
)

# %% tags=["hide-input"]
headings = {r: rf"{(r or 'absolute').capitalize()}, $\beta = {b:g}$" for r, b in radii.items()}
show_table(
    stretched.rename(columns=headings).rename_axis("Stretched ten times"),
    f"""The units change the attacked AUC, except relative to the covariance. This is one linear
    classifier in four sets of units, attacked in the 2-norm. Its clean AUC is
    {measure(linear, z)["auc"]:.3f}.""",
)
checks["relative"] = verdict(
    "A relative radius ignores what it should",
    np.ptp(stretched["spread"].iloc[:2]) < 1e-4 and np.ptp(stretched["covariance"]) < 1e-4,
    "The first two rows agree relative to the spread, and all four relative to the covariance.",
)

# %% [markdown]
# So the spread removes the code's overall size, but not its shape. Inflating unread directions enlarges the ball, and makes the model look *worse*.
# Stretching the direction that is read, or shrinking the others, still flatters it, though only up to a limit ({ref}`ex-attack-shape`).
#
# The covariance removes the shape too, and then little is left. By part 3 of {prf:ref}`prop-attack-relative`, a linear head's attacked scores follow from its clean scores
# alone: its attacked AUC says how well the classes are separated, and nothing else about the code. Nor is it proof against *nonlinear* recoding, such as an encoder that rounds its output.
#
# Did robust training take the way out? Our runs have already faced the attack relative to the spread, which cannot be escaped by enlarging the whole code.

# %% tags=["hide-input"]
by_spread = pick(results, split=split, relative="spread", metric="adv_auc")
gains |= compare_modes(
    {
        "Spread": by_spread.assign(value=by_spread["code_spread"]),
        "Relative attacked AUC": by_spread,
    },
    {"Spread": "spread", "Relative attacked AUC": "relative attacked AUC"},
    f"These are the same runs, attacked at a radius of {bracket_study.SPREADS:g} spreads.",
)
grew, ahead, still_ahead = (
    gains[name].loc["2", "sign"] > 0 for name in ("Spread", "Attacked AUC", "Relative attacked AUC")
)
if grew and ahead:
    outcome = "keeps a clear lead all the same" if still_ahead else "loses its clear lead"
    say(f"""So in the 2-norm, robust training did enlarge the code. When the ball grows with the
        code, robust mode {outcome}.""")

# %% [markdown]
# ## An attack gives only an upper bound
#
# PGD returns some point of the ball, and the worst point is at least as bad. So the loss that it finds is at most
# $\ell_\beta$, and each margin that it finds is at least the worst margin. With two classes, none of our three
# metrics can rise when margins fall. **An attacked metric is an upper bound on its value in the worst
# case.** A low value proves that the model is fragile. A high one shows only that this search failed.
#
# The same goes for {prf:ref}`thm-attacked-bound`, which needs the true maximum. With PGD's loss in its
# place, the floor under the information may come out too high.
#
# The weaker the search, the better the model looks. The search in the authors' released code adds
# $\beta$ times standard normal noise to $z$, if that raises the loss, and then takes five gradient steps of length 0.001.
# We cannot tell which attack produced the published tables, but we can measure how much the choice matters.
# `Attack(kind="noise")` is modelled on that search, without its clipping of $z'$.

# %% tags=["hide-input"]
faced = pick(results, split=split, metric="adv_auc", relative="", norm="2", **STANDARD)
by_attack = summarise(faced, ["attack"]).set_index("attack")
flattery = paired_difference(faced, {"attack": "noise"}, {"attack": "pgd"}, ["beta"]).iloc[0]
say(rf"""Our standard models keep an AUC of {by_attack["mean"]["noise"]:.3f} under noise, and
    {by_attack["mean"]["pgd"]:.3f} under PGD in the 2-norm. The paired difference is
    {with_interval(flattery, signed=True)}. Yet the noise is about $\sqrt n = {math.sqrt(n):g}$
    times as long as PGD's perturbation. It spends nearly all that length on directions that the
    head does not read.""")

# %% [markdown]
# PGD too can stop at a local maximum. **Restarts** run it again from random points of the ball. Each *row* keeps its own worst result,
# since the opponent attacks each row separately; taking the best run as a whole would waste most of what was found. With many classes, the library aims each restart at another rival class.
#
# But no amount of searching proves that nothing worse exists.
#
# (attack-certificates)=
# ## A certificate gives a lower bound
#
# A **certificate** proves that a row's margin stays above some number, everywhere in the ball. We have one for a linear head. So we make the real head linear, and pay for the error.
#
# Its hidden unit $j$ takes $v_j = B_j \cdot z + B_{j0}$, and applies the ELU: $f(v) = v$ for $v > 0$, and $e^v - 1$ otherwise. Its input is linear in the code, so over the ball it moves by at most $\beta \lVert B_j \rVert_*$.
# On this range, enclose $f$ in a band of half-width $e_j$ around a straight line:
#
# $$
# \lvert f(v) - \kappa_j v - \mu_j \rvert \le e_j.
# $$ (eq-attack-band)
#
# We give the line the slope of the chord. Then $f(v) - \kappa_j v$ has its extremes at the ends of the range or where $f' = \kappa_j$, and those fix $\mu_j$ and $e_j$.

# %% tags=["hide-input"]
show_figure(
    draw_bands(),
    """The ELU, and its band on three ranges. The band narrows faster than the range does, and
    vanishes where the unit is linear.""",
    alt="""The ELU curve three times, inside a wide slanting band, a narrow one, and one of no
    width.""",
)

# %% [markdown]
# :::{prf:theorem} A certified margin
# :label: thm-attack-certificate
#
# Let the score be $u(z) = w_0 + \sum_j w_j f(v_j)$, and let {eq}`eq-attack-band` hold on each unit's range. Put the lines in place of $f$.
# This gives a linear head, with weights $\hat a = \sum_j w_j \kappa_j B_j$ and margin $\hat M$ at $z$. Then everywhere in the ball,
#
# $$
# \begin{aligned}
# M &\ge \hat M - \beta \lVert \hat a \rVert_* \\
# &\quad - \textstyle\sum_j \lvert w_j \rvert\, e_j.
# \end{aligned}
# $$ (eq-attack-certificate)
#
# If every $e_j$ is zero, some point of the ball attains the bound.
# :::
#
# :::{admonition} Proof
# :class: dropdown
#
# At any point of the ball, each $v_j$ is in its range. So by {eq}`eq-attack-band`, the two heads' margins differ there by at most
# $\sum_j \lvert w_j \rvert e_j$. By {prf:ref}`thm-attack-linear`, the least margin of the linear head is $\hat M - \beta \lVert \hat a \rVert_*$, and it is attained.
# :::

# %%
first, w, w_0 = head[0], head[2].weight.diff(dim=0)[0], head[2].bias.diff()
v, y_sign = first(z), 2 * y - 1
reach = BETA * first.weight.abs().sum(dim=1)  # the ∞-norm, whose dual is the 1-norm
band = enclose("elu", v - reach, v + reach)

linear_margin = y_sign * ((band.slope * v + band.offset) @ w + w_0)
a_hat = (w * band.slope) @ first.weight  # each row has its own linear head
certified = linear_margin - BETA * a_hat.abs().sum(dim=1) - band.error @ w.abs()

# %% [markdown]
# The library's `bracket` does the same for deeper networks, one layer after another, and for many classes, one rival at a time. It also runs the attack.

# %%
both = bracket(fit, test, Attack(BETA, "inf", restarts=1))
floor, found = (y_sign * logits.diff(dim=1)[:, 0] for logits in (both.certified, both.attacked))
checks["certificate"] = verdict(
    "No attacked margin is below its certificate",
    (certified <= floor + 1e-6).all() and (floor <= found + 1e-9).all(),
    f"""The attack leaves a mean margin of ${found.mean():.3f}$. Our lines certify
    ${certified.mean():.3f}$, and the library ${floor.mean():.3f}$. Counting the positive margins
    puts the worst-case accuracy between {both.low:.3f} and {both.high:.3f}.""",
)

# %% [markdown]
# That pair of numbers is a **bracket**, and it is what a claim of robustness should report. With two classes, the certified margins
# bound AUC in the same way, and they bound the worst-case loss that {prf:ref}`thm-attacked-bound` needs.
#
# A narrow bracket settles the matter for these rows: no stronger attack can do much better. A wide one does not say which end is at fault.
# Neither speaks of other rows, or of changes outside the threat model. Here is how the bracket opens as the radius grows.

# %%
spreads = [0, 1] if profile == "quick" else [0, 0.125, 0.25, 0.5, 0.75, 1, 1.5, 2]
some_rows = test[:: math.ceil(len(test) / 500)]
curves = {norm: bracket_curve(fit, some_rows, relative[norm], spreads) for norm in NORMS}


# %% tags=["hide-input"]
figure, axes = plt.subplots(1, 2, figsize=(6.4, 3), sharey=True)
widest = {}
for ax, metric in zip(axes, ("accuracy", "auc"), strict=True):
    for norm, colour in zip(NORMS, (BLUE, RED), strict=True):
        widest[metric, norm] = draw_curve(ax, curves[norm], metric, colour, NORM_NAMES[norm])
    draw_chance(ax, constant[metric])
    ax.set(title=METRIC_NAMES[metric], xlabel="Radius, in spreads")
axes[0].legend()
show_figure(
    figure,
    rf"""The worst case lies between the attack (solid) and the certificate (dashed). In accuracy,
    the bracket is at most {widest["accuracy", "2"]:.3f} wide in the 2-norm and
    {widest["accuracy", "inf"]:.3f} in the $\infty$-norm. One Base model on {len(some_rows)} test
    rows of {where}; dotted lines mark a constant prediction.""",
    alt="""Accuracy and AUC fall with the radius. For each norm, a shaded band joins the attack's
    curve to the certificate's.""",
)

# %% [markdown]
# (attack-input)=
# ## Attacks on the input
#
# A radius on the input means the same for every method. But a row of a table has rules, and an attack that breaks them measures nothing real.
#
# - Some columns are out of the opponent's reach. They are **frozen**.
# - Some have **bounds**: a concentration cannot be negative.
# - A **category** cannot move a little. A one-hot block must stay one-hot, and an id must stay an id. So we count the categories that change, and give that count its own limit.
#
# Each of these acts on the first layer in a simple way. Numbers move it linearly, and a category swaps one vector for another. A linear function's worst case is then still
# exact, so the certificate carries over. The attack runs PGD on the numbers, and tries every single change of category, as often as changes are allowed.
# If the numbers stay fixed and one change is allowed, that search is complete, and the bracket has no width.
#
# We try it on scikit-learn's wines, of three classes. To have a category, we cut their hue into three levels. The model is a small network of tanh units.

# %% tags=["hide-input"]
wines = load_wine()
order, hue = np.random.default_rng(0).permutation(178), wines.feature_names.index("hue")
numbers, hues = np.delete(wines.data, hue, axis=1)[order], wines.data[order, hue]
numbers = (numbers - numbers[:80].mean(axis=0)) / numbers[:80].std(axis=0)
bands = np.eye(3)[np.digitize(hues, np.quantile(hues[:80], [1 / 3, 2 / 3]))]
rows = Rows(np.hstack([numbers, bands]), np.zeros((178, 0), int), wines.target[order])
wine = Dataset("wine", Schema(15, (), 3), rows[:80], rows[80:98], {"iid": rows[98:]})
tanh = {"hidden_size": 16, "middle_size": 16, "code_size": 8, "learning_rate": 0.01}
tanh |= {"activation": "tanh", "code_activation": "tanh", "max_epochs": 30}
(taster,) = train([Run(CE(**tanh), wine)], device=here)
bottles = wine.tests["iid"]

# %%
# Columns 0 to 11 are standardised measurements, and 12 to 14 are the level of hue.
free = Attack(0.5, "inf", steps=10, space="input", groups=[[12, 13, 14]], restarts=2)
seen = wine.train.features
in_range = [(column, seen[:, column].min(), seen[:, column].max()) for column in range(12)]
opponents = {
    "All measurements": free,
    "And one change of hue": replace(free, changes=1),
    "Six frozen, six bounded": replace(free, frozen=range(6), bounds=in_range),
}
deviations = [0, 0.2, 0.4] if profile == "quick" else [0, 0.2, 0.4, 0.6, 0.8, 1]
wine_curves = {name: bracket_curve(taster, bottles, o, deviations) for name, o in opponents.items()}

# %% tags=["hide-input"]
figure, ax = plt.subplots(figsize=(6.4, 3.2))
for (name, curve), colour in zip(wine_curves.items(), (BLUE, ORANGE, GREEN), strict=True):
    draw_curve(ax, curve, "accuracy", colour, name)
draw_chance(ax, np.bincount(bottles.labels).max() / len(bottles))
ax.set(xlabel="∞-norm radius, in standard deviations", ylabel="Accuracy")
figure.legend(loc="outside upper center", ncols=3, columnspacing=1, handlelength=1.2)
at_one_radius = listed(f"{c[2].low:.2f} to {c[2].high:.2f}" for c in wine_curves.values())
show_figure(
    figure,
    f"""How robust a model is depends on what the opponent may change. At radius {deviations[2]:g},
    the brackets are {at_one_radius}, in the legend's order. Solid lines are attacks and dashed
    lines certificates, on {len(bottles)} test wines; the dotted line is the commonest class's
    share.""",
    alt="""Three shaded bands of accuracy that fall with the radius, most slowly when columns are
    frozen and bounded.""",
)

# %% [markdown]
# The certificate now passes through three layers of bands, and each widens the ranges of the next. So expect wider brackets from deeper networks and larger radii.
#
# (attack-any-module)=
# ### Your own network
#
# An attack only calls the model and asks for gradients, so **any module can be attacked**. A certificate must know what each layer does on a whole ball. So `bracket` gives one only where it can read the model as a chain of affine layers and activations whose bands it knows.
#
# A method's `backbone` is a module of your own, which goes in front of its layers. We try two that look alike. Once trained, batch normalisation is an affine map. Layer normalisation divides each row by that row's own spread, and is not.


# %%
class BatchNormed(CE):
    name = "batch-normed"

    def backbone(self, schema: Schema) -> nn.Module:
        return nn.Sequential(nn.Linear(schema.features, 16), nn.BatchNorm1d(16))


class LayerNormed(CE):
    name = "layer-normed"

    def backbone(self, schema: Schema) -> nn.Module:
        return nn.Sequential(nn.Linear(schema.features, 16), nn.LayerNorm(16))


own = train([Run(kind(**tanh), wine) for kind in (BatchNormed, LayerNormed)], device=here)
threats = {"Input": replace(free, beta=0.2), "Code": Attack(0.2, "inf")}
own_brackets = {
    (model.run.method.name, place): bracket(model, bottles, threat)
    for model in own
    for place, threat in threats.items()
}

# %% tags=["hide-input"]
uncertified = [case for case, b in own_brackets.items() if b.certified is None]
show_table(
    pd.DataFrame(
        [
            [name.capitalize(), place, b.high, "none" if b.certified is None else f"{b.low:.3f}"]
            for (name, place), b in own_brackets.items()
        ],
        columns=["Model", "Attack on", "Attacked", "Certified"],
    ),
    f"""There is no certificate for
    {listed(f"the {name} model's {place.lower()}" for name, place in uncertified)}. Accuracy on the
    wines, at radius {threats["Input"].beta:g} in the ∞-norm.""",
)

# %% [markdown]
# An attack on the code passes through the head alone, so it has a certificate whatever the backbone is. Where there is none, `certified` is `None` and `low` is 0: the attacked score is then an upper bound and no more.
#
# (attack-masking)=
# ## When gradients mislead
#
# Go back to the head on our code, and multiply its logits by a million. No prediction changes, at any point of any ball, so the worst-case accuracy is just what it was.

# %%
loud = measure(lambda z: 1e6 * head(z), z, 1.0, "inf")

# %% tags=["hide-input"]
say(rf"""
Yet in the $\infty$-norm at $\beta = 1$, the attacked accuracy goes from {wide["accuracy"]:.3f} to
{loud["accuracy"]:.3f}. The clean accuracy is {clean["accuracy"]:.3f}.
""")

# %% [markdown]
# On a row that the head gets right, the softmax now rounds to exactly 0 and 1. The gradient is zero, and
# `plain_pgd` never moves. This is called **gradient masking**. The shortcut in `pgd` avoids this case, and so does `bracket`. They leave out
# the factor $1 - g(y \mid z)$ of the gradient, which has no effect on the direction.
#
# No attack avoids every case, so `bracket` watches for three signs, and warns if one shows in more than 2% of the rows, and in at least three rows. To *break* a row is to make its prediction wrong. The signs are that
#
# - the gradient is zero on a row that has no certificate;
# - a random point of the ball breaks a row that PGD could not;
# - a restart breaks a row that the first search could not.
#
# To see them, turn the wine model's first layer into a staircase.

# %%
staircase = replace(taster, networks=copy.deepcopy(taster.networks))
for parameter in staircase.networks.trunk.parameters():
    parameter.data = 1e4 * parameter.data  # each tanh becomes a step

with warnings.catch_warnings(action="ignore", category=MaskedGradientWarning):  # shown below
    smooth, masked = (bracket(model, bottles, free) for model in (taster, staircase))

# %% tags=["hide-input"]
show_table(
    pd.DataFrame(
        [
            [
                name,
                evaluate(model, bottles)["accuracy"],
                b.high,
                b.low,
                "; ".join(b.warnings) or "none",
            ]
            for name, model, b in [("Smooth", taster, smooth), ("Staircase", staircase, masked)]
        ],
        columns=["Model", "Clean", "Attacked", "Certified", "Signs of masking"],
    ),
    f"""Accuracy on the wines at radius {free.beta:g}. By the attack alone, the staircase looks the
    {"more" if masked.high > smooth.high else "less"} robust.""",
)

# %% [markdown]
# A sign is a reason to distrust the attack's end of the bracket, and silence is no guarantee. The certificate uses no gradient, so it holds either way.
#
# (attack-brackets)=
# ## Coat and PCIC, bracketed
#
# We end with four methods on real data. You can leave this section until you have read [CaRI](04_cari.ipynb), which builds [the three that join Base](#cari-baselines): IB, r-CVAE and CaRI itself.
#
# **Coat** {cite:p}`schnabel2016coat` holds shoppers' ratings of coats, and **PCIC** users' likes of film tags. We train on the ratings that users chose to give, and test out of distribution (OOD), on items shown at random.
#
# [The benchmarks](06_benchmarks.ipynb) rank the methods as the paper does, by an attack alone at an absolute radius. Does such a ranking survive? We train them again, without that chapter's search, so the order can differ.

# %% tags=["hide-input"]
REMAKE = "From stored records, which `make reproduce CHAPTER=03_attacks` remakes."
say(f"""Every method has its default settings, except that on Coat it waits ten epochs for a
    gain instead of five. Robust runs train at the paper's absolute radius of {cari_paper.RADIUS["coat"]:g}. We
    attack the OOD rows at that radius, at {bracket_study.SPREADS:g} spreads, and at {bracket_study.DEVIATIONS:g} relative to
    the covariance. The attack has five steps and one restart, since the certificate bounds what
    more could find.""")
if missing := [
    DATASET_NAMES[d]
    for d in bracket_study.STUDIES["brackets"].seeds
    if d not in set(stored["dataset"])
]:
    say(f"**No stored runs:** {listed(missing)}.")
on_code, on_input = stored.query("threat != 'input'"), pick(stored, threat="input")
for name, rows in on_code.groupby("dataset"):
    width = widths(rows, "auc").groupby("norm").mean()
    show_figure(
        draw_brackets(rows),
        f"""On {DATASET_NAMES[name]}, the bracket on AUC has a mean width of
        {listed(f"{w:.4f} in the {NORM_NAMES[k]}" for k, w in width.items())}. A marker is the
        attacked AUC, and its thick bar reaches down to the certified AUC. Thin lines add the 95%
        intervals over {rows["seed"].nunique()} seeds. {interval_scope(name)} The panels'
        scales differ. {REMAKE}""",
        alt=f"""Six panels of brackets on AUC for four methods in two modes, on
        {DATASET_NAMES[name]}.""",
    )
if len(on_code):
    worst = widths(on_code, "auc").groupby("norm").max()
    show_table(
        width_table(on_code),
        f"""No run's bracket on AUC is wider than
        {listed(f"{w:.4f} in the {NORM_NAMES[k]}" for k, w in worst.items())}. A cell gives the mean
        width over runs, with the greatest in parentheses. {REMAKE}""",
    )
    most_masked = pick(on_code, metric="adv_masked_share")["value"].max()
    say(f"The largest share of rows with a sign of masking, in any run, is {most_masked:.1%}.")

# %% [markdown]
# Now compare the methods in pairs, within a mode and a norm. As always, a lead in attacked AUC is clear if its paired interval excludes zero. We call it **proven** if the leader's
# *certified* AUC is clearly above the other's *attacked* AUC. No better attack can undo a proven lead. But it is still a 95% statement about seeds on one set of test rows, and [other rows could undo a small one](#benchmarks-coverage).

# %% tags=["hide-input"]
if len(on_code):
    pairs = all_pairs(on_code)
    ranking = ranking_table(on_code, pairs)
    orders = [order for order in ranking.to_numpy().ravel() if order != "–"]
    show_table(
        ranking.rename(index=lambda norm: norm.removesuffix("-norm"), level="Norm"),
        f"""The methods in order of mean attacked AUC. CaRI is first in
        {sum(order.startswith("CaRI") for order in orders)} of the {len(orders)} orders, and last in
        {sum(order.endswith("CaRI") for order in orders)}. A **>** marks a proven lead over the next
        in line, on these test rows, and a comma claims nothing. {REMAKE}""",
    )
    leads, pair = (
        pick(pairs, threat="absolute", sign=1),
        ["dataset", "mode", "norm", "one", "other"],
    )
    say(f"""**Does the ranking survive the certificate?** At the absolute radius, {len(leads)} of
        the {len(pick(pairs, threat="absolute")) // 2} pairs have a clear leader. Of those leads,
        {leads["proven"].eq(1).sum()} are proven.""")
    for threat in ("spread", "covariance"):
        again = pick(pairs, threat=threat).merge(leads[pair])
        kept, reversed_ = again["proven"].eq(1).sum(), again["proven"].eq(-1).sum()
        share = kept / max(len(again), 1)
        answer = "Yes" if share == 1 else "In part" if share >= 1 / 2 else "Mostly not shown"
        answer = answer if len(again) else "There is no ranking to test"
        cari = pick(pairs, threat=threat, one="cari")
        say(f"""**Does it survive a radius relative to the {threat}?** {answer}. We can test
            {len(again)} of the clear leads again. The same lead is proven in {kept}, the opposite
            one in {reversed_}, and neither in {len(again) - kept - reversed_}. In CaRI's
            {len(cari)} comparisons with another method, it has a proven lead in
            {cari["proven"].eq(1).sum()}, and the other method has one in
            {cari["proven"].eq(-1).sum()}.""")
    training = worst_case_gap(on_code, ROBUST, STANDARD, ["dataset", "method", "norm", "threat"])
    helped = listed(
        f"{some['proven'].eq(1).sum()} of {len(some)} cases "
        + ("at the absolute radius" if threat == "absolute" else f"relative to the {threat}")
        for threat, some in training.groupby("threat")
    )
    say(
        f"""**Does robust training help?** Over the data sets, methods and norms, its lead over
        standard mode on these test rows is proven in {helped}."""
    )

# %% [markdown]
# Last, an opponent that could exist. A seller on Coat may relabel one attribute of a coat: its gender, type, colour, or place on the front page. The shopper's columns are frozen.
# Such a change might also move the true rating, so this measures how easily a prediction is steered. PCIC has only ids, and another id is simply another question, so we leave its input alone.

# %% tags=["hide-input"]
if len(on_input):
    steered = on_input.groupby(["metric", "mode", "method"])["value"].mean().groupby("metric")
    span = steered.agg(lambda means: f"between {means.min():.3f} and {means.max():.3f}")
    say(f"""The search is complete, so these scores are exact. Take the four methods, standard and
        robust in the 2-norm. Their mean AUC is {span["auc"]} before the change, and
        {span["adv_auc"]} after it. Their balanced accuracy ends {span["adv_balanced_accuracy"]},
        where a constant has 0.5. {REMAKE}""")

# %% [markdown]
# We now have the bounds and the opponent. [CaRI](04_cari.ipynb) puts them into one loss.
#
# ## Key ideas
#
# - A linear head loses exactly $\beta \lVert a \rVert_*$ of every margin. PGD repeats that solution on
#   the local gradient, and robust mode trains on its answer as a constant.
# - Attacked AUC can fall to zero, and attacked accuracy can be high for a model that knows nothing. Read
#   both beside a constant prediction. The AUC of predicted labels is balanced accuracy.
# - A radius in code space means nothing until the code's scale is fixed. The spread fixes its size, and the covariance its shape too.
# - An attack can show that a model is fragile, and only a certificate that it is robust. Report the bracket between them.
# - On the input, the threat model says which columns may move, how far, and how many categories may change.
#
# ## Exercises
#
# :::{exercise} A third ball
# :label: ex-attack-one-norm
#
# **Derive.** Find the worst perturbation of a linear head in the 1-norm, $\sum_j \lvert \Delta_j \rvert \le \beta$, and
# have `worst_in_one_norm(a, y, beta)` return it. The check tries both labels with the weights below, and then other weights.
#
# Rank the three balls by the margin that they take. To resist each, should a head spread its weight over
# many copies of a feature, or does that not help?
# :::

# %% tags=["given"]
import numpy as np

from cari_lib.book import Check, exercise_rng, say

draws = exercise_rng(exercise_seed, "ex-attack-one-norm")
five_weights = draws.choice(np.arange(5, 30), 5, replace=False) * draws.choice([-1, 1], 5) / 10
budget = round(draws.uniform(0.2, 0.9), 2)
say(rf"Take $a = {five_weights.tolist()}$ (`five_weights`) and $\beta = {budget}$ (`budget`).")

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


# %% tags=["solution", "answer"]
def worst_in_one_norm(a: np.ndarray, y: int, beta: float) -> np.ndarray:
    """The worst perturbation of one code with label y (0 or 1), for a head with weights a."""
    delta, largest = np.zeros(len(a)), np.abs(a).argmax()
    delta[largest] = -(2 * y - 1) * beta * np.sign(a[largest])
    return delta


# %% [markdown] tags=["solution"]
# :::{solution-end}
# :::

# %% tags=["check", "hide-input"]
with Check("ex-attack-one-norm") as check:
    claimed = worst_in_one_norm(five_weights.copy(), 1, budget)
    tries = np.random.default_rng(0).standard_normal((50_000, 5)) ** 9
    tries *= budget / np.abs(tries).sum(axis=1, keepdims=True)
    for slopes, label in [(five_weights, 1), (five_weights, 0), (-np.roll(five_weights, 2), 1)]:
        move = np.asarray(worst_in_one_norm(slopes.copy(), label, budget))
        case, harm = f"For a = {slopes.tolist()} and y = {label}", (1 - 2 * label) * slopes
        check.that(move.shape == (5,), "Return an array with one number for each weight.")
        check.that(np.abs(move).sum() <= budget + 1e-6, f"{case}, you leave the ball.")
        check.that(move @ harm > 0, f"{case}, the margin does not fall. Mind the signs.")
        check.that(
            move @ harm >= (tries @ harm).max() - 1e-6,
            f"{case}, a random search takes more. Where does each unit of budget do most harm?",
        )
    check.for_key("worst perturbation for label 1", claimed)

# %% [markdown]
# :::{exercise} What noise achieves
# :label: ex-attack-noise
#
# **Derive.** Add $\beta$ times standard normal noise to a code, and keep it only if it raises a linear head's
# loss. Have `lost_to_noise(a, beta)` return the margin that is lost on average. What share is that of the worst case
# in each norm, and why is it so small although the noise is so long?
# :::

# %% tags=["given"]
import numpy as np

from cari_lib.book import Check, exercise_rng, say

draws = exercise_rng(exercise_seed, "ex-attack-noise")
six_weights = draws.integers(5, 30, 6) * draws.choice([-1, 1], 6) / 10
noise_size = round(draws.uniform(0.2, 0.9), 2)
say(
    rf"Take $a = {six_weights.tolist()}$ (`six_weights`) and $\beta = {noise_size}$ (`noise_size`)."
)

# %% [markdown] tags=["solution"]
# :::{solution-start} ex-attack-noise
# :class: dropdown
# :::
#
# The noise has a length of about $\beta \sqrt n$, but only its component along $a$ counts. That lowers the margin by $\beta \lVert a \rVert_2\, \xi$, where $\xi$ is one standard normal number. We keep it when
# $\xi > 0$, and $\mathbb{E} \max(\xi, 0) = 1 / \sqrt{2\pi}$. So the share is $1 / \sqrt{2\pi} \approx 0.4$ in the 2-norm, in any
# dimension. In the $\infty$-norm it is smaller again by the factor $\lVert a \rVert_2 / \lVert a \rVert_1$.


# %% tags=["solution", "answer"]
def lost_to_noise(a: np.ndarray, beta: float) -> float:
    """The mean margin lost by a head with weights a. Noise that is not kept takes nothing."""
    return beta * np.linalg.norm(a) / np.sqrt(2 * np.pi)


# %% [markdown] tags=["solution"]
# :::{solution-end}
# :::

# %% tags=["check", "hide-input"]
with Check("ex-attack-noise") as check:
    claimed = lost_to_noise(six_weights.copy(), noise_size)
    for slopes in (six_weights, 2 * six_weights[:2]):
        shaken = noise_size * np.random.default_rng(0).standard_normal((400_000, len(slopes)))
        mean_loss = np.maximum(shaken @ slopes, 0).mean()
        check.close(
            f"the weights {slopes.tolist()}",
            lost_to_noise(slopes.copy(), noise_size),
            mean_loss,
            tolerance=0.02 * mean_loss,
            hint="What is the distribution of the change in the score?",
            mistakes={"Half of the draws are not kept, and they count too.": 2 * mean_loss},
        )
    check.for_key("mean margin lost", claimed)

# %% [markdown]
# :::{exercise} How far can shape flatter?
# :label: ex-attack-shape
#
# **Derive.** In the 2-norm, show that a linear head loses at least $\beta \sigma_u / \sqrt n$ of every margin to the attack relative to the spread, however
# the code is recoded. Which codes attain the bound? What does padding the code with constant coordinates do?
# :::

# %% [markdown] tags=["solution"]
# :::{solution-start} ex-attack-shape
# :class: dropdown
# :::
#
# No eigenvalue of $\Sigma$ exceeds its trace, so $\sigma_u^2 = a^\top \Sigma a \le n \bar\sigma^2 \lVert a \rVert_2^2$. Now use part 3 of {prf:ref}`prop-attack-relative`.
# Equality needs all of the code's variance to lie along $a$, which is the limit of stretching that direction alone.
#
# Padding keeps the trace and raises $n$, so it shrinks the ball for free. Compare spreads only between codes of one length. The covariance is not fooled.
#
# :::{solution-end}
# :::

# %% [markdown]
# :::{exercise} A simpler certificate
# :label: ex-attack-interval
#
# **Code.** *Interval arithmetic* bounds each hidden unit's output on its own range, and adds up the worst cases.
# Write `interval_margin`, which returns this lower bound on one code's margin in the $\infty$-norm, for a head of the form in
# {prf:ref}`thm-attack-certificate`. The check tries both labels on the small head below.
#
# Is the bound exact when every unit is linear? Why?
# :::

# %% tags=["given"]
from itertools import product
from typing import NamedTuple

import numpy as np

from cari_lib.book import Check, exercise_rng, say


class SmallHead(NamedTuple):
    """The score of a code z is `w @ elu(B @ z + B_0) + w_0`."""

    B: np.ndarray
    B_0: np.ndarray
    w: np.ndarray
    w_0: float


def elu(v: np.ndarray) -> np.ndarray:
    return np.where(v > 0, v, np.expm1(np.minimum(v, 0)))


draws = exercise_rng(exercise_seed, "ex-attack-interval")
units, length = draws.integers(4, 7), draws.integers(3, 6)
small_head = SmallHead(
    B=draws.normal(size=(units, length)),
    B_0=draws.normal(size=units),
    w=draws.uniform(0.5, 2, units) * np.resize([1, -1], units),
    w_0=draws.normal(),
)
one_code, radius = draws.normal(size=length).round(1), round(draws.uniform(0.2, 0.5), 2)
say(rf"""`small_head` has {units} hidden units. Take $z = {one_code.tolist()}$ (`one_code`) and
    $\beta = {radius}$ (`radius`).""")

# %% [markdown] tags=["solution"]
# :::{solution-start} ex-attack-interval
# :class: dropdown
# :::
#
# Unit $j$'s input moves by at most $\beta \lVert B_j \rVert_1$. The ELU is increasing, so its output is least and
# greatest at the two ends of that range. Each unit takes the end that hurts the margin more.


# %% tags=["solution", "answer"]
def interval_margin(head: SmallHead, z: np.ndarray, y: int, beta: float) -> float:
    """Interval arithmetic's lower bound on the margin of one code z, with label y (0 or 1)."""
    v, reach = head.B @ z + head.B_0, beta * np.abs(head.B).sum(axis=1)
    sign = 2 * y - 1
    ends = sign * head.w * elu(np.array([v - reach, v + reach]))
    return ends.min(axis=0).sum() + sign * head.w_0


# %% [markdown] tags=["solution"]
# It is not exact. With linear units it takes $\beta \sum_j \lvert w_j \rvert \lVert B_j \rVert_*$, where the truth is $\beta \lVert \sum_j w_j B_j \rVert_*$: it lets every unit
# meet its own worst perturbation at once. It can still win where units saturate, so the library keeps the better of the two bounds for each row. Here they are on the chapter's head.

# %% tags=["solution"]
our_head = SmallHead(first.weight.numpy(), first.bias.numpy(), w.numpy(), w_0.item())
by_intervals = np.array(
    [interval_margin(our_head, *row, BETA) for row in zip(z.numpy(), test.labels, strict=True)]
)
assert np.allclose(np.maximum(by_intervals, certified.numpy()), floor.numpy(), atol=1e-5)
say(
    f"""Intervals certify a mean margin of ${by_intervals.mean():.3f}$, and lines
    ${certified.mean():.3f}$."""
)

# %% [markdown] tags=["solution"]
# :::{solution-end}
# :::

# %% tags=["check", "hide-input"]
with Check("ex-attack-interval") as check:
    claimed = [interval_margin(small_head, one_code.copy(), label, radius) for label in (0, 1)]
    corners = one_code + radius * np.array(list(product([-1, 1], repeat=length)))
    outputs = elu(corners @ small_head.B.T + small_head.B_0)
    together = outputs @ small_head.w + small_head.w_0
    extremes = zip(outputs.min(axis=0), outputs.max(axis=0), strict=True)
    apart = np.array(list(product(*extremes))) @ small_head.w + small_head.w_0
    for label, side in [(0, -1), (1, 1)]:
        check.close(
            f"the label {label}",
            claimed[label],
            (side * apart).min(),
            hint="Use the cube's dual norm for each range. Which end hurts depends on two signs.",
            mistakes={
                "That is the best case, not the worst.": (side * apart).max(),
                "That bounds the score. The margin has the label's sign.": apart.min(),
                "Let each unit meet its own worst perturbation.": (side * together).min(),
            },
        )
    check.for_key("bounds for labels 0 and 1", claimed)

# %% [markdown]
# :::{exercise} How many steps are enough?
# :label: ex-attack-steps
#
# **Explore.** Attack the chapter's `head` with `plain_pgd`, in the $\infty$-norm at the radius `BETA`, with 1, 2, 5 and 20 steps.
# Compare the mean margin that is left with the library's certificate, `floor`. How much more could a million steps take?
# Could you have told without the certificate?
# :::

# %% [markdown] tags=["solution"]
# :::{solution-start} ex-attack-steps
# :class: dropdown
# :::

# %% tags=["solution"]
left = pd.DataFrame(index=pd.Index([1, 2, 5, 20], name="Steps"))
pushes = [plain_pgd(head, z, y, beta=BETA, norm="inf", steps=count) for count in left.index]
left["Mean margin"] = [(y_sign * head(z + push).diff()[:, 0]).mean().item() for push in pushes]
left["Above the certificate"] = left["Mean margin"] - floor.mean().item()
assert (left["Above the certificate"] > -1e-6).all()
show_table(left, "No number of steps takes the margin below its certificate.", digits=4)

# %% [markdown] tags=["solution"]
# The last column is the most that any further search could take, with any number of steps and restarts. Some of it
# may be slack in the certificate. The margins alone could not have told us: they also stop falling when the
# search is stuck at a local maximum of the loss, or when the gradient is masked.
#
# :::{solution-end}
# :::

# %% tags=["remove-cell"]
assert len(checks) == 6 and all(checks.values()), checks
assert 1 < dual["inf"] / dual["2"] <= math.sqrt(n) == 8
# `pgd` and `evaluate` make the attack that the page shows.
for norm in NORMS:
    fast, slow = (search(head, z, y, beta=BETA, norm=norm, steps=5) for search in (pgd, plain_pgd))
    assert (fast - slow).abs().mean() < 1e-6
    by_library = evaluate(fit, test, Attack(BETA, norm))
    assert all(abs(by_library[f"adv_{name}"] - attacked[norm][name]) < 5e-3 for name in clean)
assert wide["auc"] <= attacked["inf"]["auc"] < attacked["2"]["auc"] < clean["auc"]
assert wide["auc"] < 0.5 == constant["auc"] and faint["accuracy"] == constant["accuracy"]
assert loud["accuracy"] > wide["accuracy"] and abs(loud["accuracy"] - clean["accuracy"]) < 0.01
assert flattery["mean"] > 0
# Stretching everything or the read direction flatters, and unread directions count against a code.
nothing, whole, only_read, unread = (line for _, line in stretched.iterrows())
assert whole[""] > nothing[""] and only_read["spread"] > nothing["spread"] > unread["spread"]
# No bracket is upside down, a weaker opponent does less harm, and the staircase is caught.
assert all(b.low <= b.high for curve in (*curves.values(), *wine_curves.values()) for b in curve)
assert all(
    stronger.low <= weaker.high
    for stronger, weaker in zip(*list(wine_curves.values())[::2], strict=True)
)
assert (
    masked.warnings and not smooth.warnings and masked.high - masked.low > smooth.high - smooth.low
)
assert uncertified == [("layer-normed", "Input")]
assert all(b.low <= b.high for b in own_brackets.values())
if len(stored):
    assert min(widths(stored, metric).min() for metric in ("auc", "accuracy")) >= 0
    assert on_input.empty or widths(on_input, "auc").max() == 0
if profile != "quick" and seeds >= 4 and dataset in ("coat", "synthetic"):
    assert (gains["Attacked AUC"]["mean"] > 0).all() and (gains["Spread"]["mean"] > 0).all()
