# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # What the representation holds
#
# A colleague hands you a trained encoder, and says that its 64 numbers are the causes of the label. It predicts well, but so would a code made of the label's effects. How could you tell which you have?
#
# {cite:t}`yang2023cari` answer with a measure of dependence. On data whose parents are known, they compute the *distance correlation* between the code and the parents, and read a high value as success. This chapter builds that measure, tries it on codes whose contents we know, and then repeats the paper's experiments. By the end you will be able to
#
# - compute a distance correlation by hand, and say what independent data would score;
# - check a measure on known answers before you trust it on unknown ones;
# - test a code by an intervention.
#
# Read [Causal models](01_causal_models.ipynb) and [CaRI](04_cari.ipynb) first. {ref}`The benchmarks <benchmarks-intervals>` explain our intervals. The page runs in about a minute. It trains a small example, and draws the large experiments from stored records.

# %% tags=["parameters"]
dataset = None  # synthetic or celeba; None takes the simulator (at paper, all at hand)
profile = None  # quick, book or paper
seeds = None  # how many; None takes the profile's number
device = "auto"
output_dir = "outputs/07_representations"
workers = 0  # local Dask processes
scheduler = None  # or the address of a Dask cluster
fresh = False  # at the paper profile, whether to retrain runs that are already stored
records_dir = None  # None takes the book's own records
exercise_seed = 0  # draws the numbers in the exercises

# %% tags=["hide-input"]
from collections.abc import Callable
from dataclasses import replace
from itertools import permutations

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import torch
from scipy.spatial.distance import cdist
from sklearn.metrics import roc_auc_score
from sklearn.preprocessing import scale

from cari_book.representations import (
    DEPENDENCE,
    INTERVENTION,
    TRUE_CAUSE,
    UNTRAINED,
    draw_epochs,
    draw_panels,
    export_summary,
    in_method_order,
    is_measured,
    join_summaries,
    judge,
    provenance,
    show_summary,
    summarise_panels,
    tally,
)
from cari_lib import Base, CaRI, Run, encode, evaluate, load_dataset, load_results, train
from cari_lib.book import (
    DATASET_NAMES,
    begin_chapter,
    check_choice,
    check_count,
    device_here,
    interval_scope,
    pick,
    pick_dataset,
    prepare_output,
    remake_studies,
    resolve_device,
    say,
    show_figure,
    verdict,
    with_interval,
    write_results,
)
from cari_lib.book.style import BLUE, GREEN, GREY, ORANGE, ROLE_COLOURS
from cari_lib.datasets import Dataset, Rows
from cari_lib.robustness import Attack
from cari_lib.simulator import kappa1, kappa2
from cari_lib.studies import (
    Scoring,
    cari_paper,
    distance_correlation,
    distance_correlations,
    grid,
    headline_rows,
    paired_difference,
    permutation_null,
    run_study,
    to_frame,
)
from cari_lib.training import Fit, train_stack

profile = begin_chapter(profile)
example = pick_dataset(dataset, ["synthetic", "celeba"])
seeds = None if seeds is None else check_count("seeds", seeds)
check_choice("value of fresh", fresh, [False, True])
here = device_here(device, scheduler)
TABLES = ["figures_2_and_5", "figure_[678]", "intervention"]
TABLES += [f"{name}_claims" for name in TABLES]
output = prepare_output(
    output_dir, *TABLES, "reference_codes", "example_synthetic", "example_celeba"
)
how = {"device": device, "workers": workers, "scheduler": scheduler, "fresh": fresh}
if profile == "paper":
    records = remake_studies(
        cari_paper.CHAPTER_STUDIES["07_representations"], dataset, seeds, records_dir, **how
    )
    results = headline_rows(records)
    write_results(results, output)
stored = load_results("representations", records_dir)
torch.set_num_threads(1)  # these problems are too small to gain from more

# %% [markdown]
# (representations-dcor)=
# ## Distance correlation
#
# Ordinary correlation will not do here. It compares one number with one number, while our code has 64 and the parents five. It also sees only straight lines: if $U$ is symmetric about zero, $U$ and $U^2$ are uncorrelated.
#
# Distance correlation asks a different question. *When two rows are close in $U$, are they also close in $V$?* Distances exist in any dimension, so $U$ and $V$ need not have the same size.
#
# ### The recipe
#
# Take $m$ paired rows $(u_i, v_i)$, and write down all the distances within each sample:
#
# $$
# a_{ij} = \lVert u_i - u_j \rVert, \quad b_{ij} = \lVert v_i - v_j \rVert.
# $$
#
# A covariance needs centred values. An outlying row is far from every other, so we remove each row's mean distance $\bar a_i$, and each column's, and put back the overall mean $\bar a$:
#
# $$
# A_{ij} = a_{ij} - \bar a_i - \bar a_j + \bar a.
# $$ (representations-centring)
#
# Every row and column of $A$ now sums to zero. Make $B$ in the same way, and write $\langle A, B \rangle$ for the mean of the $m^2$ products $A_{ij} B_{ij}$. This is the squared *distance covariance*. Dividing as for an ordinary correlation gives
#
# $$
# \operatorname{dcor}^2(U, V) = \frac{\langle A, B \rangle}{\sqrt{\langle A, A \rangle \langle B, B \rangle}},
# $$ (representations-dcor-formula)
#
# which we take as zero if either sample is constant. Shifting, rotating or evenly stretching a sample changes nothing.
#
# ### By hand
#
# Let $u = (-1, 0, 1)$ and $v = u^2 = (1, 0, 1)$, whose ordinary correlation is zero. The distances are
#
# $$
# a = \begin{pmatrix} 0 & 1 & 2 \\ 1 & 0 & 1 \\ 2 & 1 & 0 \end{pmatrix}, \;
# b = \begin{pmatrix} 0 & 1 & 0 \\ 1 & 0 & 1 \\ 0 & 1 & 0 \end{pmatrix}.
# $$
#
# The rows of $a$ have means $1$, $2/3$ and $1$, and $\bar a = 8/9$. So $A_{11} = 0 - 1 - 1 + 8/9$, and in all
#
# $$
# \begin{aligned}
# A &= \frac{2}{9} \begin{pmatrix} -5 & 1 & 4 \\ 1 & -2 & 1 \\ 4 & 1 & -5 \end{pmatrix}, \\[1ex]
# B &= \frac{2}{9} \begin{pmatrix} -1 & 2 & -1 \\ 2 & -4 & 2 \\ -1 & 2 & -1 \end{pmatrix}.
# \end{aligned}
# $$
#
# The common factor cancels. The products of the entries sum to 18, and the squares to 90 and 36. Hence $\operatorname{dcor}^2 = 18 / \sqrt{90 \cdot 36}$, and $\operatorname{dcor} = 10^{-1/4} \approx 0.56$. The dependence that correlation missed is there.
#
# In NumPy it is as short as the recipe.


