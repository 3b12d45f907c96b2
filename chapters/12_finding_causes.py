# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Finding the causes
#
# A blood panel mixes the causes of a disease with its symptoms, and nobody knows in what proportions. We want a predictor that will still work where the symptoms behave differently. Without further assumptions, no amount of watching will give us one ({prf:ref}`thm-no-free-causes`). What is the least that we must add?
#
# This chapter adds either a small experiment or a few more clinics. By the end you will be able to
#
# - remove a label's effects from mixed columns, and prove that what remains predicts from its causes;
# - say what that costs, and recognise the cases in which it fails;
# - name the parents themselves, when the columns are not mixed.
#
# Read [Causal models](01_causal_models.ipynb) and [Minimal sufficient causes](02_minimal_sufficient_causes.ipynb) first. The benchmark also uses [CaRI](04_cari.ipynb), [CSG](08_csg.ipynb) and [paired intervals](#benchmarks-intervals), but you can read its results without them. It comes from stored records, and the rest runs in under a minute.

# %% tags=["parameters"]
dataset = None  # for the live comparison: shifted_celeba, world or unit_test
profile = None  # quick or book; paper also remakes the stored records
seeds = None  # how many; None takes the profile's number
device = "auto"
output_dir = "outputs/12_finding_causes"
workers = 0  # local processes to train on
scheduler = None  # or the address of a Dask scheduler
fresh = False  # at the paper profile, retrain the runs that are stored too
records_dir = None  # None takes the book's own records
exercise_seed = 0  # draws the numbers in the exercises

# %% tags=["hide-input"]
import warnings
from dataclasses import replace

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from scipy import stats
from scipy.special import expit
from sklearn.base import BaseEstimator
from sklearn.metrics import roc_auc_score

from cari_book.finding_causes import (
    TASK_NAMES,
    against_base,
    beside_base,
    distance_table,
    draw_footprint,
    draw_worlds,
    gap_closed,
    load_study,
    rules_table,
    score_table,
    tasks_of,
    trade_table,
    winners,
    winners_table,
    within_warm_up,
)
from cari_lib import CausalClassifier, find_parents
from cari_lib.book import (
    begin_chapter,
    check_choice,
    check_count,
    device_here,
    in_words,
    listed,
    pick,
    prepare_output,
    remake_studies,
    say,
    show_and_export,
    show_figure,
    show_source,
    show_table,
    verdict,
    with_interval,
    write_results,
)
from cari_lib.book.style import GREY, INK, RED
from cari_lib.datasets import Rows, World, is_at_hand
from cari_lib.discovery import simulation
from cari_lib.footprint import find_footprint
from cari_lib.methods import PlainContrast
from cari_lib.scm import SCM, Mechanism
from cari_lib.studies import causes as cause_study
from cari_lib.studies import (
    choose,
    export_table,
    logistic_regression,
    paired_difference,
    run_study,
    to_frame,
)

profile = begin_chapter(profile)
quick = profile == "quick"
EXAMPLES = {"shifted_celeba": "flipped", "world": "mixed", "unit_test": "example_3s_six"}
example = dataset or ("shifted_celeba" if not quick and is_at_hand("shifted_celeba") else "world")
check_choice("data set", example, EXAMPLES)
example_seeds = check_count("seeds", (1 if quick else 3) if seeds is None else seeds)
check_choice("value of fresh", fresh, (False, True))
here = device_here(device, scheduler)
output = prepare_output(output_dir, *cause_study.STUDIES, "winners", "scores")
how = {"device": device, "workers": workers, "scheduler": scheduler}
ROWS, TRAINING = 10_000, {"device": here} | ({"max_steps": 80} if quick else {})

if profile == "paper":
    remade = remake_studies(
        list(cause_study.STUDIES), dataset, seeds, records_dir, fresh=fresh, **how
    )
    write_results(to_frame(choose(r for records in remade.values() for r in records)), output)
stored = {study: load_study(study, records_dir) for study in cause_study.STUDIES}
REMAKE = "From stored records, which `make reproduce CHAPTER=12_finding_causes` remakes."


def auc_of(model: CausalClassifier, rows: Rows) -> float:
    return roc_auc_score(rows.labels, model.predict_proba(rows.features)[:, 1])


# %% [markdown]
# (causes-footprint)=
# ## The label's footprint
#
# Take one parent and one effect, and mix them into two columns. The two classes differ for two reasons: the parent pushed the label, and the label pushed the effect. The arrow between the class means adds up both.
#
# Now suppose that for some rows we can *set* the label by a coin, as a laboratory does when it infects mice at random. This is the intervention $\mathrm{do}(Y = y)$, and we call such rows **randomised**. Among them the parent no longer differs between the classes. What is left of the arrow is the label's own mark on the columns, its **footprint**.

# %% tags=["hide-input"]
show_figure(
    draw_footprint(),
    """The arrow joins the class means. Among observed rows it mixes cause and effect. Among
    randomised rows it lies along the footprint. Computed on this page.""",
    alt="""Two scatter plots of two classes. On the left the arrow between them crosses a dashed
    line at an angle. On the right it lies along that line.""",
)

# %% [markdown]
# Collapse the data along the dashed line, so that points which differ only in that direction become one. The effect then says nothing about the label. That is the whole method: find the footprint, project it out, and train on the rest.
#
# Here it is on a harder **world**, our word for one randomly drawn causal model. Three parents decide the label through a nonlinear rule, six other variables do not, and the label has three effects. All twelve are mixed. A tenth of the rows are randomised.

# %%
world = World(randomized=1000)
table = world.sample(ROWS)

causal = CausalClassifier(**TRAINING)
causal.fit(table.features, table.labels, randomized=table.randomized)
print(causal.summary())

# %% [markdown]
# The *leak* is what sampling error leaves of the footprint, and [we return to it](#causes-estimate). If it is not told which rows were randomised, the same estimator fits the plain model, and says so.

# %%
with warnings.catch_warnings(record=True, action="always") as raised:
    plain = CausalClassifier(**TRAINING).fit(table.features, table.labels)
say(f"> {plain.summary()}")

# %% [markdown]
# Now weaken the link from the label to its effects, and then reverse it.

# %%
curves = {}
for link in np.linspace(1, -1, 9):
    test = world.sample(5000, draw=1, link=link, trial=False)
    best = roc_auc_score(test.labels, test.truth[:, 1])
    curves[link] = {"plain": auc_of(plain, test), "causal": auc_of(causal, test), "truth": best}
curves = pd.DataFrame(curves).T

# %% tags=["hide-input"]
figure, ax = plt.subplots(figsize=(5.6, 3.0))
ax.plot(curves["plain"], "s-", color=INK, label="plain model")
ax.plot(curves["causal"], "o-", color=RED, label="CausalClassifier")
ax.plot(curves["truth"], "--", color=GREY, label=r"true $p(y \mid \mathrm{pa})$")
ax.set_xticks([1, 0, -1], ["1\nas in training", "0\nno link", "−1\nreversed"])
ax.set(xlabel="link from the label to its effects", ylabel="test AUC", xlim=(1.1, -1.1))
ax.legend()
usual, reverse = curves.loc[1], curves.loc[-1]
show_figure(
    figure,
    f"""The plain model goes from an AUC of {usual.plain:.2f} to {reverse.plain:.2f}, and the causal
    one from {usual.causal:.2f} to {reverse.causal:.2f}. The parents allow {usual.truth:.2f}. One
    world, computed on this page.""",
    alt="""AUC against the link. The plain model starts highest and falls steeply. The causal
    model stays nearly level, close to the line for the truth.""",
)

