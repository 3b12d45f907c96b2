# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Shifted MNIST
#
# Telling a handwritten zero from a one is about the easiest task in machine learning. Now put every zero of the training set on the left, and every one on the right. What will the network say to a digit in the middle?
#
# That is the first experiment of {cite:t}`liu2021csg`, and this chapter measures their table afresh. By the end you will be able to
#
# - find out what a classifier relies on, by intervening on its input;
# - write down six standard baselines, and say what each one needs;
# - read results that swing from seed to seed and from epoch to epoch;
# - test whether a latent factor holds what its name says.
#
# Read [CSG](08_csg.ipynb) first. [The benchmarks](#benchmarks-intervals) explain our intervals. The page trains two small networks, in under a minute. The full-size results come from stored records.

# %% tags=["parameters"]
dataset = None  # shifted_mnist, or shifted_digits, which needs no files
profile = None  # quick or book; paper also remakes the stored records
seeds = None  # how many; None takes the profile's number
adapt = False  # also train CSG-DA on the page, which doubles the time
device = "auto"
output_dir = "outputs/10_shifted_mnist"
workers = 0  # at the paper profile, local processes to train on
scheduler = None  # or the address of a Dask scheduler
fresh = False  # at the paper profile, retrain the runs that are stored too
records_dir = None  # None takes the book's own records
exercise_seed = 0  # draws the numbers in the exercises

# %% tags=["hide-input"]
import numpy as np
import pandas as pd
import torch
from scipy.spatial.distance import jensenshannon
from sklearn.metrics import pairwise_distances_argmin

from cari_book.shifted_mnist import digits as lab
from cari_book.shifted_mnist import figures as draw
from cari_book.shifted_mnist.tables import (
    SPLIT_TITLES,
    beside_poster,
    best_epochs,
    change_table,
    changes,
    leads,
    poster_rows,
    poster_table,
    seed_counts,
)
from cari_lib import CE, CSG, CSGDA, DANN, CSGInd, Run, train
from cari_lib.book import (
    begin_chapter,
    check_choice,
    check_count,
    count_signs,
    device_here,
    difference_text,
    in_words,
    interval_scope,
    lay_out,
    listed,
    method_name,
    pick,
    prepare_output,
    remake_studies,
    say,
    show_and_export,
    show_figure,
    show_source,
    show_table,
    with_interval,
    write_results,
)
from cari_lib.book.style import in_order
from cari_lib.datasets import is_at_hand, load_shifted_digits, load_shifted_mnist, shift_images
from cari_lib.methods import Batch
from cari_lib.studies import (
    csg_paper,
    describe_failures,
    headline_rows,
    load_records,
    summarise,
    to_frame,
)
from cari_lib.training import Fit

profile = begin_chapter(profile)
loaders = {"shifted_mnist": load_shifted_mnist, "shifted_digits": load_shifted_digits}
default = "shifted_mnist" if is_at_hand("shifted_mnist") else "shifted_digits"
example = default if dataset is None else dataset
check_choice("data set", example, loaders)
example_seeds = check_count("seeds", 1 if seeds is None else seeds)
check_choice("value of adapt", adapt, (False, True))
check_choice("value of fresh", fresh, (False, True))
check_count("workers", workers, low=0)
here = device_here(device, scheduler)
output = prepare_output(output_dir, "poster_*", "differences", *csg_paper.STUDIES)

if profile == "paper":
    how = {"device": device, "workers": workers, "scheduler": scheduler, "fresh": fresh}
    remade = remake_studies(list(csg_paper.STUDIES), dataset, seeds, records_dir, **how)
    write_results(headline_rows(remade), output)

stored = {study: load_records(study, records_dir) for study in csg_paper.STUDIES}
load = loaders[example]
data = load(0)
centred = data.tests["unshifted"]

COMMAND = "`make reproduce CHAPTER=10_shifted_mnist`"
REMAKE = f"From stored records, which {COMMAND} remakes."
LIVE = "Computed on this page."
SCOPE = interval_scope("shifted_mnist")
RERUN = f"""Computed on this page, by `papermill chapters/10_shifted_mnist.ipynb out.ipynb
    -p dataset {example}{" -p adapt True" * adapt}{f" -p seeds {seeds}" * (seeds is not None)}`."""


def export(name: str, table: pd.DataFrame, caption: str) -> None:
    show_and_export(table, caption, output / name)


def stored_curves(study: str) -> pd.DataFrame:
    return pick(to_frame(stored[study], every_epoch=True), metric="accuracy")


def compared(differences: pd.DataFrame) -> str:
    number = f"{len(differences)} comparison{'s' * (len(differences) > 1)}"
    return f"Of {number}, accuracy is {count_signs(differences)}." if len(differences) else ""


def say_what_is_missing(study: str) -> None:
    planned = csg_paper.STUDIES[study].trials(
        "shifted_mnist", csg_paper.STUDIES[study].seeds["shifted_mnist"]
    )
    if len(stored[study]) < len(planned):
        say(f"""**Missing runs:** {len(planned) - len(stored[study])} of this study's {len(planned)}
            have no record. {COMMAND} makes them.""")
    if failures := describe_failures(stored[study]):
        say(f"**Failed runs, left out:** {len(failures)}. The first: {failures[0]}.")


# %% [markdown]
# (mnist-trap)=
# ## The trap
#
# Keep the zeros and ones of MNIST {cite:p}`lecun1998mnist`, and move each image sideways by $\tau$ pixels, rounded to a whole number. The shape is the semantic factor $s$, and the shift is part of the variation $v$. The digits stay as they are, and only the rule that draws their shifts changes between training and testing.
#
# | Images | A zero's $\tau$ | A one's $\tau$ |
# |:--|:--|:--|
# | Training and validation | $\mathcal{N}(-5, 1)$ | $\mathcal{N}(5, 1)$ |
# | Test, **centred** | 0 | 0 |
# | Test, **moved at random** | $\mathcal{N}(0, 2^2)$ | $\mathcal{N}(0, 2^2)$ |

# %% tags=["hide-input"]
for warning in data.warnings:
    say(f"**Warning.** {warning}")
if example == "shifted_digits":
    reason = "MNIST's files were not at hand when this page was run, so its" * (dataset is None)
    say(f"""**{reason or "This page's"} live examples use scikit-learn's small digits**, enlarged
        and shifted in the same way. Each training image comes many times, with a new shift each
        time, so the validation rows share images with the training rows. The stored results are all
        from MNIST.""")
splits = {"Training": data.train} | {SPLIT_TITLES[name]: rows for name, rows in data.tests.items()}
show_figure(
    draw.draw_images({name: lab.donors(rows, 5)[0] for name, rows in splits.items()}),
    f"""In the {len(data.train):,} training images, position gives the label away. In the
    {len(centred):,} of each test set it says nothing. {RERUN}""",
    alt="Three lines of zeros and ones: pushed left and right, centred, and moved at random.",
)

# %% [markdown]
# Position is a *spurious* feature: it predicts the label in training, and does not cause it. A rule that looks only at position is as good as perfect in training, and little better than a coin once the digits move at random. Is a coin the worst that can happen? We try the rule of position beside another simple one: answer with the class whose mean training image is nearest.