# %%
def centred_distances(sample: np.ndarray) -> np.ndarray:
    a = cdist(sample, sample)
    return a - a.mean(axis=0) - a.mean(axis=1, keepdims=True) + a.mean()


def plain_dcor(u: np.ndarray, v: np.ndarray) -> float:
    A, B = centred_distances(u), centred_distances(v)
    return np.sqrt((A * B).mean() / np.sqrt((A * A).mean() * (B * B).mean()))


three = np.array([[-1], [0], [1]])
by_hand = plain_dcor(three, three**2)
print(f"{by_hand:.4f} by NumPy, {10**-0.25:.4f} by hand")

# %% [markdown]
# It stores $m \times m$ matrices, and at 25,000 rows each takes 5 GB. The library's `distance_correlation` multiplies out the centring. With $\bar b_i$ and $\bar b$ the means of $b$,
#
# $$
# \langle A, B \rangle = \langle a, b \rangle - \frac{2}{m} \sum_i \bar a_i \bar b_i + \bar a \bar b.
# $$
#
# Those sums can be gathered one block of distances at a time, so no matrix is ever stored. The two versions should agree.

# %%
generator = np.random.default_rng(0)
u = generator.normal(size=(700, 5))
v = np.tanh(u @ generator.normal(size=(5, 64))) + generator.normal(size=(700, 64))
plain, blocked = plain_dcor(u, v), distance_correlation(u, v)
print(f"plain {plain:.10f}, blocked {blocked:.10f}")

# %% [markdown]
# ### Why it misses nothing
#
# Replace the means over rows by expectations, and {eq}`representations-dcor-formula` defines a property of the distribution. {cite:t}`szekely2007dcor`, who introduced it, proved what makes it useful.
#
# :::{prf:theorem} Distance correlation detects any dependence
# :label: thm-dcor-independence
#
# Let $U$ and $V$ be random vectors with finite variances. Their distance correlation lies between 0 and 1, and is 0 exactly when they are independent.
# :::
#
# :::{admonition} Proof
# :class: dropdown
#
# A length in $d$ dimensions is a mixture of waves:
#
# $$
# \lVert u \rVert = \int (1 - \cos \omega^\top u)\, w_d(\omega)\, d\omega,
# $$
#
# where $w_d(\omega)$ is a constant over $\lVert \omega \rVert^{d+1}$. To see this, note that the integral converges, ignores rotations of $u$, and doubles when $u$ does.
#
# Let $\xi(u) = e^{i \omega^\top u} - \mathbb{E}\, e^{i \omega^\top U}$. Centring $e^{i \omega^\top (u - u')}$ in both arguments, as in {eq}`representations-centring`, gives $\xi(u)\, \xi(u')^*$, where the star is the complex conjugate. Centring removes the constant 1, and the sines cancel between $\omega$ and $-\omega$. So the centred distance is
#
# $$
# A(u, u') = -\int \xi(u)\, \xi(u')^*\, w_d(\omega)\, d\omega.
# $$
#
# Write $B$ in the same way, with $\eta(v)$, frequency $\nu$ and dimension $d'$. Multiply the two, and average over two independent rows. The expectation splits into a number times its conjugate:
#
# $$
# \mathbb{E}[AB] = \iint \bigl\lvert \mathbb{E}[\xi \eta] \bigr\rvert^2\, w_d\, w_{d'}\, d\omega\, d\nu.
# $$
#
# This is never negative. And $\mathbb{E}[\xi \eta]$ is the joint characteristic function minus the product of the two separate ones. It is continuous, so the integral vanishes only if it is zero at all frequencies, which is independence. The upper limit of 1 is the Cauchy-Schwarz inequality.
# :::
#
# (representations-floor)=
# ### What independent data score
#
# The theorem is about distributions. A *sample* of independent vectors scores above zero, because every row is at distance zero from itself in both $U$ and $V$. The two diagonals agree, whatever the data.
#
# We call that score the **floor** of the measure. We can find it by shuffling the rows of one sample, which breaks the pairing and keeps everything else. {ref}`ex-representations-floor` finds the exact mean over all shuffles:
#
# $$
# \mathbb{E} \operatorname{dcor}^2 = \frac{1}{m - 1} \cdot \frac{\bar a\, \bar b}{\sqrt{\langle A, A \rangle \langle B, B \rangle}}.
# $$ (representations-floor-formula)
#
# So the floor falls slowly, as $1/\sqrt{m}$ once $m$ is large. It also rises with dimension, since in many dimensions all distances are much alike: $\bar a$ grows and $\langle A, A \rangle$ does not.


# %%
def expected_floor(u: np.ndarray, v: np.ndarray) -> float:
    A, B = centred_distances(u), centred_distances(v)
    means = A.diagonal().mean() * B.diagonal().mean()  # the diagonal of A averages -mean(a)
    return np.sqrt(means / (len(u) - 1) / np.sqrt((A * A).mean() * (B * B).mean()))


samples = []
for width in (1, 8, 64):
    for m in (30, 60, 125, 250, 500, 1000):
        u, v = generator.normal(size=(m, width)), generator.uniform(-1, 1, (m, 5))
        samples.append((width, m, distance_correlation(u, v), expected_floor(u, v)))
floors = pd.DataFrame(samples, columns=["width", "m", "score", "formula"])

# %% tags=["hide-input"]
figure, ax = plt.subplots(figsize=(6, 3.3))
styles = {64: (BLUE, "o"), 8: (ORANGE, "s"), 1: (GREEN, "^")}
for width, (colour, marker) in styles.items():
    curve = pick(floors, width=width)
    ax.semilogx(curve["m"], curve["formula"], color=colour)
    ax.semilogx(curve["m"], curve["score"], marker, color=colour, label=width)
ax.set_xticks(curve["m"], curve["m"])
ax.set(xlabel="rows, $m$", ylabel="dcor of independent samples", ylim=(0, 1))
ax.minorticks_off()
ax.legend(title="columns of noise")
widest = pick(floors, width=64).set_index("m")["score"]
show_figure(
    figure,
    f"""Pure noise in 64 columns scores {widest[500]:.2f} against five unrelated columns on 500
    rows, and {widest[125]:.2f} on 125. Points are single samples, and lines come from the formula
    above. Computed on this page.""",
    alt="Three falling curves of distance correlation against rows. Wider noise scores higher.",
)