# %% [markdown]
# (causes-guarantee)=
# ## Why it works
#
# Rows may come from several **environments** $e$, such as clinics. They are what the chapters on CSG call domains, except that we now train on several, and know which each row came from. Recall that $W = (\mathrm{pa}, \mathrm{nd})$. We make three assumptions about each environment.
#
# 1. **Linear mixing.** $X = M\,(\mathrm{pa}, \mathrm{nd}, \mathrm{dc})$ for one unknown invertible matrix $M$.
# 2. **No hidden confounder.** $Y \perp \mathrm{nd} \mid \mathrm{pa}$, and $p(y \mid \mathrm{pa})$ is the same everywhere.
# 3. **The label only shifts its effects.** For some functions $a_e$ and $u_e$, and noise $\varepsilon \perp (W, Y)$,
#
# $$
# \mathrm{dc} = a_e(Y) + u_e(W, \varepsilon).
# $$ (causes-additive)
#
# Nothing needs to be Gaussian. The label may have any number of classes, and may depend on its parents in any way. The effects may depend on $W$ in any way too.
#
# The **footprint** $F$ is the span of the vectors $M\,(0, 0, a_e(y) - a_e(y'))$, over all environments and pairs of classes. It lies inside $N$, the set of all vectors $M\,(0, \cdot\,, \cdot\,)$, which are the moves that leave the parents alone. Write $\ker L$ for the directions that a linear map $L$ sends to zero.
#
# :::{prf:theorem} Removing the footprint leaves the causes' prediction
# :label: thm-causes-footprint
#
# Under assumptions 1 to 3, let $L$ be a linear map with $F \subseteq \ker L \subseteq N$. Then
#
# **(a)** there is a matrix $B$ with $B L X = \mathrm{pa}$, whatever the values of $\mathrm{nd}$ and $\mathrm{dc}$;
#
# **(b)** in every environment, $p_e(y \mid LX) = p(y \mid \mathrm{pa})$.
# :::
#
# :::{admonition} Proof
# :class: dropdown
#
# **(a)** Let $S$ be the first block of rows of $M^{-1}$, so that $SX = \mathrm{pa}$ and $\ker S = N$. If $Lx = Lx'$, then $x - x' \in \ker L \subseteq \ker S$, and so $Sx = Sx'$. Hence $Lx \mapsto Sx$ is a well-defined linear map. Call it $B$.
#
# **(b)** Fix a class $y_0$. By {eq}`causes-additive`, $X$ is the sum of
#
# $$
# M\,\big(W,\; a_e(y_0) + u_e(W, \varepsilon)\big)
# $$
#
# and a vector in $F$, which $L$ sends to zero. So $LX$ is a function of $(W, \varepsilon)$. Since $\varepsilon \perp (W, Y)$, and then by assumption 2,
#
# $$
# \begin{aligned}
# p_e(y \mid W, \varepsilon) &= p_e(y \mid W) \\
# &= p(y \mid \mathrm{pa}).
# \end{aligned}
# $$
#
# Average both sides given $LX$. The left becomes $p_e(y \mid LX)$, because $LX$ is a function of $(W, \varepsilon)$. The right does not change, because by (a) it is a function of $LX$.
# :::
#
# The two inclusions have separate jobs. The first removes enough, and the second does not remove too much. Between them there is room: with two classes and one environment a single direction is enough, however many effects there are.
#
# The rest of the effects stays in $LX$, but by (b) the best predictor ignores it. By (a) that predictor is a function of the parents alone, so it survives *any* change to the effects, not only one along $F$. (A trained network is held to it only where there were training rows.) By {prf:ref}`thm-gen-minimax` nothing has a better worst case. And once the label has no effects in the input, [the bottleneck](02_minimal_sufficient_causes.ipynb) aims at the right target, so any of the book's encoders can follow: pass `encoder="cari"`, say.
#
# ### Two ways to find it
#
# :::{prf:proposition} Differences of means that contain no cause
# :label: prop-causes-contrasts
#
# Keep assumptions 1 and 3, and let the means be finite. Part (b) also needs assumption 2.
#
# **(a)** Among the rows of an environment whose label was set independently of $(W, \varepsilon)$, the differences between class means span that environment's footprint.
#
# **(b)** If two environments share $p(w)$, then within each class the difference between their means lies in $M\,(0, 0, \cdot\,) \subseteq N$.
# :::
#
# :::{admonition} Proof
# :class: dropdown
#
# The mean of class $y$ in environment $e$ is $M$ times
#
# $$
# \big(\mathbb{E}_e[W \mid y],\; a_e(y) + \mathbb{E}_e[u_e \mid y]\big).
# $$
#
# **(a)** Neither expectation depends on $y$, so only $a_e(y) - a_e(y')$ survives a subtraction.
#
# **(b)** The environments share $p(w)$ and $p(y \mid w)$, and hence $p(w \mid y)$. So the first block cancels.
# :::
#
# Randomised rows thus give both inclusions, if they cover every class in every environment whose $a_e$ differs. Environments give only the second for free. For the first, their differences must *span* the footprint, and a part of it that no environment moves is invisible. Two cases are enough:
#
# - The environments shift the effects in unrelated directions, and outnumber them.
# - They differ only in the link's strength, $a_e = \kappa_e\, a$. Then the difference between two environments, compared between two classes, is $(\kappa_e - \kappa_{e'})(a(y) - a(y'))$, so two will do.
#
# The second case is why we compare within each class: a reversed link can cancel in the overall mean. Using class means across environments in this way is the idea of invariant-feature subspace recovery {cite:p}`wang2022isr`.
#
# (causes-estimate)=
# ## From rows to directions
#
# Sample means are noisy, so their differences span every direction a little. `find_footprint` takes four steps.
#
# **Whiten.** It changes coordinates so that the rows within a group have covariance $\mathrm{Id}$, and weights each mean by the root of its group's size. From here on, the columns' units and the mixing have no influence.
#
# **Count.** It stacks the differences and takes their singular values. It then tests "at most $k$ directions" for $k = 0, 1, \dots$, and stops at the first that is not rejected. The tests, Bartlett's and Roy's, ask whether the remaining singular values are larger than noise would make them. If no mean differs at all, it looks for directions in which the covariances do.
#
# **Measure the leak.** Take two classes with $m_0$ and $m_1$ randomised rows. Let $c$ be the true shift between them. We can only remove its estimate $\hat c = c + \eta$, where $\eta$ is sampling error. A unit vector $b$ that is kept has $b^\top \hat c = 0$, so the label still moves it by $b^\top c = -b^\top \eta$. For a fixed $b$, this *leak* of the label into what we keep has the standard error
#
# $$
# \sqrt{1/m_0 + 1/m_1},
# $$ (causes-leak)
#
# however strong the effects are. With environments it also grows as their shifts get smaller than the footprint.
#
# **Shrink.** But $b$ is not fixed: the network chooses it, and it will find the leak and use it. The class difference that remains in training is the causes' part less $\eta$, so a linear learner gains about $\lVert \eta \rVert^2$ of false signal, which grows with the number of columns. James and Stein's estimator has the cure. It moves $\hat c$ towards the *observed* class difference, by the share of their distance that noise would explain.
#
# Columns with many ties, such as categories, need one more precaution. They have no noise in which $\eta$ could hide, so a network could read the effects back from them. Their part of $\hat c$ is set to zero unless they clearly move.
#
# We can check the leak and its cure, since in a simulation we know $c$: it is how far a row moves when the link is reversed. What is left of it spreads over the 11 directions that we keep.


# %%
def leaks(randomized: int, seed: int) -> dict[str, float]:
    made = World(randomized=randomized, seed=seed)
    rows = made.sample(4000)
    c = (rows.features - made.sample(4000, link=-1).features)[rows.labels.argmax()]
    seen = rows[~rows.randomized]
    result = {}
    for name, shrink in (("Unshrunk", False), ("Shrunk", True)):
        found = find_footprint(rows.features, rows.labels, None, rows.randomized, shrink=shrink)
        kept, left = found.remove(seen.features), c @ found.matrix
        b = kept[seen.labels == 1].mean(axis=0) - kept[seen.labels == 0].mean(axis=0)
        result[name] = b @ left / np.linalg.norm(b)
        if not shrink:
            result |= {"Reported": found.leak, "Actual": np.linalg.norm(left) / np.sqrt(11)}
    return result


LEAK_WORLDS = 6 if quick else 20
leak = pd.DataFrame(
    {m: pd.DataFrame(leaks(m, s) for s in range(LEAK_WORLDS)).mean() for m in (60, 250, 1000)}
).T