# %%
features, labels = data.train.features, data.train.labels
mean_images = np.stack([features[labels == digit].mean(axis=0) for digit in (0, 1)])
rules = {
    "Position alone": lambda x: lab.centre_of_ink(x) > 14,
    "Nearest mean image": lambda x: pairwise_distances_argmin(x, mean_images),
}

# %% tags=["hide-input"]
scored = {"Validation": data.validation} | {SPLIT_TITLES[n]: rows for n, rows in data.tests.items()}
simple = pd.DataFrame(
    {
        split: {name: np.mean(rule(rows.features) == rows.labels) for name, rule in rules.items()}
        for split, rows in scored.items()
    }
)
show_table(
    simple.rename_axis("Rule"),
    f"Both rules are accurate on the validation rows, which says nothing of the test sets. {LIVE}",
)
on_centred = simple.loc["Nearest mean image", "Centred"]
show_figure(
    draw.draw_ink(data.train, centred),
    f"""Where the ink lies. The nearest mean image gets {on_centred:.0%} of the centred digits
    right, which is {"worse" if on_centred < 0.5 else "no worse"} than a coin. {LIVE}""",
    alt="""Ink against column. Training zeros make two humps on the left and ones a peak on the
    right. The centred ones' peak falls on the right hump of the training zeros.""",
)

# %% [markdown]
# The strokes of a zero stand about five pixels from its middle, and five pixels is also the shift. So a centred one lies where the training zeros had their right stroke, and the right stroke of a centred zero lies where the ones were. To a model that matches ink pixel by pixel, a centred digit tends to resemble the *other* class.
#
# The validation rows cannot warn us, because they are shifted like the training rows. That rules out choosing a setting or an epoch by validation, and it shapes the whole protocol below.
#
# ### Watch a network fall in
#
# We train the plain classifier, [CE](#csg-world-experiment), and CSG in the [mean form](#csg-forms). To be quick, both are much narrower than the authors' networks, and take a fifth of the epochs at three times the learning rate.

# %%
small = {"hidden_size": 128, "middle_size": 64, "code_size": 16, "max_epochs": 20}
if profile == "quick":
    small |= {"max_epochs": 1, "steps_per_epoch": 30}

ce = CE(**small, learning_rate=3e-3)
csg = CSG(**small, learning_rate=3e-3, variation_size=32)
runs = []
for seed in range(example_seeds):
    drawn = load(seed) if seed else data
    runs += [Run(ce, drawn, seed), Run(csg, drawn, seed)]
    if adapt:
        adapting = CSGDA(**small, learning_rate=9e-4, variation_size=32)
        runs.append(Run(adapting, load(seed, target="unshifted"), seed))

fits = train(runs, device=here, progress=False)
live = lab.score_rows(fits)

# %% tags=["hide-input"]
if profile != "paper":
    write_results(live, output)
cells = summarise(pick(live, metric="accuracy"), ["method", "split"]).iloc[::-1]
cells = cells.sort_values("method", kind="stable")
cells = cells.assign(Method=cells["method"].map(method_name), on=cells["split"].map(SPLIT_TITLES))
majority = np.mean(centred.labels == np.bincount(data.train.labels).argmax())
lowest = min(fit.history["validation_score"][-1] for fit in fits)
show_table(
    lay_out(cells, list(map(with_interval, cells.to_dict("records"))), ["Method"], "on"),
    f"""Test accuracy, from {seed_counts(live)}. Always giving the commoner label scores
    {majority:.3f}. The lowest validation AUC of these networks is {lowest:.4f}. {RERUN}""",
)

# %% [markdown]
# So small a trial cannot rank the methods. But we own the data's mechanism, so we can ask each network what it relies on. We take the centred test digits and set the shift ourselves, which is the intervention $\mathrm{do}(\tau)$. A network that reads shape would give two flat lines, at 0 and at 1.

# %%
sample = centred[: 100 if profile == "quick" else 600]
answers = pd.concat(lab.answers_by_shift(fit, sample, range(-7, 8)) for fit in fits)

# %% tags=["hide-input"]
called_one = answers.groupby(["method", "digit", "shift"])["value"].mean()
show_figure(
    draw.draw_answers(answers),
    " ".join(
        f"""{method_name(m)} calls {called_one[m, 0, 5]:.0%} of the zeros a one when they stand at
        $\\tau = 5$, and {1 - called_one[m, 1, -5]:.0%} of the ones a zero at $\\tau = -5$."""
        for m in in_order(answers["method"])
    )
    + f" Each line is one run. The bands are where each class stood in training. {LIVE}",
    alt="For each network, the share of zeros and of ones that it calls a one, against the shift.",
)

# %% [markdown]
# The centred test set samples this picture at a single point, $\tau = 0$, far from all training data. Nothing in the loss holds the lines still there. We should expect the test accuracy to depend on small things.
#
# (mnist-baselines)=
# ## The six baselines
#
# Every method has an encoder $z = \phi(x)$ of three sigmoid layers, and a linear head $g(y \mid z)$. In this section $z$ is the code that the head reads, which CSG calls $s$. A batch has $n$ labelled rows, and $\ell_i = -\ln g(y_i \mid z_i)$ is the cross-entropy of one.
#
# ### With the training images alone
#
# **CE** minimises $L_{\mathrm{CE}} = \frac1n \sum_i \ell_i$.
#
# **CNBB** {cite:p}`he2019nico` is a convolutional network with batch balancing, of which we keep the balancing. It borrows from observational studies, which reweight patients until the treated resemble the untreated. Each unit $j$ of the code takes its turn as the treatment, and counts as on if $z_j > \frac12$. Give the rows weights $u_i \ge 0$ that sum to 1. Let $m_j^{\mathrm{on}}$ and $m_j^{\mathrm{off}}$ be the weighted means of the *other* units in the two groups. In each batch, the weights take a few steps down
#
# $$
# \sum_j \big\Vert m_j^{\mathrm{on}} - m_j^{\mathrm{off}} \big\Vert^2 + \alpha \Vert u \Vert^2 .
# $$
#
# The network then takes a step down $\sum_i u_i \ell_i - \eta \sum_{ij} (z_{ij} - \frac12)^2$, whose last term pushes each unit to be fully on or off. Both $\alpha$ and $\eta$ are fixed weights. Reweighting can favour the rows in which shape and position disagree, but only if there are some ({ref}`ex-mnist-overlap`).
#
# ### With unlabelled test images
#
# The other four *adapt*. Each batch also has $n$ images from the test domain, without labels, whose codes are $\tilde z_i$. The encoder minimises
#
# $$
# L_{\mathrm{CE}} + \omega\, D(z, \tilde z),
# $$ (eq-mnist-adaptation)
#
# where $D$ measures how far the two sets of codes lie apart, and $\omega$ is the **adaptation weight**. The hope is that a head which works on one set will then work on the other.
#
# **DAN**, the deep adaptation network {cite:p}`long2015dan`, takes the squared maximum mean discrepancy, with a kernel $\kappa$. For independent draws $z, z'$ and $\tilde z, \tilde z'$,
#
# $$
# \begin{aligned}
# D = \mathbb{E}[\, &\kappa(z, z') + \kappa(\tilde z, \tilde z') \\
# &- \kappa(z, \tilde z') - \kappa(z', \tilde z) \,].
# \end{aligned}
# $$
#
# With Gaussian kernels it is zero only if the two distributions are equal. DAN estimates it from disjoint sets of four rows, in linear time, and adds it up over the last three layers.
#
# **DANN**, the domain-adversarial neural network {cite:p}`ganin2016dann`, trains an adversary $a(z)$, the probability that a code came from the training domain. The better the adversary can do, the larger is
#
# $$
# D = \max_a\; \mathbb{E} \ln a(z) + \mathbb{E} \ln (1 - a(\tilde z)) .
# $$
#
# **CDAN**, the conditional domain adversarial network {cite:p}`long2018cdan`, does the same, but shows the adversary the outer product $g(\cdot \mid z) \otimes z$ in place of $z$. That helps it to compare the domains within each *predicted* class.
#
# **MDD**, for margin disparity discrepancy {cite:p}`zhang2019mdd`, makes the adversary a second head $g'$. With $\hat y$ the first head's answer, it tries to agree on the training domain and to disagree on the test domain:
#
# $$
# \begin{aligned}
# D = \max_{g'}\; &4\, \mathbb{E} \ln g'(\hat y \mid z) \\
# &+ \mathbb{E} \ln (1 - g'(\hat y \mid \tilde z)) .
# \end{aligned}
# $$
#
# If it can, the test codes lie where the training labels leave the boundary undecided.
#
# The last three need no inner loop for the maximum. The adversary takes one step down its own loss, and the gradient that flows on into the encoder is reversed. It is also scaled by $\omega$, and by a factor that rises from 0 to 1 over the first few thousand steps.