# %% [markdown]
# A distance correlation therefore means little without its floor. We score every code on 1,000 test rows, and shuffle them to find the floor of that very code.
#
# (representations-references)=
# ## What would a causal code score?
#
# Before we weigh something unknown, we should put known weights on the scales. In {ref}`our simulator <causal-repairs>` the label reads five parents through a tooth $\kappa$, and its minimal sufficient cause is one number, $\min(\sum_j \kappa(\mathrm{pa}_j), 0.2)$. That is the code CaRI is meant to find, and we call it the **true cause**. We set it beside five others, none of which took any learning.


# %%
def true_cause(rows: Rows) -> np.ndarray:
    return kappa1(kappa2(rows.factors["pa"])).sum(axis=1).clip(max=0.2)


def known_codes(world: Dataset, rows: Rows, seed: int) -> dict[str, np.ndarray]:
    run = Run(Base(), world, seed)
    return {
        TRUE_CAUSE: true_cause(rows),
        "pa itself": rows.factors["pa"],
        "dc alone": rows.factors["dc"],
        "raw X": rows.features,
        "X, standardised": scale(rows.features.astype(float)),
        UNTRAINED: encode(Fit(run, run.build()), rows),
    }


# %% tags=["hide-input"]
BETA, WORLDS = cari_paper.RADIUS["synthetic"], 4 if profile == "quick" else 10


def score_known_codes(noise: float, seed: int) -> list[dict]:
    """All six codes at the usual noise; elsewhere, only the two that the figures draw."""
    world, scores = load_dataset("synthetic", seed, noise=noise), {}
    for split, rows in world.tests.items():
        scores[TRUE_CAUSE, split, "auc"] = roc_auc_score(rows.labels, true_cause(rows))
        targets = rows.factors if split == "iid" else {"dc": rows.factors["dc"]}
        for name, code in known_codes(world, rows, seed).items():
            if noise == BETA or name == TRUE_CAUSE or (name, split) == (UNTRAINED, "iid"):
                for role, value in distance_correlations(code, targets).items():
                    scores[name, split, f"dcor_{role}"] = value
            if noise == BETA and split == "iid":
                null = permutation_null(code, {"pa": targets["pa"]}, permutations=1, seed=seed)
                scores[name, split, "null_dcor_pa"] = null["pa"].mean()
    return [
        {"method": name, "beta": noise, "seed": seed, "split": split, "metric": metric, "value": x}
        for (name, split, metric), x in scores.items()
    ]


references = pd.DataFrame(
    row
    for noise in cari_paper.RADII
    for seed in range(WORLDS)
    for row in score_known_codes(noise, seed)
)
known = pick(references, beta=BETA)
known_mean = pick(known, split="iid").pivot_table("value", "method", "metric")
in_order = pd.Categorical(known["method"], known["method"].unique())
show_summary(
    summarise_panels(
        known.assign(code=in_order),
        DEPENDENCE | {"floor for pa": ("iid", "null_dcor_pa")},
        ["code"],
    ),
    rf"""An untrained encoder scores higher with the parents than the true cause does. Entries are
    distance correlations at $\sigma^2 = {BETA}$: means ± the reach of their 95% intervals over
    {WORLDS} seeds. Computed on this page.""",
    output / "reference_codes",
)

# %% [markdown]
# If a high score with $\mathrm{pa}$ marked a causal code, three things would be true of this table.


# %% tags=["hide-input"]
def known_gap(first: tuple[str, str], second: tuple[str, str]) -> pd.Series:
    sides = [{"method": name, "metric": metric} for name, metric in (first, second)]
    return paired_difference(pick(known, split="iid"), *sides, by=["beta"]).iloc[0]


leak = known_gap(("dc alone", "dcor_pa"), ("dc alone", "null_dcor_pa"))
lead = known_gap((TRUE_CAUSE, "dcor_pa"), (UNTRAINED, "dcor_pa"))
preference = known_gap((TRUE_CAUSE, "dcor_pa"), (TRUE_CAUSE, "dcor_dc"))
effects_score_nothing = verdict(
    "A code made only of effects stays on the floor",
    leak["sign"] != 1,
    f"""With pa, the descendants alone score {with_interval(leak, signed=True)} relative to their
    floor.""",
)
cause_beats_untrained = verdict(
    "The true cause outscores an untrained encoder",
    lead["sign"] == 1,
    f"""With pa they score {known_mean["dcor_pa"][TRUE_CAUSE]:.2f} and
    {known_mean["dcor_pa"][UNTRAINED]:.2f}, a difference of {with_interval(lead, signed=True)}.""",
)
cause_prefers_parents = verdict(
    "The true cause is closer to pa than to dc",
    preference["sign"] == 1,
    f"""It scores {known_mean["dcor_pa"][TRUE_CAUSE]:.2f} with pa and
    {known_mean["dcor_dc"][TRUE_CAUSE]:.2f} with dc, a difference of
    {with_interval(preference, signed=True)}.""",
)

# %% [markdown]
# Three separate things work against the measure.
#
# **Dependence has no direction.** The path $\mathrm{pa} \to Y \to \mathrm{dc}$ is open. So a function of the descendants depends on the parents, and a function of the parents depends on the descendants. Here the descendants are five noisy copies of the label, which the true cause predicts well.
#
# **A minimal cause is meant to forget.** It squeezes five parents into one number, and the tooth sends distant parents to the same value. Distance correlation reaches 1 only for a code that keeps *all* the distances in $\mathrm{pa}$, up to a common factor. It rewards copying, and the bottleneck punishes it.
#
# **Units matter.** Distances are ruled by the columns that vary most, and in this simulator those are the parents. Raw and standardised $X$ hold exactly the same information, so compare their rows. A network with random weights roughly keeps distances, and inherits the score of raw $X$.
#
# The sizes of these effects belong to our simulator, whose weights we had to choose. The authors' may differ. But none of the three can be ruled out without reference codes like these.
#
# ## Scoring trained codes
#
# Now for learned codes. We train {ref}`the four methods <cari-baselines>` in robust mode at the paper's radius, and score the mean of each code, $\mathbb{E}[Z \mid x]$. The epoch is chosen on validation data, and the true factors are used only for scoring.