# %% tags=["hide-input"]
show_table(
    leak.rename_axis("Randomised rows")[["Reported", "Actual", "Unshrunk", "Shrunk"]],
    f"""The reported leak is close to the actual one, and shrinking removes most of what a learner
    would find. The first two leaks are in a typical direction, and the last two in the one that a
    linear learner picks. In standard deviations, averaged over {LEAK_WORLDS} worlds. Computed on
    this page.""",
)

# %% [markdown]
# ### What it warns of
#
# Some of the assumptions can be checked. If environments leave the causes alone, the classes have the same shares in each. If the label only shifts its effects, randomised rows look alike in every class once the footprint is gone. And if the environments span the shift with some to spare, we can leave any one out and still find every direction.

# %%
cases = {
    "Six environments": World(environments=6),
    "Two environments": World(environments=2),
    "Six that move the causes": World(environments=6, moved=0.7),
    "40 randomised rows": World(randomized=40),
    "Nonlinear mixing": World(randomized=1000, mixing="nonlinear"),
    "A hidden confounder": World(randomized=1000, confounding=2),
}
diagnosed = {}
for name, case in cases.items():
    rows = case.sample(ROWS)
    diagnosed[name] = find_footprint(rows.features, rows.labels, rows.environment, rows.randomized)

# %% tags=["hide-input"]
show_table(
    pd.DataFrame(
        {"World": name, "Directions": len(f.directions), "Leak": f.leak}
        | {"Warnings": "; ".join(f.problems) or "none"}
        for name, f in diagnosed.items()
    ),
    """Each fault draws a warning, except the hidden confounder. These are the warnings' short
    names, and the classifier gives a sentence for each. Computed on this page.""",
    digits=2,
)

# %% [markdown]
# Silence is not proof. A hidden confounder passes for one more cause. No check can see an effect that no environment moves. And causes can move without changing the class shares.
#
# (causes-further)=
# ## Carrying it further
#
# ### Environments that also move the causes
#
# Real clinics have different patients. Then part (b) of {prf:ref}`prop-causes-contrasts` fails: the differences include the parents, and we remove the very thing that we wanted.
#
# Randomised rows are unharmed, since part (a) compares classes within an environment. So when both inputs are given and the class shares differ, the classifier uses those rows alone. Without them, we can still compare *slopes* instead of means, at the price of a stronger assumption.
#
# :::{prf:proposition} Slopes ignore a move of the causes
# :label: prop-causes-slopes
#
# Keep assumptions 1 and 2, and let $p_e(w)$ be arbitrary. Let $Y \in \{0, 1\}$ and
#
# $$
# \mathrm{dc} = a_e Y + o_e + A W + \varepsilon,
# $$
#
# with offsets $o_e$, and noise $\varepsilon \sim \mathcal{N}(0, \Sigma)$ that is independent of $(W, Y)$. Let $A$ and the invertible $\Sigma$ be shared, and let $W$ have finite variance. Then the log-odds of two environments differ by an affine function $v^\top x + \text{const}$, and
#
# $$
# \mathrm{Cov}_e(X \mid Y)\, v = M\,(0, 0, a_e - a_{e'}).
# $$
# :::
#
# :::{admonition} Proof
# :class: dropdown
#
# By Bayes' rule, as in {eq}`causal-log-odds`, the log-odds in environment $e$ are those of $p(y \mid \mathrm{pa})$, plus $a_e^\top \Sigma^{-1} (\mathrm{dc} - AW)$, plus a constant. The first term is shared and $p_e(w)$ does not appear. So
#
# $$
# v^\top X = (a_e - a_{e'})^\top \Sigma^{-1} (\mathrm{dc} - AW).
# $$
#
# Given $Y$, the last bracket is $\varepsilon$ plus a constant. Its covariance with $W$ is zero, and with $\mathrm{dc}$ it is $\Sigma$. Multiply by $M$.
# :::
#
# Let us try it with a logistic regression in each of two clinics. The second has other patients and a weaker link. We compare with the means, on a label that is linear in its parents and on one that is curved.