# %% tags=["remove-input"]
show_source(DANN.model.terms)

# %% [markdown]
# None of these terms knows which test images are zeros. Matching the centred zeros with the training *ones* can satisfy them almost as well as the right matching ({ref}`ex-mnist-flip`), and we have seen which of the two the pixels suggest.
#
# We add the **majority class**, which knows nothing, and a **control**: a method that differs from CSG in the idea under test and in nothing else. It is the **autoencoder**, which is CSG's [mean form](#csg-forms) without the prior and without the encoder's standard deviations, $\sum_j \ln \sigma_j$. It keeps CSG's split into $s$ and $v$, so its gain over CE is that of the architecture, and CSG's gain over it is that of the probabilistic model.
#
# (mnist-table)=
# ## The poster's table
#
# We follow the protocol of the scripts in the released code {cite:p}`liu2021code`, with their settings and no search.
#
# - RMSprop runs for 100 epochs, with batches of 128 and a weight decay of $10^{-5}$. Its learning rate is $10^{-3}$, or $3 \times 10^{-4}$ for a method that adapts.
# - The encoder's layers have 400, 200 and 50 units if there is a decoder, and otherwise 600, 300 and 75.
# - The test sets are scored at every fifth epoch. A run's result is the mean of its last four scores.
# - The shifts are drawn once. A seed draws the validation rows, the first weights and the order of the batches. So every seed meets the same test images at the same shifts, and the intervals [leave out their sampling](#benchmarks-coverage).
# - A method that adapts has a run for each test set, and sees the very images that it is scored on.
#
# One setting is not the authors'. The adversary of DANN and CDAN has layers of 100 units, where theirs has 1,024, which is far more costly. DANN's own paper also uses 100 units on MNIST, in a single hidden layer where ours has two.
#
# :::{admonition} Where our baselines differ from the released code, and from their own papers
# :class: dropdown
#
# We follow each baseline's own source where CSG's released code does not. The authors' MDD puts the second head on the pixels, so its term sends no gradient to the classifier; ours reads the code. Their DAN compares all pairs of rows at one layer. Their adversaries have batch normalisation, and their own loss is scaled by $\omega$ too.
#
# In other details we follow the CSG authors. DAN weights three kernels equally, where its paper learns the weights of many. CDAN does without its optional weighting of rows by entropy. CNBB's paper has tanh units, which are on above 0, and it searches $\alpha$ from $10^3$ to $5 \times 10^5$. Here $\alpha = 10^{-4}$.
# :::

# %% tags=["hide-input"]
results = csg_paper.final_rows(stored["shifted_mnist"])
rows, curves = pick(results, metric="accuracy"), stored_curves("shifted_mnist")
poster = poster_rows().set_index(["method", "split"])["value"]
distances = beside_poster(rows)

say_what_is_missing("shifted_mnist")
if len(distances):
    sides = {0: "contains it in", 1: "lies above it in", -1: "lies below it in"}
    tally = distances.query("seeds > 1")["sign"].value_counts()
    findings = listed(f"{words} {tally[sign]}" for sign, words in sides.items() if sign in tally)
    findings = f"Of {tally.sum()} cells with a published value, our interval {findings}."
    show_figure(
        draw.draw_beside_poster(rows),
        f"""{findings * bool(len(tally))} Lines are 95% intervals over {seed_counts(rows)}, ticks
        are single seeds, and stars are the poster's values. The dotted line is a coin.
        {SCOPE} {REMAKE}""",
        alt="Each method's accuracy on the two test sets, with its seeds and the poster's value.",
    )
key = f"""Ours is a mean ± the reach of its 95% interval, and the poster's own ± is in brackets. The
    oracle takes each run's best score, which no user could. {SCOPE}"""
for split, title in SPLIT_TITLES.items():
    signs = pick(distances, split=split).query("seeds > 1")["sign"]
    contained = f"Our intervals contain {sum(signs == 0)} of the poster's {len(signs)} means."
    export(
        f"poster_{split}",
        poster_table(rows, curves, split),
        f"{title}: test accuracy. {contained * bool(len(signs))} {key} {REMAKE}",
    )
    key = "The columns are as in the table before."
if example == "shifted_mnist" and len(rows):
    spreads = summarise(rows, ["method", "split"]).eval("high - mean")
    say(f"""With {len(centred):,} test images, their sampling could move an accuracy by up to
        {len(centred) ** -0.5:.3f}. The median reach of our intervals is {spreads.median():.3f}.""")

# %% [markdown]
# The poster's table makes three points: CSG and CSG-ind beat the baselines that see no test images, CSG-DA beats those that do, and CSG-DA also beats CSG and CSG-ind. Each is a set of differences, which we [pair by seed](#benchmarks-intervals).

# %%
rivals = {
    "csg": ["ce", "cnbb", "autoencoder"],
    "csg-ind": ["ce", "cnbb", "csg"],
    "csg-da": ["dann", "dan", "cdan", "mdd", "csg", "csg-ind"],
}
gaps = leads(rows, rivals)

# %% tags=["hide-input"]
if gaps.empty:
    say("**No pair of these methods has stored runs.**")