# %%
if profile != "paper":  # which has already run the whole study
    short = {"max_epochs": 4, "steps_per_epoch": 20} if example == "celeba" else {}
    short |= {"max_epochs": 2} if profile == "quick" else {}
    methods = cari_paper.defaults(example, beta=cari_paper.RADIUS[example], **short)
    scoring = Scoring((Attack(cari_paper.RADIUS[example]),), dependence=True)
    trials = grid(example, methods, seeds or (2 if profile == "quick" else 3), scoring)
    results = to_frame(run_study(trials, **how))
    write_results(results, output)

# %% tags=["hide-input"]
for name, rows in pick(results, mode="robust").groupby("dataset"):
    columns = DEPENDENCE | {"floor for pa": ("iid", "null_dcor_pa"), "AUC": ("iid", "auc")}
    cut_short = "Training was cut short to save time. " * (profile != "paper" and bool(short))
    cari = pick(rows, method="cari", split="iid").groupby("metric")["value"].mean()
    scores = {role: cari[metric] for role, (_, metric) in DEPENDENCE.items()}
    count = rows["seed"].nunique()
    show_summary(
        in_method_order(summarise_panels(rows, columns, ["method"])),
        f"""On {DATASET_NAMES[name]}, CaRI's code is closest to {max(scores, key=scores.get)} and
        furthest from {min(scores, key=scores.get)}. Entries are distance correlations with each
        factor, and the i.i.d. AUC, over {count} seed{"s" * (count > 1)}. {interval_scope(name)}
        {cut_short}The rows are in
        `results.csv`, written by this page:
        `papermill chapters/07_representations.ipynb out.ipynb -p dataset {name}`, at the
        `{profile}` profile.""",
        output / f"example_{name}",
    )

# %% [markdown]
# ## The paper's claims
#
# One radius and a few seeds settle little, so we turn to the full study. The paper's sections 7.6 and 11 say that, over a range of $\beta$, CaRI's code
#
# 1. is closer to the parents than Base's is;
# 2. is closer to the parents than to $\mathrm{nd}$ or $\mathrm{dc}$;
# 3. varies less in its score than Base's does;
# 4. on CelebA, is level with Base's early in training, and ahead after convergence.
#
# The paper writes $\beta$ for the attack's radius and also for the simulator's noise variance. We follow it, and on the simulator set $\sigma^2 = \beta$.
#
# We test these sentences, and make no comparison with values read off the paper's plots. All four methods keep their default settings, with no search, and attacks use the 2-norm.
#
# Each claim becomes a difference, paired by seed, that should be *positive*. For the third we take each run's *scatter*: how far its score with $\mathrm{pa}$ lies from its method's median. That interval is rougher than the others, as the median comes from the same runs. We also set CaRI against r-CVAE, which isolates the negative term.

# %%
CARI, BASE = {"method": "cari"}, {"method": "base"}


def paper_claims(rows: pd.DataFrame) -> dict[str, pd.DataFrame]:
    rows = pick(rows, split="iid")
    pa, cari = pick(rows, metric="dcor_pa"), pick(rows, method="cari")
    runs = pa.groupby(["method", "beta"])["value"]
    scatter = pa.assign(value=(pa["value"] - runs.transform("median")).abs())
    scatter = scatter[runs.transform("count") > 2]  # two runs would scatter alike
    sides = {
        "pa: CaRI − Base": (pa, CARI, BASE),
        "CaRI: pa − nd": (cari, {"metric": "dcor_pa"}, {"metric": "dcor_nd"}),
        "CaRI: pa − dc": (cari, {"metric": "dcor_pa"}, {"metric": "dcor_dc"}),
        "scatter: Base − CaRI": (scatter, BASE, CARI),
        "pa: CaRI − r-CVAE": (pa, CARI, {"method": "r-cvae"}),
    }
    return {name: paired_difference(*side, by=["beta"]) for name, side in sides.items()}


# %% tags=["hide-input"]
CLAIMS = {
    "pa: CaRI − Base": "CaRI's code is closer to pa than Base's",
    "CaRI: pa − nd": "CaRI's code is closer to pa than to nd",
    "CaRI: pa − dc": "CaRI's code is closer to pa than to dc",
    "scatter: Base − CaRI": "CaRI's score varies less between seeds than Base's",
}


def show_experiment(rows: pd.DataFrame, name: str, stem: str, judged: bool = True) -> dict:
    """One of the paper's figures, the table of its claims, and the verdicts."""
    if not is_measured(rows, name):
        return {}
    means = pick(rows, split="iid").groupby(["metric", "method", "beta"])["value"].mean()

    def span(metric: str, method: str) -> str:
        ends = (f"{end:.2f}" for end in means[metric, method].agg(["min", "max"]))
        return " to ".join(dict.fromkeys(ends))

    drawn = DEPENDENCE | {f"floor for {r}": ("iid", f"null_dcor_{r}") for r in DEPENDENCE}
    export_summary(
        in_method_order(summarise_panels(rows, drawn, ["method", "beta"])), output / stem
    )
    show_figure(
        draw_panels(rows, DEPENDENCE, references if name == "synthetic" else None),
        f"""With the parents, CaRI's code scores {span("dcor_pa", "cari")} and Base's
        {span("dcor_pa", "base")}. With the descendants, CaRI's scores {span("dcor_dc", "cari")}.
        Bands are 95% intervals, and the grey area reaches the highest of the methods' floors.
        {provenance(rows)}
        {"The two reference codes are computed on this page." * (name == "synthetic")}""",
        alt="""Three panels of distance correlation against beta, with the parents, the other
        non-descendants and the descendants. Each has a curve for every method, and a grey
        floor.""",
    )
    gaps = paper_claims(rows)
    show_summary(
        join_summaries({test: gaps[test] for test in CLAIMS}),
        """Paired differences from the same records. Positive values favour CaRI, and bold ones have
        a 95% interval that excludes zero.""",
        output / f"{stem}_claims",
    )
    for test, claim in CLAIMS.items() if judged else ():
        judge(claim, gaps[test])
    if judged and (term := gaps["pa: CaRI − r-CVAE"])["low"].notna().any():
        say(
            f"""Against r-CVAE, the negative term moves the score with pa by
            {term["mean"].mean():+.2f} on average. The difference is {tally(term)}."""
        )
    return gaps


simulated, faces = pick(stored, dataset="synthetic"), pick(stored, dataset="celeba")
robust, standard = pick(simulated, mode="robust"), pick(simulated, mode="standard")

# %% [markdown]
# A claim passes only if it holds at every $\beta$, and each verdict says where it does. On the simulator each seed draws fresh training and test rows, so [the intervals cover their sampling too](#benchmarks-coverage), though not our choice of its weights.
#
# (paper-figure-2)=
# (paper-figure-5)=
# ### Robust training: Figures 2 and 5
#
# The paper's Figures 2 and 5 both show robust training on the simulator, so they share one counterpart. Moving right, the data grow noisier *and* the attack grows stronger.