# %%
def two_clinics(curve: float) -> dict[str, float]:
    generator = np.random.default_rng(0)
    mixing, m = generator.normal(size=(4, 4)), 50_000

    def draw(link: float, move: float) -> tuple[np.ndarray, np.ndarray]:
        pa, noise = generator.normal(size=(2, m, 2)) + [[[move]], [[0]]]
        y = pa.sum(axis=1) + curve * pa[:, 0] ** 2 > generator.logistic(size=m)
        return np.hstack([pa, link * y[:, None] + noise]) @ mixing, y

    def regress(x: np.ndarray, y: np.ndarray) -> BaseEstimator:
        return logistic_regression(1e4, solver="newton-cholesky").fit(x, y)

    first, second, (x_test, y_test) = draw(1.5, -0.7), draw(0.5, 0.7), draw(-1.5, 0)
    x, y = map(np.concatenate, zip(first, second, strict=True))
    v = regress(*first).coef_[0] - regress(*second).coef_[0]
    footprint = np.cov(first[0][first[1]].T) @ v
    by_slopes = np.eye(4) - np.outer(footprint, footprint) / (footprint @ footprint)
    by_means = find_footprint(x, y, np.arange(2 * m) // m).matrix
    maps = {"Nothing removed": np.eye(4), "By means": by_means, "By slopes": by_slopes}
    maps["Parents (oracle)"] = np.linalg.inv(mixing)[:, :2]
    return {
        name: roc_auc_score(y_test, regress(x @ L, y).decision_function(x_test @ L))
        for name, L in maps.items()
    }


moved = pd.DataFrame({"Linear": two_clinics(0), "Curved": two_clinics(-0.7)}).T

# %% tags=["hide-input"]
shortfall = moved["Parents (oracle)"] - moved["By slopes"]
show_table(
    moved.rename_axis("Label"),
    f"""Means fall {(moved["Parents (oracle)"] - moved["By means"]).min():.2f} or more short of the
    oracle. Slopes are {abs(shortfall["Linear"]):.3f} from it on the linear label, and
    {abs(shortfall["Curved"]):.3f} on the curved one. AUC of a logistic regression after the link is
    reversed, from one draw of 100,000 rows. Computed on this page.""",
)

# %% [markdown]
# Noise in $v$ leaves a trace of the effects, which may help or hurt, so slopes can land on either side of the oracle.
#
# The proposition holds for a curved label too, but our estimate of $v$ is then biased. Each clinic fits its line to another part of the curve, and the difference is mistaken for an effect. Slopes are also blind to environments that only offset the effects. That is why the classifier warns of moved causes and does not try to repair them.
#
# ### Nonlinear mixing
#
# If $X = h(W, \mathrm{dc})$ with $h$ curved, the label moves different rows in different directions, and no projection removes it. Yet the randomised rows still hold the answer.
#
# :::{prf:theorem} Randomised rows identify the causes' prediction under any mixing
# :label: thm-causes-contrast
#
# Let $h$ be one-to-one, and keep assumption 2. Take $m$ observed rows, and $m_y > 0$ rows whose label was set to $y$ at random, with the same $p(w)$ and the same $p(\mathrm{dc} \mid w, y)$. Then the odds that a row $(x, y)$ is an observed one are
#
# $$
# \frac{m}{m_y}\; p(y \mid \mathrm{pa}).
# $$ (causes-odds)
#
# So among predictors $g(y \mid x)$, using $m\, g(y \mid x) / m_y$ as these odds has the least expected log-loss exactly when $g = p(y \mid \mathrm{pa})$ at almost every $(x, y)$ that can occur.
# :::
#
# :::{admonition} Proof
# :class: dropdown
#
# As $h$ is one-to-one, to see $x$ is to see $(w, \mathrm{dc})$. The expected counts of the two kinds of row at $(w, y, \mathrm{dc})$ are proportional to
#
# $$
# \begin{aligned}
# &m\; p(w)\, p(y \mid \mathrm{pa})\, p(\mathrm{dc} \mid w, y), \\
# &m_y\; p(w)\, p(\mathrm{dc} \mid w, y).
# \end{aligned}
# $$
#
# Their ratio is {eq}`causes-odds`. The expected log-loss of any other odds exceeds that of the true ones by an average KL divergence, which is zero only where the two agree.
# :::
#
# Assumptions 1 and 3 are both gone. We call the method **Contrast**: it trains $g$ to tell observed rows from randomised ones, and never to predict the label.

# %%
show_source(PlainContrast.odds_of_observed, PlainContrast.terms)

# %% [markdown]
# This has three costs. The randomised rows must come from the same population as the rest. They must teach a whole function and not one direction, so the few of them limit the accuracy. And the theorem says nothing of inputs that only occur after the shift.
#
# For nonlinear mixing with environments alone we have no guarantee to offer.
#
# (causes-benchmark)=
# ## A benchmark with known truth
#
# Each seed draws a new world and 6,000 rows, a fifth of them for validation. A world has six environments or, if marked (R), 1,000 randomised rows. At test time the link from the label to its effects is reversed. We score AUC, log-loss, and the *distance* from the true $p(y \mid \mathrm{pa})$: half the absolute difference, summed over the classes and averaged over the rows.
#
# Besides Base (the plain model), [IB](#cari-baselines), CaRI and CSG-ind, there are three rivals that were built for environments. With $R_e$ the risk in environment $e$:
#
# - Invariant risk minimisation, **IRM** {cite:p}`arjovsky2019irm`, penalises the squared derivative of each $R_e$ in a factor that scales the logits. No environment should want to rescale the prediction.
# - Risk extrapolation, **V-REx** {cite:p}`krueger2021rex`, penalises the variance of the $R_e$.
# - Group distributionally robust optimisation, **GroupDRO** {cite:p}`sagawa2020groupdro`, minimises the largest $R_e$.
#
# The **oracle** is Base, given the true parents as its only columns. Our entry, **Causal**, is Base's network and training after `find_footprint` at its defaults: `CausalClassifier` with the same trainer as its rivals. In the (R) worlds these two leave the randomised rows out of the network's training. Base, IB, CaRI and CSG-ind are not told which rows those are, and meet them as label noise. CSG-ind has two draws and a fixed prior, and was not built for effects of the label.
#
# Every method gets the same rows, three settings and one rule of selection, *training validation*. It trains for up to 40 epochs, stops after eight without a gain, and each seed keeps the setting and epoch with the best AUC on its validation rows. We developed the method and fixed these settings on seeds from 100 up, and report seeds from 0, which are other worlds of the same families. Three things work against the three rivals:
#
# - The budget is small, a few hundred steps. A longer search might serve them better.
# - Validation rows reward leaning on the effects, and so favour a weak penalty. IRM and V-REx give theirs a weight of only 1 during a *warm-up* of 100 steps, and the rule may keep an epoch from before its end. We therefore also run the three rivals for all 40 epochs, and let them choose setting and epoch on the test rows. No real use allows that, and no rule could do better among those runs.
# - In the (R) worlds their two environments are the observed and the randomised rows. The label's mechanism differs between those, which is just what they assume away.
#
# Intervals are 95% Student-t intervals over the seeds, and a difference is *clear* if its paired interval excludes zero. A seed draws the training rows, the test rows and the first weights, and in a simulation the world too. So an interval speaks of the mean over a family of worlds, and not of any one world. With CelebA it speaks only of further draws from the same file. None is corrected for the number of comparisons.
#
# ### Where the assumptions hold
#
# Each panel below is a family of worlds. All but the first have mixed columns. The label usually moves its effects by 3 standard deviations: by 1 where they are *weak*, and by 6 where they are *strong*. With *varied gains* it moves them by 1.5, and the environments differ so much that the link is often reversed in training too.
#
# A table follows each figure. It gives Causal's AUC less Base's, in bold where the difference is clear. Its last column is the share that Causal closes of the *gap* from Base to the oracle after the shift, where that gap is clear.


# %% tags=["hide-input"]
def show_study(study: str) -> None:
    rows, _ = stored[study]
    (name,) = cause_study.STUDIES[study].seeds
    planned = {
        (t.options["task"], t.method.name) for t in cause_study.STUDIES[study].trials(name, 1)
    }
    if missing := planned - set(zip(rows["task"], rows["method"], strict=True)):
        say(f"**Not measured:** {len(missing)} of this study's {len(planned)} worlds and methods.")
    if against_base(rows, "ood").empty:
        return
    counts = sorted(set(rows.groupby(["task", "method"])["seed"].nunique()))
    source = f"Means and 95% intervals over {' or '.join(map(str, counts))} seeds. {REMAKE}"
    show_figure(
        draw_worlds(rows),
        f"""After the shift, Causal's AUC is {beside_base(against_base(rows, "ood"))}.
        {source}""",
        alt="A panel for each world, with dots for each method's AUC before and after the shift.",
    )
    show_and_export(
        trade_table(rows),
        f"""Before the shift, Causal's AUC is {beside_base(against_base(rows, "iid"))}.
        Entries are Causal less Base, from the same records.""",
        output / study,
    )


show_study("causes")
within = stored["causes"][0]
closed, price = gap_closed(within)["closed"].dropna(), against_base(within, "iid")
if len(closed):
    say(f"""The method closes between {closed.min():.0%} and {closed.max():.0%} of the gap. **The
        price** is paid before the shift, and is up to {-price["mean"].min():.2f} in AUC. Whoever
        expects no shift should keep the effects.""")

# %% [markdown]
# How much of the rivals' failure is the rule's doing?

# %% tags=["hide-input"]
rules, early = rules_table(*stored["causes"]), within_warm_up(within)
if len(early):
    peeking = rules["Chosen on test rows (oracle)"]
    show_table(
        rules,
        f"""Under training validation, {early.sum()} of the {len(early)} chosen runs of IRM and
        V-REx kept an epoch within the warm-up, so their scores say little of the full penalty.
        Choosing on the test rows takes the best rival, {peeking.idxmax()}, to {peeking.max():.2f}.
        Mean AUC after the shift, over the worlds and seeds above. {REMAKE}""",
        digits=2,
    )

# %% [markdown]
# ### Where they do not
#
# Here the environments move the causes, or a hidden variable drives both the label and its effects, or the mixing is a two-layer network. Read the gap with care: where Base falls to an AUC near 0, a coin would close over half of it.
#
# The last two worlds, Original and Twin, are a *negative control*, a case in which no method can succeed. They are a Gaussian version of the [twin](02_minimal_sufficient_causes.ipynb). Both have the *same training rows*, with neither environments nor randomised labels, but they disagree on which block of columns is the parent. So nothing can match the oracle in both.

# %% tags=["hide-input"]
show_study("causes_limits")
limits = pick(stored["causes_limits"][0], split="ood", metric="auc")
broken = pick(limits, method="causal").query("task not in ['original', 'twin']")
if len(reached := broken.groupby("task")["value"].mean()):
    say(f"""To beat Base here is no success. Where an assumption fails, Causal's AUC after the shift
        is between {reached.min():.2f} and {reached.max():.2f}, and a coin's is 0.5.""")
curved_world = pick(limits, task="nonlinear_randomized")
contrasts = [
    f"{in_words(gap)} {whose} ({with_interval(gap, signed=True)})"
    for rival, whose in (("causal", "Causal's"), ("oracle", "the oracle's"))
    for gap in paired_difference(
        curved_world, {"method": "contrast"}, {"method": rival}, ["task"]
    ).to_dict("records")
]
if contrasts:
    say(f"Under nonlinear mixing, Contrast's AUC after the shift is {listed(contrasts)}.")

# %% [markdown]
# ### Other people's worlds
#
# We wrote those worlds, and the method too. The linear unit tests of {cite:t}`aubin2021unit` were not written for it. Each has five stable and five spurious columns and three environments, and the shift shuffles the spurious ones across rows. An "s" means that the columns are rotated.
#
# - **Example 1** rescales the causes and the label's own noise, against assumption 2. It is a regression, whose sign we take as the label. We run only its rotated version.
# - **Example 2** has a background that nearly always matches the label, and a cause that is a hundred times smaller. The class shares differ between environments. Our method whitens its input, which by itself helps here.
# - **Example 3** gives each environment its own link in five dimensions, which three environments cannot span. We add a version with six.

# %% tags=["hide-input"]
show_study("causes_unit_tests")
if len(harmed := pick(against_base(stored["causes_unit_tests"][0], "ood"), sign=-1)):
    say(f"""Removing directions can do harm: after the shift, Causal is clearly worse than Base on
        {listed(TASK_NAMES[task] for task in harmed.index)}.""")

# %% [markdown]
# (causes-real)=
# ### Real rows
#
# We return to [CelebA's attributes](07_representations.ipynb) {cite:p}`liu2015celeba`, and now use all 40. We predict *smiling* from the other 39, and take *mouth slightly open* and *high cheekbones* to be its effects. The oracle sees the other 37. They are not truly causes of a smile, only what our shift does not aim at, and there is no true $p(y \mid \mathrm{pa})$ to compare with.
#
# The rows are real and the shift is constructed. There are 8,000 rows in six environments, which pair a rate of 0.95, 0.75 or 0.55 for the mouth with 0.95 or 0.55 for the cheekbones. At test time both rates are 0.2.
#
# - In **flipped**, an attribute keeps its value at that rate and is otherwise flipped, as by a careless annotator.
# - In **selected**, no value is altered. Rows are picked so that the attribute matches the label at that rate. This also moves whatever goes with the two attributes.
#
# The method is not told which columns moved. Neither shift quite meets assumption 3, since a flipped bit is not a shift plus independent noise. The second is the harder. Its footprint runs across many columns of bits, and projecting bits along a slanted direction seldom makes two rows equal. So the effects can still be read from what remains.
#
# We developed the method on other draws from the same file, and its precaution for tied columns also serves here, so this study is a less independent test than the unit tests.

# %% tags=["hide-input"]
show_study("causes_celeba")
selected = pick(stored["causes_celeba"][0], task="selected", split="ood", metric="auc")
if len(ours := pick(selected, method="causal")["value"]):
    say(f"""On the selected rows, Causal's AUC after the shift is {ours.mean():.2f}, which is
        {"worse" if ours.mean() < 0.5 else "better"} than a coin's.""")

# %% [markdown]
# (causes-losses)=
# ### Every world where another method wins
#
# So far we compared with Base. Each cell below names the methods, the oracle aside, that are clearly better than Causal after the shift.

# %% tags=["hide-input"]
chosen, tried = (
    pd.concat(parts, ignore_index=True) for parts in zip(*stored.values(), strict=True)
)
if len(losses := winners_table(chosen, tried)):
    show_and_export(
        losses,
        f"""After the shift, some method is clearly better than Causal in {len(losses)} of the
        {len(tasks_of(chosen))} worlds, by at least one of these columns. With this many
        comparisons, a few will be clear by chance. {REMAKE}""",
        output / "winners",
    )
if before := winners(chosen, "auc", "iid"):
    say(f"""Before the shift the picture is different: some other method has a clearly higher AUC
        in {sum(map(bool, before.values()))} of the {len(before)} worlds.""")

# %% [markdown]
# A clear win in loss or distance need not mean a better ranking. Where every method is misled, the least confident one loses least. The next table gives the distances themselves.

# %% tags=["hide-input"]
if len(distances := distance_table(chosen)):
    reach = pick(within, split="ood", metric="distance").groupby("method")["value"].mean()
    finding = ""
    if {"base", "causal"} <= set(reach.index):
        finding = f"""Where the assumptions hold, Causal's mean distance is {reach["causal"]:.2f}
            and Base's {reach["base"]:.2f}."""
    show_table(
        distances,
        f"""{finding} Distance from the true prediction after the shift, with 95% intervals. Every
        score of every method is exported as `scores`. {REMAKE}""",
    )
if len(chosen):
    every_score = score_table(chosen).replace("\u00a0", " ", regex=True)
    for suffix in ("csv", "tex"):
        export_table(every_score, output / f"scores.{suffix}")

# %% [markdown]
# ### One comparison, live
#
# The stored studies are lists of trials, and any part of them can be run here. This is one setting of three methods, on the `dataset` of this page's parameters.

# %%
trials = [
    replace(trial, method=replace(trial.method, max_epochs=2)) if quick else trial
    for trial in cause_study.every_method([EXAMPLES[example]], example, example_seeds)
    if trial.method.name in ("base", "causal", "oracle") and trial.method.learning_rate == 0.01
]
live = to_frame(run_study(trials, **how))
if profile != "paper":
    write_results(live, output)

# %% tags=["hide-input"]
after = pick(live, split="ood", metric="auc").groupby("method")["value"].mean()
show_table(
    score_table(pick(live, metric="auc")).drop(columns="World"),
    f"""After the shift, Causal's mean AUC is {after["causal"]:.2f} and Base's {after["base"]:.2f}.
    The world is *{TASK_NAMES[EXAMPLES[example]]}*, with
    {"real" if example == "shifted_celeba" else "simulated"} rows and {example_seeds}
    seed{"s" * (example_seeds > 1)}. Computed on this page, with `dataset` set to `{example}`.""",
)

# %% [markdown]
# (parents-section)=
# ## Naming the parents
#
# So far the causes were mixed into the input, and the most we could recover was a prediction from them. In a table with named columns we can ask for more: *which columns* are the label's parents?
#
# A wrong name is worse than none, since someone may act on it. So we want a procedure that rarely names a column that is not a parent, and that says so when the data cannot tell.
#
# ### The parents are an invariant set
#
# Let $E$ be a row's environment, which may now change any mechanism except the label's. Call a set $A$ of columns *invariant* if
#
# $$
# Y \perp E \mid X_A,
# $$
#
# so that one rule predicts the label from $X_A$ in every environment. By {prf:ref}`causal-parents-stable` the parents are invariant. Other sets may be too, and we cannot tell which of them is the true one. But a column that belongs to *all* of them must be a parent.
#
# That is *invariant causal prediction* {cite:p}`peters2016icp`. Test every set at level $\alpha$, and name the columns that are in every set that passes. If no set passes, name none.
#
# :::{prf:theorem} Invariant causal prediction
# :label: thm-parents-invariance
#
# Let the columns include the parents of $Y$. Let $E$ be neither a parent nor a descendant of $Y$.
#
# 1. If the test rejects the set of parents with probability at most $\alpha$, then the probability of naming any column that is not a parent is at most $\alpha$.
# 2. Suppose also that $E$ acts directly on every parent, that the distribution is faithful, and that the test's power against each set that is not invariant tends to one as rows are added. Then the probability of naming exactly the parents is, in the limit, at least $1 - \alpha$.
# :::
#
# :::{admonition} Proof
# :class: dropdown
#
# Treat $E$ as one more variable of the causal model. It is a non-descendant of $Y$ and not a parent, so $Y \perp E \mid \mathrm{pa}$ by {prf:ref}`causal-parents-stable`. With probability at least $1 - \alpha$ the set of parents therefore passes. It is then one of the sets that we intersect, so the intersection lies inside it. This proves the first claim.
#
# For the second, let $A$ omit a parent $X_j$. The path $E \to X_j \to Y$ is a chain whose middle is not in $A$, so it is open. By faithfulness $A$ is not invariant. There are finitely many such sets, so with probability tending to one the test rejects them all. Every set that passes then holds all the parents. If the set of parents passes too, it is the intersection.
# :::
#
# We test exponentially many sets, and yet need no correction for multiple testing. Only one rejection can do harm, that of the parents. Passing a wrong set only makes the answer shorter. For the same reason, a column's p-value is simply the largest p-value of the sets that omit it.
#
# ### A test that a curve does not fool
#
# Everything rests on that one test. The obvious choice fits a straight line and compares its residuals between environments. But if the mechanism is curved and the environments move a parent, each sees a different part of the curve. The residuals differ, the parents are rejected, and the guarantee is gone. {ref}`ex-parents-line` shows a child being named in their place.
#
# `find_parents` regresses *both* $Y$ and the indicator of each environment on flexible functions of $X_A$, and asks whether the two residuals are correlated. Let $d_Y(X_A)$ and $d_E(X_A)$ be the errors of the two fitted regressions. If $A$ is invariant, the true residuals are uncorrelated with each other and with any function of $X_A$, so the mean product of the fitted ones is
#
# $$
# \mathbb{E}[\,d_Y(X_A)\, d_E(X_A)\,].
# $$ (parents-bias)
#
# The bias is a *product* of errors, and is small if either regression is good. The same test is applied to the size of the residual, to notice a change of variance, and to the residual times the prediction, to notice a change of slope. The regressions use splines and interactions, and the sets that come closest to passing are tried again with more terms. The level is only approximate, so we measure the error rate below.
#
# ### Three clinics
#
# We return to the clinic of [Causal models](01_causal_models.ipynb), and add a second cause of disease, age. In one town people smoke more. In another they are older, and dust makes them cough.


# %%
def clinic_in(smoking: float = 0, age: float = 0, dust: float = 0) -> SCM:
    def falls_ill(s: np.ndarray, a: np.ndarray, noise: np.ndarray) -> np.ndarray:
        return noise < expit(2 * s + 2 * np.tanh(a) - 1)

    return SCM(
        smoking=Mechanism([], lambda noise: smoking + noise),
        age=Mechanism([], lambda noise: age + noise),
        fingers=Mechanism(["smoking"], lambda s, noise: s + noise),
        ill=Mechanism(["smoking", "age"], falls_ill, np.random.Generator.random),
        cough=Mechanism(["ill"], lambda y, noise: 2 * y + dust + noise),
    )


def visit(**towns: SCM) -> tuple[pd.DataFrame, pd.Series, pd.Series]:
    """The columns, the label and the town of 600 patients from each town."""
    rows = pd.concat(
        pd.DataFrame(model.sample(600, seed)).assign(town=name)
        for seed, (name, model) in enumerate(towns.items())
    )
    return rows.drop(columns=["ill", "town"]), rows["ill"], rows["town"]


three_towns = visit(port=clinic_in(), mill=clinic_in(smoking=1), mine=clinic_in(age=1.5, dust=2))
found = find_parents(*three_towns)
say("> " + found.summary().replace("\n", "\n> "))

# %% [markdown]
# The cough predicts the disease well, and is not named. Notice that it is *undecided*, and not cleared: a parent that no environment moves could be left out of an invariant set too.
#
# Two other answers are possible, and both are informative. In the first pair of towns below only the cough differs. In the second, one town has a cause of disease that is not in the table.

# %%
radon = Mechanism(
    ["smoking", "age"],
    lambda s, a, noise: noise < expit(2 * s + 2 * np.tanh(a) + 1),
    np.random.Generator.random,
)
only_dust = find_parents(*visit(port=clinic_in(), mine=clinic_in(dust=2)))
unrecorded = find_parents(*visit(port=clinic_in(), moor=clinic_in().intervene(ill=radon)))
say(f"- *Only the cough differs.* {only_dust.conclusion}\n- *Radon.* {unrecorded.conclusion}")

# %% [markdown]
# (parents-one-environment)=
# ### With one environment
#
# By {prf:ref}`thm-no-free-causes`, one distribution cannot reveal the parents without a further assumption. Two assumptions sometimes suffice. Both apply to the label's *neighbours*, the columns that stay dependent on it whatever else is held fixed. Without hidden confounders, a neighbour is a parent or a child.
#
# **Colliders.** Take two neighbours. If either is a child, the path between them through $Y$ is a chain or a fork, which is open, and faithfulness makes them dependent. So two *independent* neighbours are both parents. As a safeguard, `find_parents` also requires the mark of a collider: they must become dependent once $Y$ is held fixed. This cannot orient a lone parent, or parents that are correlated.
#
# **Non-Gaussian noise.** Let $Y := X_j + \varepsilon$, with $\varepsilon$ independent of $X_j$. Can we also write $X_j$ as a multiple of $Y$ plus independent noise? By the Darmois-Skitovich theorem, only if $X_j$ and $\varepsilon$ are both Gaussian. So for a continuous label, a neighbour is named if no regression of it on $Y$ and other columns leaves an independent residual, while a linear regression of $Y$ on it leaves one that is independent and not Gaussian. This assumes that the children's noises are additive.


# %%
def lone_parent(noise: object) -> tuple[pd.DataFrame, np.ndarray]:
    model = SCM(
        cause=Mechanism([], lambda e: e, noise),
        y=Mechanism(["cause"], lambda x, e: x + e, noise),
        effect=Mechanism(["y"], lambda y, e: y + e, noise),
    )
    rows = pd.DataFrame(model.sample(3000))
    return rows[["cause", "effect"]], rows["y"].to_numpy()


one_town = pd.DataFrame(clinic_in().sample(3000))
twin_rows = simulation.simulate_twin(seed=0, rows=3000)
one_environment = {
    "one clinic": (one_town.drop(columns="ill"), one_town["ill"]),
    "a chain with uniform noise": lone_parent(np.random.Generator.random),
    "a chain with Gaussian noise": lone_parent(np.random.Generator.standard_normal),
    "the four-bit twin": (twin_rows.X, twin_rows.y),
}
named_alone = {name: find_parents(*data).parents for name, data in one_environment.items()}

# %% tags=["hide-input"]
show_table(
    pd.DataFrame(
        [(name, ", ".join(named) or "none") for name, named in named_alone.items()],
        columns=["Data", "Columns named"],
    ),
    """Parents are named where a collider or non-Gaussian noise shows them, and nowhere else. One
    environment of 3,000 rows. Computed on this page.""",
)

# %% [markdown]
# The last two rows are negative controls. A Gaussian chain can be reversed without changing its distribution, and the [twin](02_minimal_sufficient_causes.ipynb) has the distribution of the four-bit model with another parent. Any name would be wrong in one of two worlds that no data can tell apart.
#
# These tests are weaker than {prf:ref}`thm-parents-invariance` in one respect. Each takes an independence to hold because a test did not reject it. Two paths that nearly cancel can therefore mislead them, at any number of rows.
#
# (parents-measured)=
# ### How often is it wrong?
#
# Each data set below comes from a new random model with two correlated parents and a child. There are three environments of 500 rows. Each parent is shifted and rescaled in one of them, and the child's noise in all three. The label is a number (*linear* or *nonlinear* in its parents), a yes or no (*logistic*), or one of three *classes*. None of these data sets was used in designing the tests.

# %%
DATA_SETS = 3 if profile == "quick" else 50  # for each of four mechanisms
parent_outcomes = {
    mechanism: simulation.measure(
        simulation.simulate(10_000 * (k + 1) + seed, mechanism) for seed in range(DATA_SETS)
    )
    for k, mechanism in enumerate(simulation.MECHANISMS)
}
parent_outcomes["all four"] = all_outcomes = pd.concat(parent_outcomes.values())
twin_outcomes = simulation.measure(map(simulation.simulate_twin, range(DATA_SETS)))
parent_outcomes["the twin, one environment"] = twin_outcomes


# %% tags=["hide-input"]
def count_with_interval(events: pd.Series) -> str:
    low, high = stats.binomtest(int(events.sum()), len(events)).proportion_ci()
    return f"{events.sum()} ({low:.0%} to {high:.0%})"


show_table(
    pd.DataFrame(
        {
            "Mechanism": name,
            "Data sets": len(outcomes),
            "A false parent": count_with_interval(outcomes["false"]),
            "Exactly the parents": count_with_interval(outcomes["exact"]),
        }
        for name, outcomes in parent_outcomes.items()
    ),
    """A false parent is rare, and nothing is named on the twin. Counts at the level 0.05, with
    exact 95% intervals for the rates. Computed on this page.""",
)
parents_found = verdict(
    "Few false parents, and most often the exact set",
    all_outcomes["false"].mean() <= 0.05 and all_outcomes["exact"].mean() >= 0.8,
    f"""A false parent is named in {all_outcomes["false"].mean():.1%} of the data sets, where 5% is
    allowed. The exact set is found in {all_outcomes["exact"].mean():.1%}, where we ask for 80%.""",
)

# %% [markdown]
# A false parent needs two accidents at once: the parents must be rejected, and every set that passes must hold the same wrong column. So the error rate is usually well below $\alpha$. The power is less secure. Every further column brings more sets in which two shifts may nearly cancel, and it takes more rows to reject them all.
#
# ### Where it stops
#
# - **Power needs varied environments.** Here each parent has an environment of its own. If two parents always move together, their effects can cancel, and a set without them passes. With only two environments this is common. The answer is then shorter, but not wrong.
# - **Environments must overlap.** A column that gives the environment away makes any set that holds it pass. Where the overlap is thin, `find_parents` trusts a simpler regression if it fits within each environment, which is an assumption about the gaps between them.
# - **Wide tables are screened.** Up to eight columns, every set is considered. Beyond that, a stepwise regression shortlists at most twelve, and is run again without each column that is about to be named. The guarantee then also assumes that the shortlist keeps the parents. If more columns matter, the answer is that the data cannot tell. Tables of more than 100 columns are refused.
# - **A hidden cause of the label voids the guarantee,** if it also drives a column or varies between environments. Often no set is invariant, but a proxy for the hidden cause can be named in its place.
#
# [Your own data](13_your_data.ipynb) runs both tools on a table of yours.

# %% [markdown]
# ## Key ideas
#
# - Without further assumptions, causes cannot be learnt by watching one distribution. A small experiment, or environments that differ in the right way, can be enough.
# - Under linear mixing, a label that only shifts its effects leaves a footprint. Remove it, and the best predictor of what remains is $p(y \mid \mathrm{pa})$.
# - Randomised rows find the footprint of the environments and classes that they cover. Environments find only what they move, and mislead if they move the causes.
# - Ignoring the effects costs accuracy wherever they have not changed, so ordinary validation will always vote against it.
# - With named columns, invariance can name the parents. "These data cannot tell" is a proper answer.
#
# ## Exercises
#
# :::{exercise} Why not the observed difference?
# :label: ex-causes-observed
#
# **Derive.** It is tempting to skip the experiment, and remove the difference between the class means of the *observed* rows. Show that no linear function of what remains is then correlated with a binary label. Which inclusion of {prf:ref}`thm-causes-footprint` fails?
# :::

# %% [markdown] tags=["solution"]
# :::{solution-start} ex-causes-observed
# :class: dropdown
# :::
#
# Let $d$ be that difference. For $Y \in \{0, 1\}$ we have $\mathrm{Cov}(X, Y) = \mathrm{Var}(Y)\, d$. So $Ld = 0$ gives $\mathrm{Cov}(LX, Y) = 0$.
#
# If the parents' means differ between the classes, $d$ is not in $N$, and the second inclusion fails. So does the first, since a kernel spanned by $d$ then misses $F$. The effect is not removed. It is subtracted from the causes, in just the amount that cancels them.
#
# :::{solution-end}
# :::

# %% [markdown]
# :::{exercise} Five stages of a disease
# :label: ex-causes-classes
#
# **Code.** Six columns mix one parent, one irrelevant variable and four effects. The label has five classes, and was set at random in a third of the rows.
#
# Write `remover(x, y, randomized)`. On the rows that {prf:ref}`prop-causes-contrasts` calls for, it subtracts class 0's mean from each other class's. It stacks these differences, and counts a direction as part of the footprint if its singular value is above 1. It returns the $6 \times 6$ orthogonal projection $L$ that removes those directions.
#
# How many does it remove from your table? How many could $K$ classes need at most, and why might the stages of a disease need fewer?
# :::

# %% tags=["given"]
import numpy as np
from scipy import stats

from cari_lib.book import Check, exercise_rng, say


def draw_stages(rng: np.random.Generator, m: int = 45_000) -> tuple[np.ndarray, ...]:
    """Columns, labels and which rows are randomised; then, for the check, the true M and a(y)."""
    rank = rng.integers(1, 4)
    left, right, turn = (stats.ortho_group.rvs(size, random_state=rng) for size in (4, 4, 6))
    shifts = np.vstack([np.zeros(4), left[:, :rank] * rng.uniform(2.5, 4, rank) @ right[:rank]])
    mixing, factors = turn * rng.uniform(0.8, 1.25, 6), rng.normal(size=(m, 6))
    randomized = np.arange(m) % 3 == 0
    y = np.digitize(factors[:, 0] + 0.5 * rng.normal(size=m), [-1, -0.3, 0.3, 1])
    y[randomized] = rng.integers(5, size=randomized.sum())
    factors[:, 2:] += shifts[y]
    return factors @ mixing.T, y, randomized, mixing, shifts


stages = draw_stages(exercise_rng(exercise_seed, "ex-causes-classes"))
say(f"Your table has {len(stages[0]):,} rows. Call `remover(*stages[:3])`.")

# %% [markdown] tags=["solution"]
# :::{solution-start} ex-causes-classes
# :class: dropdown
# :::
#
# Only the randomised rows count, since among the others the parent differs between the classes too. $K$ classes give $K - 1$ differences, so the footprint has at most that many dimensions. It has fewer when the shifts are linearly dependent. If each stage pushes the effects further along one line, a single direction is enough.


# %% tags=["solution", "answer"]
def remover(x: np.ndarray, y: np.ndarray, randomized: np.ndarray) -> np.ndarray:
    """The square matrix of the orthogonal projection that removes the footprint."""
    means = np.array([x[randomized & (y == label)].mean(axis=0) for label in np.unique(y)])
    _, sizes, axes = np.linalg.svd(means[1:] - means[0], full_matrices=False)
    footprint = axes[sizes > 1]
    return np.eye(x.shape[1]) - footprint.T @ footprint


# %% tags=["solution"]
say(f"Of the six directions, it removes {6 - np.trace(remover(*stages[:3])):.0f}.")

# %% [markdown] tags=["solution"]
# :::{solution-end}
# :::

# %% tags=["check", "hide-input"]
with Check("ex-causes-classes") as check:
    yours = remover(*stages[:3])
    others = [draw_stages(np.random.default_rng(number)) for number in range(4)]
    for *observed, true_mixing, true_shifts in [stages, *others]:
        L = np.asarray(remover(*observed))
        check.that(L.shape == (6, 6), f"Return a 6 by 6 matrix. Yours has the shape {L.shape}.")
        check.that(
            np.allclose(L, L.T, atol=1e-5) and np.allclose(L @ L, L, atol=1e-5),
            "That is no orthogonal projection. Are the directions orthonormal?",
        )
        parent_reader, moves = np.linalg.inv(true_mixing)[0], true_mixing[:, 2:] @ true_shifts.T
        check.that(
            np.linalg.norm(L @ moves) < 0.7 * np.linalg.norm(moves),
            "The footprint is still there. L should send it to zero, and keep the rest.",
        )
        check.close(
            "the number of directions removed, on one of five tables,",
            6 - np.trace(L),
            np.linalg.matrix_rank(true_shifts),
            tolerance=0.01,
            hint="Use the randomised rows alone, and only singular values above 1.",
        )
        check.that(
            np.linalg.norm(L @ parent_reader - parent_reader) < 0.15
            and np.linalg.norm(L @ moves) < 0.15 * np.linalg.norm(moves),
            "The directions are tilted. In which rows is the label independent of its parent?",
        )
    check.for_key("directions removed", round(6 - np.trace(yours)))
    check.for_key("diagonal of L", np.diag(yours))

# %% [markdown]
# :::{exercise} How many clinics?
# :label: ex-causes-clinics
#
# **Explore.** Keep 6,000 rows, and split them among two to eight environments of a `World`. With `variety=0` the environments only offset the three effects. How many does it take to find all three directions, and how many before the warning stops?
# :::

# %% [markdown] tags=["solution"]
# :::{solution-start} ex-causes-clinics
# :class: dropdown
# :::


# %% tags=["solution"]
def survey(environments: int, seed: int) -> dict[str, float]:
    rows = World(environments=environments, variety=0, seed=seed).sample(6000)
    result = find_footprint(rows.features, rows.labels, rows.environment)
    warned = "too few environments" in result.problems
    return {"Directions": len(result.directions), "Share warned": warned, "Leak": result.leak}


surveys = {e: [survey(e, s) for s in range(2 if quick else 8)] for e in (2, 3, 4, 5, 6, 8)}
surveys = pd.DataFrame({e: pd.DataFrame(found).mean() for e, found in surveys.items()}).T
show_table(
    surveys.rename_axis("Environments"),
    "More environments find more directions. Means over worlds. Computed on this page.",
    digits=2,
)

# %% [markdown] tags=["solution"]
# Offsets in $n$ environments have $n - 1$ differences, so three effects need four. But if four find three directions, the method cannot know that a fifth would bring nothing new, and warns. It takes at least five to find all three in silence. With four, silence means that a weak direction was missed.
#
# Note that the reported leak can be small with too few environments. It measures noise in the directions that were found, and knows nothing of those that were not.
#
# :::{solution-end}
# :::

# %% [markdown]
# :::{exercise} A straight line names a child
# :label: ex-parents-line
#
# **Code.** In the table below one column is the parent $X$ of $Y := X^2 + \varepsilon$, one is a child that nearly copies $Y$, and two are noise. The second environment widens $X$. Build invariant causal prediction with a straight line, in two parts.
#
# - `line_p_value(x, y, second)` fits $y$ to the columns of `x` by least squares, with an intercept, on all rows. It returns the p-value of a two-sided t-test that the residuals have the same mean in both environments.
# - `named_by(passes, names)` returns the set of columns that invariant causal prediction names, given a test `passes(subset)` of any list of names.
#
# Which column do they name at $\alpha = 0.01$, and what does `line_p_value` give for that column alone? Which condition of {prf:ref}`thm-parents-invariance` fails?
# :::

# %% tags=["given"]
from collections.abc import Callable
from itertools import combinations

import numpy as np
import pandas as pd
from scipy import stats
from sklearn.linear_model import LinearRegression

from cari_lib.book import Check, exercise_rng, say

rng = exercise_rng(exercise_seed, "ex-parents-line")
second = np.arange(1000) >= 500
parent, blur = rng.normal(0, 1 + rng.uniform(1, 2) * second), rng.normal(size=(2, 500))
blur = rng.uniform(0.1, 0.2) * (blur - blur.mean(axis=1, keepdims=True)).ravel()
curved_label = parent**2 + rng.normal(size=1000)
unnamed = np.column_stack([parent, curved_label + blur + 5, rng.normal(size=(1000, 2))])
curved = pd.DataFrame(rng.permutation(unnamed, axis=1), columns=list("ABCD"))
say("The table is `curved`, the label `curved_label`, and `second` marks the second environment.")

# %% [markdown] tags=["solution"]
# :::{solution-start} ex-parents-line
# :class: dropdown
# :::
#
# The best line in $X$ is nearly flat, so its residual has a larger mean where $X$ is wider, and the true set is rejected. The sets with the child are not invariant either, but the child is so close to $Y$ that the test hardly sees it. They pass, and the child is named. What fails is the level of the test on the parents.


# %% tags=["solution", "answer"]
def line_p_value(x: np.ndarray, y: np.ndarray, second: np.ndarray) -> float:
    """The straight-line test's p-value. `x` is rows by columns, and may have no columns."""
    terms = np.column_stack([np.ones(len(y)), x])
    residuals = y - terms @ np.linalg.lstsq(terms, y)[0]
    return stats.ttest_ind(residuals[second], residuals[~second]).pvalue


def named_by(passes: Callable[[list[str]], bool], names: list[str]) -> set[str]:
    """The columns that invariant causal prediction names."""
    subsets = (list(s) for size in range(len(names) + 1) for s in combinations(names, size))
    passing = [set(subset) for subset in subsets if passes(subset)]
    return set.intersection(*passing) if passing else set()


# %% tags=["solution"]
(by_line,) = named_by(
    lambda subset: line_p_value(curved[subset].to_numpy(), curved_label, second) > 0.01,
    list(curved),
)
say(f"""The straight line names {by_line}, the child. Alone it has the p-value
    {line_p_value(curved[[by_line]].to_numpy(), curved_label, second):.2f}. `find_parents` says:
    *{find_parents(curved, curved_label, second).conclusion}*""")

# %% [markdown] tags=["solution"]
# The flexible test follows the curve, so it rarely rejects the parent's set, and rarely names the child. To name the parent it must also reject the child's set, which takes many rows when the child is so nearly a copy of the label.
#
# :::{solution-end}
# :::

# %% tags=["check", "hide-input"]
with Check("ex-parents-line") as check:
    alone = {name: line_p_value(curved[[name]].to_numpy(), curved_label, second) for name in curved}
    for width in (1, 2, 3):
        columns = np.random.default_rng(width).normal(2 + second[:, None], size=(1000, width))
        response = 3 + columns.sum(axis=1) + np.random.default_rng(0).normal(0.1 * second)
        rest = response - LinearRegression().fit(columns, response).predict(columns)
        check.close(
            "the p-value on another table",
            line_p_value(columns, response, second),
            stats.pearsonr(rest, second).pvalue,
            tolerance=0.002,
            hint="Fit one line, with an intercept, to both environments. The test is two-sided.",
        )
    rules = {
        "the sets that hold both A and B pass": (lambda s: {"A", "B"} <= set(s), {"A", "B"}),
        "only AB and BC pass": (lambda s: set(s) in ({"A", "B"}, {"B", "C"}), {"B"}),
        "only the set of all three passes": (lambda s: len(s) == 3, {"A", "B", "C"}),
        "only the empty set and A pass": (lambda s: set(s) <= {"A"}, set()),
        "no set passes": (lambda s: False, set()),
    }
    for situation, (rule, wanted) in rules.items():
        try:
            answer = named_by(rule, ["A", "B", "C"])
        except TypeError as error:
            raise AssertionError(f"Where {situation}, `named_by` fails: {error}") from error
        check.that(answer == wanted, f"Where {situation}, you name {answer}, which is not right.")
    answer = named_by(
        lambda s: line_p_value(curved[list(s)].to_numpy(), curved_label, second) > 0.01,
        list(curved),
    )
    check.that(
        answer == {curved.corrwith(pd.Series(curved_label)).idxmax()},
        f"On your table you name {answer}. Does `line_p_value` work with no columns?",
    )
    (column,) = answer
    check.for_key("column named", column)
    check.for_key("its p-value alone", alone[column])

# %% tags=["remove-cell"]
# The plain model warns, and is undone by the reversal. The causal one pays beforehand, and is not.
assert any("nothing causal" in str(warning.message) for warning in raised)
assert causal.n_directions_ == 1 and not causal.warnings_
assert usual.plain > usual.causal + 0.05 and reverse.plain < 0.3
assert reverse.causal - reverse.plain > (0.8 if quick else 0.9) * (reverse.truth - reverse.plain)

# The leak is what is reported, and shrinking takes the bias out of it.
assert np.allclose(leak["Reported"], leak["Actual"], rtol=0.3)
assert abs(leak.loc[60, "Shrunk"]) < leak.loc[60, "Unshrunk"] / 2

problems = [set(footprint.problems) for footprint in diagnosed.values()]
assert not problems[0] and not problems[-1]
expected = ["too few environments", "label moves", "imprecise", "label remains"]
assert all(name in given for name, given in zip(expected, problems[1:], strict=False))
assert abs(shortfall["Linear"]) < 0.02 and moved.loc["Linear", "By means"] < 0.7
assert shortfall["Curved"] > abs(shortfall["Linear"])

# With nothing but the twins' shared rows, the method is Base.
twins = pick(chosen, task=["original", "twin"])
assert (against_base(twins, "ood")["mean"].abs() < 0.02).all()
assert (closed > 0.75).all() and (price["mean"] < 0).all()
assert len(pick(live, split="ood", metric="auc")) == 3 * example_seeds

assert set(found.parents) == {"smoking", "age"}
assert not only_dust.parents and [] in only_dust.invariant_sets
assert not unrecorded.parents and not unrecorded.invariant_sets
assert [set(named) for named in named_alone.values()] == [
    {"smoking", "age"},
    {"cause"},
    set(),
    set(),
]
assert twin_outcomes["nothing"].all()
assert all_outcomes["false"].mean() <= 0.05 and all_outcomes["exact"].mean() > 0.5
assert parents_found or profile == "quick"