else:
    ordered = pd.concat(pick(gaps, split=split) for split in SPLIT_TITLES)
    ordered["Difference"] = [
        f"{method_name(gap.method)} − {method_name(gap.rival)}" for gap in ordered.itertuples()
    ]
    texts = [
        difference_text(gap)
        + f" [{gap['published']:+.3f}]".replace("-", "−") * pd.notna(gap["published"])
        for gap in ordered.to_dict("records")
    ]
    export(
        "differences",
        lay_out(ordered.assign(on=ordered["split"].map(SPLIT_TITLES)), texts, ["Difference"], "on"),
        f"""Differences in accuracy, over the seeds that both methods have. Clear ones are bold, and
        the poster's are in brackets. {SCOPE} {REMAKE}""",
    )
for kind in (["ce", "cnbb"], [method.name for method in csg_paper.ALIGNING], ["csg", "csg-ind"]):
    some = pick(gaps, rival=kind, method="csg-da" if "csg" in kind else list(rivals))
    if len(some):
        first, second = (listed(map(method_name, in_order(some[s]))) for s in ("method", "rival"))
        say(f"Set {first} against {second}. {compared(some)}")

# %% [markdown]
# (mnist-curves)=
# ### The runs behind the means
#
# A mean and an interval suggest that each run settles on a value. Here is every stored run, as it trained.


# %% tags=["hide-input"]
def show_curves(split: str) -> None:
    runs = pick(curves, split=split)
    if runs.empty:
        return say(f"**No curves are stored.** {COMMAND} makes them.")
    late = runs[runs["epoch"] > runs["epoch"].max() / 2].groupby(["method", "seed"])["value"]
    swings = (late.max() - late.min()).groupby("method").mean()
    show_figure(
        draw.draw_runs(runs),
        f"""{SPLIT_TITLES[split]}. In the second half of training, a run's best and worst scores lie
        {swings.mean():.2f} apart, averaged over the methods, and {swings.max():.2f} for
        {method_name(swings.idxmax())}. Thin lines are single seeds ({seed_counts(runs)}), the thick
        line is their mean, and the star is the poster's value. {REMAKE}""",
        alt="A panel for each method, with each seed's test accuracy against the epoch.",
    )


show_curves("unshifted")
if len(curves):
    late = curves[curves["epoch"] > curves["epoch"].max() / 2]
    luck = best_epochs(curves).merge(rows, on=["method", "split", "seed"], suffixes=("_best", ""))
    luck = pick(luck, split="unshifted").eval("value_best - value").mean()
    say(f"""Over those same epochs, the lowest validation AUC of any run is
        {late["validation_score"].min():.4f}. On the centred digits, the oracle's choice of epoch
        would add {luck:.3f} to the average run.""")

# %% [markdown]
# Here are the same curves for the digits moved at random.

# %% tags=["remove-input", "hide-output"]
show_curves("random_shift")

# %% [markdown]
# (mnist-coincide)=
# ### Why CSG and CSG-ind coincide
#
# The poster gives these two a column each. But at a single point [the test prior cancels](#csg-forms), if the bound's two terms have equal weights, as they do on these data. We can check it on one batch.


# %%
def bound(method: CSG) -> float:
    model, few = Run(method, data).build().double(), data.train[:64]
    x, y = torch.tensor(few.features).double(), torch.tensor(few.labels)
    noise = torch.randn(len(few), model.noise_size, generator=torch.Generator().manual_seed(0))
    return model.terms(Batch(x, y, noise=noise.double() if method.samples else None))[
        "bound"
    ].item()


apart = {n: abs(bound(CSG(samples=n)) - bound(CSGInd(samples=n))) for n in (0, csg_paper.SAMPLES)}

# %% tags=["hide-input"]
say(f"""At the mean, the two bounds are {apart[0]:.1g} nats apart. With {csg_paper.SAMPLES} draws they are
    {apart[csg_paper.SAMPLES]:.1f} apart.""")
alike_runs = pick(curves, split="unshifted", method=["csg", "csg-ind"])
alike_runs = alike_runs.pivot(index=["epoch", "seed"], columns="method", values="value").dropna()
if alike_runs.shape[1] == 2 and len(alike_runs):
    drift = (alike_runs["csg"] - alike_runs["csg-ind"]).abs()
    alike = "identical at every measured epoch"
    if drift.max() > 0:
        alike = f"{drift.mean():.3f} apart on average, which is the work of rounding"
    say(f"""In the stored runs, CSG and CSG-ind share their seeds. Their accuracies on the centred
        digits are {alike}. So their two rows in our tables are one piece of evidence.""")

# %% [markdown]
# The authors' scripts set no seeds. If the poster's two columns came from those scripts, they are independent runs of one objective. The pair is then a **placebo**, a comparison in which the true difference is known to be zero. The gap between them, which is well within the poster's own ±, shows what luck alone can do ({ref}`ex-mnist-power`).
#
# (mnist-mismatch)=
# ## Why our numbers differ from the poster's
#
# When a replication differs from its source, it is tempting to turn knobs until the two agree. With scores as loose as these, that would soon succeed and prove nothing. So we list our guesses, give each one test, and show them all. The table above stays as it is. This section looks at the centred digits, where the poster's gaps are largest.

# %% tags=["hide-input"]
main = pick(curves, split="unshifted")
ours = pick(distances, split="unshifted").set_index("method").to_dict("index")
where = {1: "clearly above", -1: "clearly below", 0: "not clearly different from"}
say(
    " ".join(
        f"""{method_name(m)} scores {with_interval(ours[m])}, which is {where[ours[m]["sign"]]} the
        poster's {ours[m]["published"]:.3f}."""
        for m in ("ce", "csg", "dann", "csg-da")
        if m in ours
    )
    or f"**CE and CSG have no stored runs.** {COMMAND} makes them."
)

# %% [markdown]
# ### Three guesses that need no new runs
#
# **The epoch at which one stops.** The poster does not say which epoch it reports, and the released code prints each run's best score as well as its last.

# %% tags=["hide-input"]
by_epoch = main.pivot_table("value", "epoch", "method")
if {"ce", "csg"} <= set(by_epoch):
    lead = by_epoch["csg"] - by_epoch["ce"]
    their_lead = poster["csg", "unshifted"] - poster["ce", "unshifted"]
    best = best_epochs(main).groupby("method")["value"].mean()
    say(f"""CSG's mean accuracy less CE's is largest at epoch {lead.idxmax()}, where it is
        ${lead.max():+.3f}$. The poster's is ${their_lead:+.3f}$, which
        {"some" if lead.max() >= their_lead else "no"} common epoch reaches. Taking each run's best
        epoch gives CSG {best["csg"]:.3f}, and CE {best["ce"]:.3f}.""")
else:
    say("The runs that would test this are not stored.")

# %% [markdown]
# **The prior and the standard deviations.** Apart from a further $10^{-4}$ of cross-entropy, these two terms are all that separates CSG from the autoencoder. If they do harm, a run in which they acted less would score higher.

# %% tags=["hide-input"]
controls = pick(leads(rows, {"csg": ["autoencoder"], "ce": ["autoencoder"]}), split="unshifted")
say(
    " ".join(
        f"""{method_name(gap["method"])}'s accuracy is {in_words(gap)} the autoencoder's
        ({with_interval(gap, signed=True)})."""
        for gap in controls.to_dict("records")
    )
    or "The runs that would test this are not stored."
)