# %% tags=["hide-input"]
robust_gaps = show_experiment(robust, "synthetic", "figures_2_and_5")

# %% [markdown]
# (paper-figure-6)=
# ### Standard training: Figure 6
#
# Without an attack in training, $\beta$ is only the noise variance.

# %% tags=["hide-input"]
standard_gaps = show_experiment(standard, "synthetic", "figure_6")

# %% [markdown]
# ### What earns a high score?
#
# Read those verdicts beside the reference codes. Being closer to $\mathrm{dc}$ than to $\mathrm{pa}$ does not convict a code, if the true cause is too. Nor does a high score with $\mathrm{pa}$ acquit one, if an encoder has it before training starts. So we should ask how long each run trained.

# %% tags=["hide-input"]
if is_measured(robust, "synthetic"):
    runs = pick(simulated, split="iid", metric="dcor_pa")
    brief, long = runs[runs["epoch"] <= 25]["value"], runs[runs["epoch"] > 25]["value"]
    show_figure(
        draw_epochs(runs, pick(known, split="iid", metric="dcor_pa")),
        f"""The {len(brief)} runs whose best epoch came within the first 25 score {brief.mean():.2f}
        with the parents on average, and the other {len(long)} score {long.mean():.2f}. Each point
        is one run, of either mode and any β. {provenance(runs)}""",
        alt="A scatter plot of each run's distance correlation with the parents against its epoch.",
    )
    wins = list(pick(robust_gaps["pa: CaRI − Base"], sign=1)["beta"])
    if wins:
        there = pick(robust, beta=wins, split="iid", metric="auc")
        epochs, auc = (there.groupby("method")[column].mean() for column in ("epoch", "value"))
        say(
            f"""Robust CaRI's code is closer to the parents than Base's at {len(wins)} of the
            {robust["beta"].nunique()} radii. There its chosen epoch averages {epochs["cari"]:.0f}
            against Base's {epochs["base"]:.0f}, and its i.i.d. AUC is
            {auc["cari"]:.2f} against {auc["base"]:.2f}."""
        )

# %% [markdown]
# An early epoch wins when later ones do no better on validation data. A robust run is judged there by the mean of its clean and attacked AUC, so one that never learns to withstand its attack may be kept close to its random weights. Another rule for choosing the epoch would give other curves. {ref}`ex-representations-training` follows two runs from start to finish.
#
# ## Faces
#
# CelebA {cite:p}`liu2015celeba` is a collection of photographs, each marked with 40 attributes. The paper uses no images. It predicts *Smiling* from seven other attributes, and gives them roles:
#
# | Role | Attributes |
# |---|---|
# | pa | Young, Male |
# | nd | Eyeglasses, Bald, Mustache, Wearing Lipstick |
# | dc | Mouth Slightly Open |
#
# **These roles are the paper's assumption, not known truth.** Nobody intervened to find them. The groups also overlap: lipstick and a moustache say much about *Male*. A score "with the parents" here is a score with two chosen columns.
#
# CelebA's terms do not allow redistribution, so this book shows and ships none of its rows, only aggregate scores. [The manual](../docs/data.md) says how to get your own copy. In this section $\beta$ is only the radius of robust training. All seeds share the same 1,000 test rows, so the intervals cover the randomness of training and not that of the test sample. The verdicts on faces are about those rows.
#
# (paper-figure-7)=
# ### Early in training: Figure 7
#
# The paper does not say how early. We stop after ten steps.

# %% tags=["hide-input"]
early_gaps = show_experiment(pick(faces, variant="early"), "celeba", "figure_7", judged=False)
if early_gaps:
    say(
        f"""The paper finds the two methods similar at this stage. In our runs CaRI's score with pa,
        minus Base's, is {tally(early_gaps["pa: CaRI − Base"])}."""
    )

# %% [markdown]
# (paper-figure-8)=
# ### After convergence: Figure 8
#
# Now each run goes on until its validation score stops improving, for at most 20 epochs.

# %% tags=["hide-input"]
converged_gaps = show_experiment(pick(faces, variant=""), "celeba", "figure_8")
if early_gaps and converged_gaps:
    stages = pick(faces, method="cari", split="iid").groupby(["metric", "variant"])["value"].mean()
    say(
        f"""Between the tenth step and convergence, CaRI's mean score with the assumed parents goes
        from {stages["dcor_pa", "early"]:.2f} to {stages["dcor_pa", ""]:.2f}. With the open mouth,
        the assumed effect of a smile, it goes from {stages["dcor_dc", "early"]:.2f} to
        {stages["dcor_dc", ""]:.2f}."""
    )
if converged_gaps:
    final = pick(faces, variant="", split="iid").pivot_table("value", "beta", ["method", "metric"])
    peak = final["cari", "dcor_pa"].idxmax()
    say(
        f"""Read these scores beside the predictions. CaRI's code is closest to the assumed parents
        at β = {peak:g}, and there its AUC is {final["cari", "auc"][peak]:.2f}, against Base's
        {final["base", "auc"][peak]:.2f}."""
    )

# %% [markdown]
# (representations-intervention)=
# ## The decisive test
#
# Every score so far came from the training distribution, where parents, label and descendants all move together. To learn which of them a code *relies* on, we must make one move without the others.
#
# The simulator's {ref}`OOD split <causal-synthetic>` does that. It cuts the descendants loose: they look as before, but are made from another draw of the label. The parents and the label's mechanism are untouched. A code that is a function of the parents must then
#
# - keep its AUC, since its joint distribution with the label has not changed;
# - be independent of $\mathrm{dc}$, since the path through $Y$ is gone.
#
# The first tests the code together with its head. The second tests the code alone, and asks of distance correlation only what {prf:ref}`thm-dcor-independence` promises. A constant would pass both, so we also compare the AUC with the true cause's, which is the best possible on this split. That is a ceiling and not a fair target: {ref}`ex-representations-hide` shows what a network can learn from so few rows without the descendants.

# %% tags=["hide-input"]
cause = pick(references, method=TRUE_CAUSE)
if is_measured(robust, "synthetic"):
    cut = pick(robust, split="ood", metric="auc").groupby(["method", "beta"])["value"].mean()
    ceiling = pick(cause, split="ood", metric="auc").groupby("beta")["value"].mean()
    show_figure(
        draw_panels(robust, INTERVENTION, cause),
        f"""With the descendants cut loose, the four robust methods have AUCs from {cut.min():.2f}
        to {cut.max():.2f}, and the true cause from {ceiling.min():.2f} to {ceiling.max():.2f}.
        Bands are 95% intervals, and the dotted line is chance. {provenance(robust)} The true cause
        is computed on this page.""",
        alt="""Three panels against beta: AUC before and after the descendants are cut loose, and
        the codes' distance correlation with the loose descendants, for four methods and the true
        cause.""",
    )
    both = pd.concat([pick(simulated, beta=BETA), pick(cause, beta=BETA).assign(mode="oracle")])
    kept = pick(simulated, beta=BETA, metric="auc").groupby(["split", "method", "mode"])["value"]
    falls = kept.mean()["iid"] - kept.mean()["ood"]
    show_summary(
        in_method_order(summarise_panels(both, INTERVENTION, ["method", "mode"])),
        f"""At β = {BETA}, the methods lose {falls.min():.2f} to {falls.max():.2f} of AUC when the
        descendants are cut loose. Means with 95% intervals, from the same sources.""",
        output / "intervention",
    )

# %% [markdown]
# Again we pair by seed, over every $\beta$ and both modes.

# %% tags=["hide-input"]
survives = None
if is_measured(robust, "synthetic"):
    cells, auc = ["mode", "beta"], pick(simulated, metric="auc")
    loss = paired_difference(pick(auc, **CARI), {"split": "iid"}, {"split": "ood"}, cells)
    gain = paired_difference(pick(auc, split="ood"), CARI, BASE, cells)
    loose = pick(simulated, split="ood", **CARI)
    held = paired_difference(loose, {"metric": "dcor_dc"}, {"metric": "null_dcor_dc"}, cells)
    tests = {
        "CaRI's loss of AUC": loss,
        "CaRI's dcor with dc − floor": held,
        "AUC: CaRI − Base": gain,
    }
    show_summary(
        join_summaries(tests),
        """After the descendants are cut loose. A causal code has zeros in the first two columns of
        differences. Bold: the 95% interval excludes zero. From the same stored records.""",
        output / "intervention_claims",
    )
    if loss["low"].isna().all():
        say("One seed gives no interval, so these records support no verdict.")
    else:
        survives = verdict(
            "CaRI's code is a function of the causes",
            not (loss["sign"] == 1).any() and not (held["sign"] == 1).any(),
            f"""Its AUC clearly falls in {(loss["sign"] == 1).sum()} of the {len(loss)} settings,
            and the loss runs from {loss["mean"].min():.2f} to {loss["mean"].max():.2f}. Its code
            clearly depends on the loose descendants in {(held["sign"] == 1).sum()}.""",
        )
        verdict(
            "CaRI withstands the intervention better than Base",
            (gain["sign"] == 1).all(),
            f"""The difference in AUC is, in robust mode, {tally(pick(gain, mode="robust"))}. In
            standard mode it is {tally(pick(gain, mode="standard"))}.""",
        )

# %% [markdown]
# Theory gave us reason to expect trouble. Each of these objectives rewards a code for predicting the label on the training distribution, and there the effects are the easier thing to read. The learner is not told the roles, and by {prf:ref}`thm-no-free-causes` one distribution does not in general reveal them.
#
# This is one simulator, with our own weights and 375 training rows, and it does not show that CaRI's codes are poor on other data. It does show what evidence a claim of causality needs. CelebA cannot supply it, since we have no intervention on it. [The scorecard](14_scorecard.ipynb) sets these findings beside the paper's other claims.
#
# CaRI tried to find the causes by compressing the input. [CSG](08_csg.ipynb) takes the other road, and models how the input was made.
#
# ## Key ideas
#
# - Distance correlation compares centred distances. For distributions it is zero exactly under independence, in any dimensions.
# - On a sample it has a floor, which falls with the rows and rises with the dimension. Shuffle to find it.
# - It has no direction, depends on units, and rewards copying. A high score with the parents is neither necessary nor sufficient for a causal code.
# - Try a measure on codes whose contents you know: the right answer, a wrong one, and an untrained network.
# - To learn what a code relies on, intervene.
#
# ## Exercises
#
# :::{exercise} The floor, exactly
# :label: ex-representations-floor
#
# **Derive.** Shuffle the rows of $V$ uniformly at random. Show that the mean of $\langle A, B \rangle$ is $\bar a \bar b / (m - 1)$, and deduce {eq}`representations-floor-formula`. Check it by listing every shuffle of five rows.
# :::

# %% [markdown] tags=["solution"]
# :::{solution-start} ex-representations-floor
# :class: dropdown
# :::
#
# Since $a_{ii} = 0$, we have $A_{ii} = \bar a - 2 \bar a_i$, so the diagonal of $A$ sums to $-m \bar a$. All its entries sum to zero, so the others sum to $m \bar a$. The same holds for $B$.
#
# A shuffle keeps diagonal entries on the diagonal. Each diagonal entry of $A$ meets a random one of $B$, whose mean is $-\bar b$. Each other entry meets one whose mean is $m \bar b / (m (m - 1))$. The products therefore sum on average to
#
# $$
# m \bar a \bar b + \frac{m \bar a \bar b}{m - 1} = \frac{m^2 \bar a \bar b}{m - 1}.
# $$
#
# Divide by $m^2$. A shuffle changes neither $\langle A, A \rangle$ nor $\langle B, B \rangle$, and the formula follows. Nearly all of it came from the diagonal.

# %% tags=["solution"]
u, v = generator.normal(size=(5, 3)), generator.normal(size=(5, 2))
squares = [plain_dcor(u, v[list(order)]) ** 2 for order in permutations(range(5))]
np.testing.assert_allclose(np.mean(squares), expected_floor(u, v) ** 2)

# %% [markdown] tags=["solution"]
# :::{solution-end}
# :::

# %% [markdown]
# :::{exercise} An effect that passes for a cause
# :label: ex-representations-impostor
#
# **Code.** Let $\mathrm{pa}$ be standard normal, $Y = \mathbb{1}[\mathrm{pa} > c]$ and $\mathrm{dc} = Y + \sigma \varepsilon$, with standard normal $\varepsilon$. What is the minimal sufficient cause?
#
# Score both that cause and $\mathrm{dc}$ by their distance correlation with $\mathrm{pa}$. Have `passing_noise` return the $\sigma$ at which the effect earns a given share of the cause's score, to three decimal places. What happens as $\sigma$ shrinks, and which test would still tell the two codes apart?
# :::