# %% [markdown]
# **The learning rate.** On the poster, CE and the four baselines that adapt all lie within three points of each other. Yet the scripts give CE more than three times the learning rate of those four. DAN's adaptation weight is only $10^{-8}$. If that leaves its term idle, its runs show what CE does at the lower rate, over all 100 epochs.

# %% tags=["hide-input"]
slower = pick(leads(rows, {"dan": ["ce"]}), split="unshifted").to_dict("records")
for gap in slower:
    side = where[
        beside_poster(pick(rows, method="dan", split="unshifted").assign(method="ce")).sign[0]
    ]
    say(f"""DAN's accuracy is {in_words(gap)} CE's ({with_interval(gap, signed=True)}). At
        {with_interval(ours["dan"])}, it is {side} the {poster["ce", "unshifted"]:.3f} that the
        poster gives for CE.""")
if not slower:
    say("The runs that would test this are not stored.")

# %% [markdown]
# ### One change at a time
#
# Each of these shorter runs changes one thing. It is compared with the main run of the same seed, at the same epochs.
#
# - **Lower rate** tests the last guess directly, with CE at $3 \times 10^{-4}$. CSG gets it too, since a lead means most at equal rates.
# - **No weight decay.** RMSprop divides each gradient by its recent size. Once the loss is near zero, even a tiny decay can thus move the weights at full speed, and keep the boundary wandering.
# - **Narrower** gives CE the widths of CSG's encoder.
# - **Other shifts** draws the shifts again. The few training digits that fall nearest the middle may decide where the boundary goes, and the authors' draw is not ours, although their script draws in the same way.
# - **Flat prior** widens CSG's prior until it has no pull, which leaves only the standard deviations between CSG and the autoencoder.


# %% tags=["hide-input"]
def show_follow_up(study: str, points: int, heading: str, alt: str) -> pd.DataFrame:
    say_what_is_missing(study)
    arms = pick(stored_curves(study), split="unshifted")
    gains = changes(arms, main, points)
    if len(gains):
        finding = compared(gains[gains["seeds"] > 0])
        show_figure(
            draw.draw_runs(arms, behind=main),
            f"""Centred digits. {finding} The changed runs are solid ({seed_counts(arms)}), and the
            main runs with the same seeds are dashed and grey. Thick lines are means, and the star
            is the poster's value for a full run. {REMAKE}""",
            alt=alt,
        )
        export(
            study,
            change_table(gains, heading),
            f"Accuracy on the centred digits. Clear gains and losses are bold. {SCOPE} {REMAKE}",
        )
    return gains


tested = show_follow_up(
    "mnist_mismatch",
    csg_paper.LAST_MEASUREMENTS,
    "Change",
    "A panel for each change, with accuracy against the epoch, before and after it.",
)
for method, some in tested[tested["seeds"] > 0].groupby("method"):
    published = poster[method, "unshifted"]
    nearest = some.loc[(some["after"] - published).abs().idxmin()]
    closer = abs(nearest["after"] - published) < abs(nearest["before"] - published)
    clarity = "is clear" if nearest["sign"] else "is not clear, so it is a hint and no more"
    finding = f"""the change that comes nearest to the poster's {published:.3f} is
        “{nearest["variant"]}”, from {nearest["before"]:.3f} to {nearest["after"]:.3f}. That move
        {clarity}"""
    say(f"For {method_name(method)}, {finding if closer else 'no change ends nearer the poster'}.")

# %% [markdown]
# A change that reaches the poster's value shows how that value *could* arise. It does not show that it did, and the nearest of several tries is flattered by luck. With so few seeds, only a large effect can be clear. We did not test the version of PyTorch or the hardware. Nor did we test [where our baselines depart from the released code](#mnist-table), which may matter for those that adapt.
#
# (mnist-sampled)=
# ## The sampled form
#
# With several draws from the encoder, the test prior no longer cancels, and CSG-ind is a method of its own. We take four draws and keep the authors' other settings. Each draw passes through the decoder, so these runs are short. They show how training starts, and cannot say where it ends.

# %% tags=["hide-input"]
_ = show_follow_up(
    "mnist_samples",
    1,
    "Form",
    "Accuracy against the epoch, in the sampled form and in the mean form.",
)
at_end = pick(to_frame(stored["mnist_samples"]), split="unshifted", metric="accuracy")
for gap in leads(at_end, {"csg-ind": ["csg"]}).to_dict("records"):
    say(f"""In the sampled form, CSG-ind's last accuracy is {in_words(gap)} CSG's: the difference is
        {with_interval(gap, signed=True)}.""")

# %% [markdown]
# Two things keep this from being a test of the theory. The bound still has the weight $10^{-4}$ beside the cross-entropy at the mean, and the prior is fixed by hand, so $p(s)\,p(v)$ removes a correlation that was assumed and not learnt. [The chapter on CSG](#csg-world-experiment) tries the sampled form where the truth is known.
#
# (mnist-sweep)=
# ## The adaptation weight
#
# The authors give the four baselines weights $\omega$ from $10^{-8}$ to $10^{-4}$ in {eq}`eq-mnist-adaptation`. Are they then adapting at all? A small weight need not be idle, since the cross-entropy's own gradient soon becomes tiny too. The way to find out is to sweep it. For CSG-DA, $\omega$ multiplies the ELBO of the test images.
#
# No validation rows can choose $\omega$, and choosing it on the test labels would be an oracle. So we show the whole sweep, and pick nothing.

# %% tags=["hide-input"]
say_what_is_missing("mnist_weights")
swept = pick(stored_curves("mnist_weights"), split="unshifted")
if len(swept):
    own = {method.name: method.adaptation_weight for method in (*csg_paper.ALIGNING, CSGDA())}
    same = {name: list(set(swept[name])) for name in ("method", "seed")}
    ends = pick(pd.concat([swept, pick(main, **same)]), epoch=swept["epoch"].max())
    ends["weight"] = [float(run.variant or own[run.method]) for run in ends.itertuples()]
    means = ends.groupby(["method", "weight"])["value"].mean().groupby("method")
    spans = listed(
        f"from {means.min()[m]:.2f} to {means.max()[m]:.2f} for {method_name(m)}"
        for m in in_order(ends["method"])
    )
    show_figure(
        draw.draw_sweep(ends),
        f"""Centred digits, after {swept["epoch"].max()} epochs. Over the weights, the mean accuracy
        runs {spans}. Dots are single seeds ({seed_counts(ends, ["method", "weight"])}), and a grey
        band marks the main runs, at the authors' weight. {REMAKE}""",
        alt="A panel for each method that adapts, with accuracy against the adaptation weight.",
    )
    effects = changes(swept, main, 1)
    if len(paired := effects[effects["seeds"] > 0]):
        say(f"Set each other weight against the authors' own. {compared(paired)}")

# %% tags=["remove-input", "hide-output"]
if len(swept):
    by_weight = effects.sort_values("variant", key=lambda names: names.astype(float))
    export(
        "mnist_weights",
        change_table(by_weight.sort_values("method", kind="stable"), "Weight"),
        f"“Before” is at the authors' weight. Clear gains and losses are bold. {SCOPE} {REMAKE}",
    )