# %% tags=["given"]
from scipy.optimize import brentq

from cari_lib.book import Check, exercise_rng, say
from cari_lib.studies import distance_correlation

draw = exercise_rng(exercise_seed, "ex-representations-impostor")
threshold, wanted_share = draw.uniform([-0.8, 0.6], [0.8, 0.9]).round(2).tolist()
parent, effect_noise = draw.normal(size=(2, 400))
say(
    f"""`parent` and `effect_noise` hold {len(parent)} draws of pa and of $\\varepsilon$. Take
    $c = {threshold}$ (`threshold`), and the share {wanted_share} (`wanted_share`)."""
)

# %% [markdown] tags=["solution"]
# :::{solution-start} ex-representations-impostor
# :class: dropdown
# :::
#
# The minimal sufficient cause is $\mathbb{1}[\mathrm{pa} > c]$. As the noise vanishes, $\mathrm{dc}$ comes to equal it on every row, and then *no* score computed on these rows can separate the two. Cut $\mathrm{dc}$ loose, and one code still predicts perfectly while the other guesses.


# %% tags=["solution", "answer"]
def passing_noise(share: float) -> float:
    """The sigma at which dc's score with pa is `share` times the minimal sufficient cause's."""
    label = (parent > threshold).astype(float)
    goal = share * distance_correlation(label, parent)

    def surplus(sigma: float) -> float:
        return distance_correlation(label + sigma * effect_noise, parent) - goal

    return brentq(surplus, 0, 20, xtol=1e-5)


# %% tags=["solution"]
say(
    f"""The effect earns {wanted_share:.0%} of the cause's score at
    $\\sigma = {passing_noise(wanted_share):.3f}$, and 99% at {passing_noise(0.99):.3f}."""
)

# %% [markdown] tags=["solution"]
# :::{solution-end}
# :::

# %% tags=["check", "hide-input"]
with Check("ex-representations-impostor") as check:
    for share in (wanted_share, 0.95):
        sigma = passing_noise(share)
        check.that(sigma is not None and sigma > 0, "Return a positive standard deviation.")
        noisy, exact = (
            distance_correlation(parent, s * effect_noise + (parent > threshold))
            for s in (sigma, 0)
        )
        check.that(
            abs(noisy / exact - share) < 0.002,
            f"At your sigma of {sigma:.3f} the effect earns the share {noisy / exact:.3f}, not "
            f"{share}. Sigma is not a variance, and the minimal cause keeps less than pa does.",
        )
        check.for_key(f"sigma for the share {share}", sigma)

# %% [markdown]
# :::{exercise} Hiding the effects
# :label: ex-representations-hide
#
# **Code.** A fair test must be one that a trained network can pass. Write `decisive_test`, which returns the AUC that a model loses when the descendants are cut loose, and its code's distance correlation with the loose descendants. Write `hide_effects`, which sets the descendants' columns to zero in every split.
#
# Train Base on the result, and test both it and `sighted`. Which passes, and what did you have to know?
# :::

# %% tags=["given"]
from dataclasses import replace

import numpy as np

from cari_lib import Base, Run, encode, evaluate, load_dataset, train
from cari_lib.book import Check, exercise_rng, say
from cari_lib.datasets import Dataset
from cari_lib.studies import distance_correlations
from cari_lib.training import Fit

draw = exercise_rng(exercise_seed, "ex-representations-hide")
variance = round(draw.uniform(0.2, 0.6), 2)
sample = load_dataset("synthetic", int(draw.integers(10**6)), noise=variance)
brief_run = Run(Base(batch_size=64, max_epochs=10, patience=10), sample)
(sighted,) = train([brief_run], device="cpu", progress=False)
say(
    f"""`sample` is the simulator at $\\sigma^2 = {variance}$, and `sighted` is Base after ten
    epochs on it. The descendants are the last five columns of each split's `features`, and are
    also kept in its `factors["dc"]`. A data set's splits are its fields `train` and `validation`,
    and the dictionary `tests`, with the keys `"iid"` and `"ood"`. `replace` copies a data set or a
    split with some fields changed."""
)

# %% [markdown] tags=["solution"]
# :::{solution-start} ex-representations-hide
# :class: dropdown
# :::


# %% tags=["solution", "answer"]
def decisive_test(fit: Fit, data: Dataset) -> tuple[float, float]:
    """The AUC lost between the two test splits, and the code's dcor with the loose dc."""
    usual, loose = data.tests["iid"], data.tests["ood"]
    lost = evaluate(fit, usual)["auc"] - evaluate(fit, loose)["auc"]
    return lost, distance_correlations(encode(fit, loose), {"dc": loose.factors["dc"]})["dc"]


def hide_effects(data: Dataset) -> Dataset:
    """A copy whose features have zeros for the descendants. Its `factors` stay as they are."""
    kept = np.arange(data.schema.features) < data.schema.features - 5
    parts = {
        name: replace(rows, features=rows.features * kept) for name, rows in data.splits.items()
    }
    training, validation = parts.pop("train"), parts.pop("validation")
    return replace(data, train=training, validation=validation, tests=parts)


# %% tags=["solution"]
sizes = cari_paper.SIZES["synthetic"] | ({"max_epochs": 3} if profile == "quick" else {})
(blind,) = train([Run(Base(**sizes), hide_effects(sample))], device=here, progress=False)
for name, fit in {"Seeing the descendants": sighted, "Without them": blind}.items():
    lost, dependence = decisive_test(fit, fit.run.data)
    rows = fit.run.data.tests["ood"]
    floor = permutation_null(encode(fit, rows), {"dc": rows.factors["dc"]}, permutations=3)["dc"]
    say(
        f"""{name}, Base's AUC changes by ${-lost:+z.2f}$, to {evaluate(fit, rows)["auc"]:.2f}.
        Its code scores {dependence:.2f} with the loose descendants, on a floor of
        {floor.mean():.2f}."""
    )

# %% [markdown] tags=["solution"]
# The second network never saw a descendant. Its two AUCs can differ only by sampling error, and its score with the loose descendants must be near the floor. The price was knowing which columns to hide. It may still use $\mathrm{nd}$: our intervention tests reliance on the descendants, and a test for $\mathrm{nd}$ would have to cut that loose as well.
#
# :::{solution-end}
# :::

# %% tags=["check", "hide-input"]
with Check("ex-representations-hide") as check:
    outcome, hidden = decisive_test(sighted, sample), hide_effects(sample)
    check.that(
        all(part.features[:, -1].any() for part in sample.splits.values()),
        "You changed `sample` itself. Make a copy, and run the cell that draws `sample` again.",
    )
    measured = {
        split: evaluate(sighted, part) | distance_correlations(encode(sighted, part), part.factors)
        for split, part in sample.tests.items()
    }
    fall = measured["iid"]["auc"] - measured["ood"]["auc"]
    check.close(
        "the loss of AUC and the distance correlation",
        outcome,
        (fall, measured["ood"]["dc"]),
        tolerance=1e-3,
        hint="Use `evaluate` for the AUC, and `encode` for the code.",
        mistakes={
            "A loss is the AUC before, less the AUC after.": (-fall, measured["ood"]["dc"]),
            "The descendants are loose only in the OOD split.": (fall, measured["iid"]["dc"]),
        },
    )
    swapped = replace(sample, tests={"iid": sample.tests["ood"], "ood": sample.tests["iid"]})
    check.close(
        "a data set whose test splits are swapped",
        decisive_test(sighted, swapped),
        (-fall, measured["iid"]["dc"]),
        tolerance=1e-3,
        hint="Use the function's own arguments, and keep the sign of the loss.",
    )
    check.that(isinstance(hidden, Dataset), "`hide_effects` should return a `Dataset`.")
    check.that(hidden.splits.keys() == sample.splits.keys(), "Keep every split.")
    for split, part in sample.splits.items():
        copy = hidden.splits[split]
        check.that(
            not copy.features[:, 10:].any(), f"The split `{split}` still shows a descendant."
        )
        check.that(
            np.array_equal(copy.features[:, :10], part.features[:, :10])
            and np.array_equal(copy.labels, part.labels)
            and np.array_equal(copy.factors.get("dc"), part.factors["dc"]),
            f"In the split `{split}`, keep the other columns, the labels and the factors.",
        )
    check.for_key("AUC lost and dcor of `sighted`", outcome)

# %% [markdown]
# :::{exercise} Watching a code form
# :label: ex-representations-training
#
# **Explore.** Train robust CaRI at $\sigma^2 = 0.7$ with radii $0.3$ and $0.7$, without stopping early. Plot the code's scores with $\mathrm{pa}$ and $\mathrm{dc}$ against the epoch. When is the score with $\mathrm{pa}$ highest? Which epoch would validation choose?
#
# `train_stack(runs, resolve_device("cpu"), watch)` yields the finished fits, and calls `watch(fit, networks)` after each epoch. There `fit.epochs` is the epoch, and `replace(fit, networks=networks())` is the model at that moment.
# :::

# %% [markdown] tags=["solution"]
# :::{solution-start} ex-representations-training
# :class: dropdown
# :::

# %% tags=["solution"]
world = load_dataset("synthetic", noise=0.7)
rows, path = world.tests["iid"], []


def watch(fit: Fit, networks: Callable) -> None:
    if fit.epochs in (1, 2, 3, 5, 10, 20, 30, 50, 75, 100, 150):
        code = encode(replace(fit, networks=networks()), rows)
        point = {"beta": fit.run.method.beta, "epoch": fit.epochs}
        path.append(point | distance_correlations(code, rows.factors))


epochs = 5 if profile == "quick" else 150
patient = {"batch_size": 64, "max_epochs": epochs, "patience": epochs}
runs = [Run(CaRI(beta=beta, **patient), world) for beta in (0.3, 0.7)]
fits = list(train_stack(runs, resolve_device(here), watch))

# %% tags=["solution", "hide-input"]
figure, axes = plt.subplots(1, 2, figsize=(6.4, 2.8), sharey=True)
findings = []
for ax, fit in zip(axes, fits, strict=True):
    beta = fit.run.method.beta
    curve = pick(pd.DataFrame(path), beta=beta).set_index("epoch")
    for role, marker in (("pa", "o-"), ("dc", "s-")):
        ax.semilogx(curve[role], marker, color=ROLE_COLOURS[role], label=role, markersize=4)
    ax.axvline(fit.best_epoch, color=GREY, linestyle=":")
    ax.set(title=f"radius {beta}", xlabel="epoch", ylim=(0, 1))
    ax.minorticks_off()
    findings.append(
        f"""At radius {beta} the score with pa is highest after epoch {curve["pa"].idxmax()}, and
        validation chooses epoch {fit.best_epoch}."""
    )
axes[0].set_ylabel("dcor")
axes[0].legend(loc="lower center", ncols=2)
show_figure(
    figure,
    f"{' '.join(findings)} The dotted lines mark these choices. One seed. Computed on this page.",
    alt="Two panels of distance correlation with the parents and the descendants during training.",
)

# %% [markdown] tags=["solution"]
# An encoder starts as a rough copy of $X$, whose distances are mostly those of the parents. Training then reshapes it around whatever predicts the label. So the score that a method is given depends on where along this path it was stopped. Compare the distance travelled with the gaps between methods in {ref}`the robust experiment <paper-figure-2>`.
#
# :::{solution-end}
# :::

# %% tags=["remove-cell"]
np.testing.assert_allclose(by_hand, 10**-0.25)
np.testing.assert_allclose(blocked, plain, rtol=1e-9)
np.testing.assert_allclose(floors["score"], floors["formula"], atol=0.12)
predicted = floors.pivot(index="m", columns="width", values="formula").to_numpy()
assert (np.diff(predicted, axis=0) < 0).all() and (np.diff(predicted, axis=1) > 0).all()

# The measure's three weaknesses, and the true cause's passing of the test that we call decisive.
assert not effects_score_nothing and not cause_beats_untrained and not cause_prefers_parents
assert known_mean["dcor_pa"][TRUE_CAUSE] < 0.4 and known_mean["dcor_pa"][UNTRAINED] > 0.9
assert known_mean["dcor_pa"]["raw X"] > known_mean["dcor_pa"]["X, standardised"] + 0.2
ideal = cause.pivot_table("value", ["metric", "beta"], "split")
assert (ideal["iid"] - ideal["ood"])["auc"].abs().max() < 0.04
assert ideal["ood"]["dcor_dc"].max() < 0.12 < ideal["iid"]["dcor_dc"].min()

# The example trained every method, and its codes depend on the input.
trained = pick(results, split="iid", metric="dcor_dc")
assert set(trained["method"]) == {"base", "ib", "r-cvae", "cari"} and trained["value"].min() > 0.1

# Stored runs on the simulator: the noise is the radius, and CaRI leans on the effects.
if robust_gaps:
    assert (simulated["noise"] == simulated["beta"]).all()
    assert not survives and pick(loss, beta=BETA)["mean"].min() > 0.3