# %% [markdown]
# An accuracy near zero means that the network tells the two digits apart, and gives each the other's name. Codes that match across the domains are no protection against that.
#
# These runs are short too, and the reversed gradient is still warming up when they end. Read them as a map of how much the weight matters. Where it matters much, a table at one weight compares the choices of weight as much as the methods.
#
# (mnist-latents)=
# ## What $s$ and $v$ hold
#
# CSG's promise is about its representation: $s$ should hold the shape, and not change with the position. Accuracy tests that only indirectly. So we return to the small network that this page trained, with its first seed, and look inside.
#
# ### Swap them
#
# Take a zero on the left and a one on the right, and decode the $s$ of one with the $v$ of the other. If the names are right, we get the first digit in the second one's place.

# %%
generative = [fit for fit in fits if isinstance(fit.run.method, CSG) and fit.run.seed == 0]


def swap(fit: Fit, pairs: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    images, shifts = lab.donors(centred, pairs)
    first = shift_images(images, shifts)
    second = np.roll(first, len(first) // 2, axis=0)
    return first, second, lab.recombine(fit.networks, s_from=first, v_from=second)


# %% tags=["hide-input"]
outcomes = {
    ("s", "v"): "the first digit in the second's place",
    ("s", "s"): "the first digit in its own place",
    ("v", "v"): "the second digit in its own place",
    ("v", "s"): "the second digit in the first's place",
}
for fit in generative:
    first, second, mixed = swap(fit, 5)
    many = swap(fit, 200)[2]
    shares = lab.likeness(many, *lab.donors(centred, 200)).sort_values(ascending=False)
    usual = shares.index[0]
    otherwise = f" The commonest match, in {shares[usual]:.0%}, is {outcomes[usual]}."
    lines = {
        "First image": first,
        "Its own\n$s$ and $v$": lab.recombine(fit.networks, first, first),
        "Second image": second,
        "First $s$,\nsecond $v$": mixed,
    }
    show_figure(
        draw.draw_images(lines),
        f"""{method_name(fit.run.method.name)}, on the first five test digits of each class. We
        matched each of {len(many)} such swaps with the most similar of four images: either digit,
        in either place. The one that we hoped for wins {shares["s", "v"]:.0%} of the
        time.{otherwise * (usual != ("s", "v"))} {LIVE}""",
        alt="Zeros and ones, their reconstructions, their partners, and the decoded swaps.",
    )

# %% [markdown]
# A swap tests the decoder as well as the code. In training it never drew a one on the left, so a smudge there need not mean that $s$ is at fault.
#
# ### Probe them
#
# A **probe** is a simple model that reads a property from a code. We show the encoder each test digit at every shift from $-5$ to $5$, so that position and class are independent. Then we fit linear probes on half of the digits, and score them on the others.
#
# Random features also carry much of their input. So a probe needs a control, and ours is the same network before training.

# %%
moved, shifts = lab.at_every_shift(sample[:400], range(-5, 6))
encoders = {"Untrained": Run(csg, data).build()}
encoders |= {method_name(fit.run.method.name): fit.networks for fit in generative}
probes = pd.DataFrame(
    {"Network": name, "Factor": factor, **lab.probe(values, moved.labels, shifts)}
    for name, networks in encoders.items()
    for factor, values in lab.latents(networks, moved.features).items()
)

# %% tags=["hide-input"]
show_table(
    probes.assign(Factor="$" + probes["Factor"] + "$").rename(
        columns={"digit": "Class (accuracy)", "shift": "Shift ($R^2$)"}
    ),
    f"""Linear probes, on one network each. An ideal $s$ would score 1 for the class and 0 for the
    shift, and an ideal $v$ would score 1 for the shift. {LIVE}""",
)
read = probes.set_index(["Network", "Factor"])
for name in list(encoders)[1:]:
    s, v = read.loc[name, "s"], read.loc[name, "v"]
    leak = (
        "So this $s$ does change with position" if s["shift"] > 0.1 else "So little position shows"
    )
    say(f"""From {name}'s $s$ a probe recovers {max(s["shift"], 0):.0%} of the shift's variance, and
        from its $v$ {max(v["shift"], 0):.0%}. {leak}. From the untrained $s$ it recovers
        {max(read.loc["Untrained", "s"]["shift"], 0):.0%}. In {name}, the class is read
        {"better" if s["digit"] > v["digit"] else "no better"} from $s$ than from $v$.""")

# %% [markdown]
# A probe shows what a code *contains*, and an intervention shows what the head *uses*. Both concern one small network here, and the authors' larger ones may do better.
#
# Position in $s$ would not contradict {prf:ref}`thm-csg-identifiability`. Among other things, that theorem needs an exact fit, and a head that gives different values of $s$ different predictions. One logit on many units cannot do that. It also needs every pair of shape and position to be possible. The poster itself notes that nothing can be identified if $v$ fixes $s$, and in a sample of this size position as good as fixes the class ({ref}`ex-mnist-overlap`). So the theorem promises nothing here. What a method achieves comes from the leanings of its loss, its network and its optimiser, which may well be useful ones.
#
# [The scorecard](14_scorecard.ipynb) turns these results into verdicts, and [Photographs](11_photographs.ipynb) takes the same methods to larger images.
#
# ## Key ideas
#
# - A spurious feature can make a model worse than a coin, while validation data from the training distribution show nothing.
# - To learn what a model relies on, intervene on one factor of its input.
# - Far from the training data, the loss does not pin the predictions down. Show the curves and the single seeds, and label the best epoch as an oracle.
# - Give a new method a control that has its machinery without its idea. Two sets of runs of one objective make a placebo.
# - Making two domains' codes alike does not say which class goes with which.
#
# ## Exercises
#
# :::{exercise} How much overlap?
# :label: ex-mnist-overlap
#
# **Derive.** Let the two classes' shifts be normal, with means $\pm d$ and a common standard deviation, and then rounded to whole pixels. How many images do you expect to end at most $k$ pixels from the middle, or on the other class's side? Have `expected_strays(images, distance, std, k)` return that number.
#
# Evaluate it at $k = 0$ and $k = 2$, for the set below and for our 10,132 training images from MNIST. What does that leave for a method that reweights rows?
# :::

# %% tags=["given"]
import numpy as np
from scipy import stats

from cari_lib.book import Check, exercise_rng, say

rng = exercise_rng(exercise_seed, "ex-mnist-overlap")
set_size = int(rng.integers(5_000, 50_000))
set_distance, set_std = rng.uniform([3.5, 1.1], [5, 1.5]).round(2)
say(f"""Take {set_size:,} images (`set_size`), with $d = {set_distance}$ (`set_distance`) and a
    standard deviation of {set_std} (`set_std`).""")

# %% [markdown] tags=["solution"]
# :::{solution-start} ex-mnist-overlap
# :class: dropdown
# :::
#
# By symmetry, take a zero. Its shift rounds to $-k$ or more when it exceeds $-k - \frac12$, which is $d - k - \frac12$ above its mean.


# %% tags=["solution", "answer"]
def expected_strays(images: int, distance: float, std: float, k: int) -> float:
    """How many of all the images are expected within k pixels of the middle, or beyond it."""
    return images * stats.norm.sf((distance - k - 0.5) / std)


# %% tags=["solution"]
sets = {"this set": (set_size, set_distance, set_std), "Shifted MNIST": (10_132, 5, 1)}
for name, numbers in sets.items():
    say(f"""In {name} we expect {expected_strays(*numbers, 0):.3f} images at $k = 0$, and
        {expected_strays(*numbers, 2):,.0f} at $k = 2$.""")
assert expected_strays(*sets["Shifted MNIST"], 0) < 0.05

# %% [markdown] tags=["solution"]
# In Shifted MNIST the two classes overlap in the population, but very probably not in the sample. No weights can make shape independent of position if no position holds both shapes.
#
# :::{solution-end}
# :::

# %% tags=["check", "hide-input"]
with Check("ex-mnist-overlap") as check:
    strays = [expected_strays(set_size, set_distance, set_std, k) for k in (0, 2)]
    # Share the ones' images out over thin slices of the shift, and count.
    slices = np.arange(-10, 20, 0.001) + 0.0005
    for size, distance, std in ((set_size, set_distance, set_std), (10_132, 5, 1)):
        counts = size * 0.001 * stats.norm.pdf(slices, distance, std)
        for k in (0, 2):
            counted = counts[np.rint(slices) <= k].sum()
            check.close(
                f"expected_strays({size}, {distance}, {std}, {k})",
                expected_strays(size, distance, std, k),
                counted,
                tolerance=0.01 * counted,
                hint="Which shifts of a one round to k or less? How likely are they?",
                mistakes={
                    "The shift is rounded before it is compared with k.": counts[slices <= k].sum(),
                    "Each class has only its own share of the images.": 2 * counted,
                    "Count the images of both classes.": counted / 2,
                    "That is the chance for one image.": counted / size,
                },
            )
    check.for_key("expected images at k = 0 and k = 2", strays)

# %% [markdown]
# :::{exercise} Aligned, and wrong
# :label: ex-mnist-flip
#
# **Derive.** Show that DANN's $D$ equals $2\,\mathrm{JS} - \ln 4$, where $\mathrm{JS}$ is the Jensen-Shannon divergence between the two distributions of codes: the mean of their KL divergences to their equal mixture. Then take a code of one bit, which equals the label in training and the *wrong* label on the test images. What are its test accuracy and its $D$? Does CDAN notice?
# :::

# %% [markdown] tags=["solution"]
# :::{solution-start} ex-mnist-flip
# :class: dropdown
# :::
#
# At each $z$ the adversary maximises $p \ln a + \tilde p \ln (1 - a)$, which gives $a = p / (p + \tilde p)$. With the mixture $\bar p = (p + \tilde p) / 2$,
#
# $$
# D = \mathrm{KL}(p \,\Vert\, \bar p) + \mathrm{KL}(\tilde p \,\Vert\, \bar p) - \ln 4,
# $$
#
# which is $2\,\mathrm{JS} - \ln 4$. The flipped code has accuracy 0. Its two distributions differ only because the classes are not equally common.

# %% tags=["solution"]
seen, new = (np.bincount(part.labels) / len(part) for part in (data.train, centred))
right, flipped = (2 * jensenshannon(seen, shares) ** 2 for shares in (new, new[::-1]))
say(f"""$D + \\ln 4$ is {right:.4f} for the right code and {flipped:.4f} for the flipped one. For
    codes that the adversary can always tell apart it is {np.log(4):.4f}.""")
assert flipped < 0.05 * np.log(4)

# %% [markdown] tags=["solution"]
# CDAN does no better. The prediction is a function of the code, so the outer product tells its best adversary nothing new.
#
# :::{solution-end}
# :::

# %% [markdown]
# :::{exercise} Knowing the nuisance
# :label: ex-mnist-recentre
#
# **Code.** Suppose that you know position to be irrelevant. Write `recentre(images)`, which moves each image sideways by whole pixels, until its centre of ink is nearest to column 14 (counting from 0). Then write `two_accuracies()`, which returns the test accuracy of the nearest mean image on the digits below, without recentring and with it. Use NumPy alone.
#
# What are the two accuracies? Why is recentring no rival to the methods above?
# :::

# %% tags=["given"]
import warnings

import numpy as np
from sklearn.datasets import load_digits
from sklearn.neighbors import NearestCentroid

from cari_lib.book import Check, exercise_rng, say

rng = exercise_rng(exercise_seed, "ex-mnist-recentre")
scans, pair = load_digits(), rng.choice(10, 2, replace=False)


def shifted_set(distance: float, std: float) -> tuple[np.ndarray, np.ndarray]:
    chosen = rng.choice(np.flatnonzero(np.isin(scans.target, pair)), 500)
    classes = (scans.target[chosen] == pair[1]).astype(int)
    inked = scans.images[chosen] * rng.uniform(0.5, 1.5, (500, 8, 8))
    strips = np.pad(inked, [(0, 0), (0, 0), (10, 10)])
    steps = rng.normal(distance * (2 * classes - 1), std).clip(-9, 9).round().astype(int)
    return np.stack([np.roll(*move, axis=1) for move in zip(strips, steps, strict=True)]), classes


train_images, train_labels = shifted_set(5, 1)
test_images, test_labels = shifted_set(0, 2)
say(f"""Tell scikit-learn's digit {pair[0]} (label 0) from its {pair[1]} (label 1). `train_images`
    and `test_images` each hold 500 images of 8 rows and 28 columns, and go with `train_labels` and
    `test_labels`. The test digits are moved at random.""")

# %% [markdown] tags=["solution"]
# :::{solution-start} ex-mnist-recentre
# :class: dropdown
# :::


# %% tags=["solution", "answer"]
def recentre(images: np.ndarray) -> np.ndarray:
    """A moved copy of `images`, which is images x rows x 28 columns."""
    ink = images.sum(axis=1)
    steps = np.rint(14 - ink @ np.arange(28) / ink.sum(axis=1)).astype(int)
    return np.stack([np.roll(*move, axis=1) for move in zip(images, steps, strict=True)])


def two_accuracies() -> tuple[float, float]:
    """The test accuracy on the images as they are, and with both sets recentred."""

    def accuracy(seen: np.ndarray, new: np.ndarray) -> float:
        templates = np.stack([seen[train_labels == label].mean(axis=0) for label in (0, 1)])
        answers = np.square(new[:, None] - templates).sum(axis=(2, 3)).argmin(axis=1)
        return np.mean(answers == test_labels)

    recentred = recentre(train_images), recentre(test_images)
    return accuracy(train_images, test_images), accuracy(*recentred)


# %% tags=["solution"]
say("The accuracy goes from {:.3f} to {:.3f}.".format(*two_accuracies()))

# %% [markdown] tags=["solution"]
# One fact about the world does the work, and it is the very fact that the methods were asked to discover. When you do know what varies, build it in.
#
# :::{solution-end}
# :::

# %% tags=["check", "hide-input"]
with Check("ex-mnist-recentre") as check:
    originals = np.concatenate([train_images, test_images])
    placed = recentre(originals.copy())
    check.that(np.shape(placed) == originals.shape, "`recentre` must keep the array's shape.")
    for old, new in zip(originals, placed, strict=True):
        step = np.argmax(new.sum(axis=0) > 0.1) - np.argmax(old.sum(axis=0) > 0.1)
        check.that(
            np.allclose(new, np.roll(old, step, axis=1)),
            "`recentre` changed an image. It should only move it sideways, by whole pixels.",
        )
        balance = np.average(np.indices(new.shape)[1], weights=new)
        check.that(
            abs(balance - 14) <= 0.5,
            f"An image's centre of ink ends at column {balance:.2f}. Check the direction of the "
            "move, and round it to the nearest pixel.",
        )

    def nearest_mean(seen: np.ndarray, new: np.ndarray) -> float:
        with warnings.catch_warnings(action="ignore"):  # about pixels that are always blank
            rule = NearestCentroid().fit(seen.reshape(500, -1), train_labels)
        return rule.score(new.reshape(500, -1), test_labels)

    as_they_are, recentred = two_accuracies()
    check.close(
        "the accuracy without recentring",
        as_they_are,
        nearest_mean(train_images, test_images),
        hint="Answer with the class whose mean training image is nearest, by Euclidean distance.",
    )
    check.close(
        "the accuracy with recentring",
        recentred,
        nearest_mean(placed[:500], placed[500:]),
        hint="Take the means of the recentred training images, and recentre the test images too.",
    )
    check.for_key("accuracy without and with recentring", (as_they_are, recentred))

# %% [markdown]
# :::{exercise} How many seeds?
# :label: ex-mnist-power
#
# **Derive.** Two methods differ by a true gap in accuracy, and their runs are independent and normal, with known standard deviations. How many runs of each make the gap clear, four times out of five, with a 95% interval? Have `runs_needed(gap, first_std, second_std)` return that number.
#
# Evaluate it for the numbers below. Then read the poster's ± as standard deviations over runs. Could ten runs have told CSG-ind from CSG on the centred digits?
# :::

# %% tags=["given"]
import numpy as np
from scipy import stats

from cari_lib.book import Check, exercise_rng, say

rng = exercise_rng(exercise_seed, "ex-mnist-power")
true_gap, *deviations = rng.uniform([0.008, 0.04, 0.07], [0.02, 0.06, 0.12]).round(3)
say(f"""Take a gap of {true_gap} (`true_gap`), and standard deviations of {deviations[0]} and
    {deviations[1]} (`deviations`).""")

# %% [markdown] tags=["solution"]
# :::{solution-start} ex-mnist-power
# :class: dropdown
# :::
#
# With $n$ runs each, the difference of the means has variance $(\sigma_1^2 + \sigma_2^2) / n$. It is clear if it lies 1.96 standard errors from zero. For that to happen four times out of five, the true gap must be another 0.84 further out. So
#
# $$
# n = (1.96 + 0.84)^2\, \frac{\sigma_1^2 + \sigma_2^2}{\mathrm{gap}^2}.
# $$


# %% tags=["solution", "answer"]
def runs_needed(gap: float, first_std: float, second_std: float) -> int:
    """The number of runs of each method, rounded up."""
    standard_errors = stats.norm.ppf(0.975) + stats.norm.ppf(0.8)
    return int(np.ceil(standard_errors**2 * (first_std**2 + second_std**2) / gap**2))


# %% tags=["solution"]
columns = pick(poster_rows(), split="unshifted", method=["csg", "csg-ind"])
needed = runs_needed(np.ptp(columns["value"].to_numpy()), *columns["std"])
say(f"""These numbers take {runs_needed(true_gap, *deviations):,} runs of each method. The poster's
    gap would take {needed}, and the authors' scripts make ten.""")

# %% [markdown] tags=["solution"]
# :::{solution-end}
# :::

# %% tags=["check", "hide-input"]
with Check("ex-mnist-power") as check:
    for gap, stds in ((true_gap, deviations), (0.01, (0.08, 0.02))):
        count = runs_needed(gap, *stds)
        check.that(count is not None and count >= 1, "`runs_needed` must return at least 1.")
        # Repeat the whole comparison many times, and see how often it comes out clear.
        luck = np.random.default_rng(0).normal(0, stds / np.sqrt(count), (400_000, 2)) @ [1, -1]
        power = np.mean(abs(gap + luck) > np.quantile(abs(luck), 0.95))
        check.that(
            abs(power - 0.8) < 0.015,
            f"With {count} runs of each, a gap of {gap} is clear {power:.0%} of the time, and not "
            "80%. Both means vary, the interval has two sides, and a gap that just reaches its "
            "edge is clear only half of the time.",
        )
    check.for_key("runs of each method", runs_needed(true_gap, *deviations))

# %% [markdown]
# :::{exercise} A bad order, or a bad threshold?
# :label: ex-mnist-threshold
#
# **Explore.** A network can score near one half because it mixes the classes up, or because it ranks them well and puts nearly all on one side. Use the stored AUC on the centred digits, in `results`, to tell which. What could you do about the second, with unlabelled test images?
# :::

# %% [markdown] tags=["solution"]
# :::{solution-start} ex-mnist-threshold
# :class: dropdown
# :::

# %% tags=["solution"]
both = pick(results, split="unshifted", metric=["accuracy", "auc"])
if len(both):
    table = both.pivot_table("value", "method", "metric").loc[in_order(both["method"])]
    table = table.rename(index=method_name, columns={"accuracy": "Accuracy", "auc": "AUC"})
    excess = table["AUC"] - table["Accuracy"]
    finding = f"AUC less accuracy is largest for {excess.idxmax()}, at ${excess.max():.3f}$."
    show_table(table.rename_axis("Method"), f"{finding} Means over {seed_counts(both)}. {REMAKE}")

# %% [markdown] tags=["solution"]
# An AUC well above the accuracy points to the threshold. If you know the share of ones, you can move the threshold until that share of the test scores lies above it, with no labels. An AUC below one half is the flipped matching of {ref}`ex-mnist-flip`, and no threshold mends it.
#
# :::{solution-end}
# :::

# %% tags=["remove-cell"]
# Position gives the label away in training alone, and it fools the network that learnt from it.
assert simple["Validation"].min() > 0.95
assert abs(simple.loc["Position alone", "Moved at random"] - 0.5) < 0.1
assert on_centred < 0.5
assert lowest > 0.99 and called_one["ce", 0, 5] > 0.5 > called_one["ce", 1, -5]

# The test prior cancels at the mean, and only there.
assert apart[0] < 1e-6 < 0.01 < apart[csg_paper.SAMPLES]

# A stored result is the mean of its curve's last four scores, so the oracle never loses.
run = ["method", "split", "seed"]
tails = (
    curves.sort_values("epoch")
    .groupby(run)
    .tail(csg_paper.LAST_MEASUREMENTS)
    .groupby(run)["value"]
    .mean()
)
reported = rows.set_index(run)["value"].reindex(tails.index)
assert np.allclose(tails.astype(float), reported.astype(float))
assert (best_epochs(curves).set_index(run)["value"] >= reported - 1e-9).all()
