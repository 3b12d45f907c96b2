# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Photographs
#
# A network has learnt "dog" from photographs, paintings and cartoons. Now it is shown a pencil sketch. Does a model that separates what a thing *is* from how it *looks* do better than plain cross-entropy?
#
# The poster of {cite:t}`liu2021csg` says yes, on two benchmarks of real images. This chapter asks again, on a budget that a laptop can meet. By the end you will be able to
#
# - compare methods on a held-out domain, using frozen features, and say what such a comparison cannot show;
# - carry a loss's weights from one kind of input to another, and measure which of its terms steer training;
# - explain a prediction by masking parts of the image, and test the explanation;
# - do all of this on your own folder of images.
#
# Read [CSG](08_csg.ipynb) and [Shifted MNIST](10_shifted_mnist.ipynb) first. The page trains small networks on drawn digits, in under a minute. The full results on photographs come from stored records.

# %% tags=["parameters"]
dataset = None  # pacs, imageclef or digits; None adds PACS if its features are at hand
data_path = None  # or your own folder of <domain>/<class>/<image>
target = None  # the held-out domain; for imageclef, a task such as c-p
finetune = False  # True trains the backbone too, and is meant for a GPU
methods = None  # on photographs: all, or names with commas between
epochs = None  # on photographs; None takes the usual number
lime_samples = None  # masked copies of each explained image
profile = None  # quick or book; paper also remakes the stored records
seeds = None  # how many; None takes the profile's number
device = "auto"
output_dir = "outputs/11_photographs"
workers = 0  # at the paper profile, local processes to train on
scheduler = None  # or the address of a Dask scheduler
fresh = False  # retrain the runs on photographs that are stored too
records_dir = None  # None takes the book's own records
exercise_seed = 0  # draws the numbers in the exercises

# %% tags=["hide-input"]
from copy import deepcopy

import numpy as np
import pandas as pd
import torch
import torch.nn.functional as F

from cari_book.photographs.explanations import lime_weights
from cari_book.photographs.rankings import RANKINGS, ranking_claim
from cari_book.photographs.results import (
    MEAN,
    NAMES,
    TASK_NAMES,
    accuracy_table,
    against_ce,
    difference_table,
    differences,
    draw_explanations,
    draw_styles,
    draw_tasks,
    published_table,
    with_mean,
)
from cari_book.photographs.runs import (
    FINETUNING,
    PICTURED,
    as_features,
    compare,
    explain,
    first_of_each_class,
    frozen_schedule,
    pick_methods,
)
from cari_book.photographs.styled_digits import draw_digits, load_styled_digits
from cari_lib import Run, evaluate, load_reported, load_results, register_dataset, train
from cari_lib.book import (
    begin_chapter,
    check_choice,
    check_count,
    count_signs,
    device_here,
    export_as_text,
    in_words,
    interval_scope,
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
from cari_lib.datasets import SIDE, features_of, is_at_hand, photographs, require_readable
from cari_lib.escaping import for_markdown
from cari_lib.studies import (
    Majority,
    OnPhotographs,
    describe_failures,
    finetuned,
    grid,
    headline_rows,
    load_records,
    paired_difference,
)
from cari_lib.studies import photographs as photograph_study

profile = begin_chapter(profile)
quick = profile == "quick"
check_choice("data set", dataset, (None, *photographs.TASKS, "digits"))
check_choice("value of finetune", finetune, (False, True))
check_choice("value of fresh", fresh, (False, True))
if dataset and data_path is not None:
    raise ValueError("give either dataset or data_path, not both")
asked = (
    photographs.FOLDER
    if data_path is not None
    else dataset
    if dataset in photographs.TASKS
    else None
)
if not asked and (finetune or methods is not None or epochs is not None):
    raise ValueError("finetune, methods and epochs need photographs: give dataset or data_path")
source = asked or ("pacs" if dataset is None and is_at_hand("pacs") else None)
task = photographs.DEFAULT_TASKS.get(source) if target is None else str(target)

costly = finetune or source == "pacs"
chosen = pick_methods(
    methods, PICTURED[:2] if not asked else PICTURED if costly else list(photograph_study.heads())
)
digit_seeds = check_count("seeds", (2 if quick else 3) if seeds is None else seeds)
photo_seeds = 1 if costly and seeds is None else digit_seeds
samples = (24 if quick else 200) if lime_samples is None else lime_samples
check_count("lime_samples", samples, low=2)
length = {"max_epochs": 1, "steps_per_epoch": 4} if quick else {}
length = length if epochs is None else {"max_epochs": check_count("epochs", epochs)}
where = device_here(device, scheduler)
TABLES = [f"{name}_{kind}" for name in NAMES for kind in ("accuracy", "differences")]
output = prepare_output(output_dir, *TABLES, "pacs_heavier")

digits = draw_digits() if source or task is None else draw_digits(task)
if source:  # a bad image, domain or class stops the run here
    options = {"task": task} | ({} if data_path is None else {"path": str(data_path)})
    split = photographs.open_split(source, 0, **options)
    if finetune:
        require_readable(split.album.pictures)
    else:
        features_of(split.album.pictures, where)

if profile == "paper":
    how = {"device": device, "workers": workers, "scheduler": scheduler, "fresh": fresh}
    remade = remake_studies(
        photograph_study.CHAPTER_STUDIES["11_photographs"], dataset, seeds, records_dir, **how
    )
    write_results(headline_rows(remade), output)

HELD_OUT = {"split": "ood", "metric": "accuracy"}
stored = pick(load_results("photographs", records_dir), **HELD_OUT)
published = load_reported("csg")
REMAKE = "From stored records, which `make reproduce CHAPTER=11_photographs` remakes."
LIVE = "Computed on this page."
SCOPE = interval_scope("pacs")  # as for all images


def seeds_of(rows: pd.DataFrame) -> str:
    counts = sorted(set(rows.groupby(["task", "method"])["seed"].nunique()))
    return f"{' or '.join(map(str, counts))} seed{'s' * (counts != [1])}"


def say_failures(failures: list[str]) -> None:
    if failures:
        say(f"**Failed runs, left out:** {len(failures)}. The first: {failures[0]}.")


# %% [markdown]
# (photo-poster)=
# ## What the poster reports
#
# Here a domain is one way of producing images of the same classes. Each task trains on *source* domains, and its test domain, the *target*, gives no labels.
#
# - **PACS** {cite:p}`li2017pacs` has 9,991 images of seven classes, as photographs, art paintings, cartoons and sketches. Three domains are pooled, and the fourth is held out.
# - **ImageCLEF-DA** has twelve classes, with 600 photographs from each of Caltech-256 (C), ImageNet (I) and Pascal VOC (P). One is the source and another the target.
#
# The methods are the three variants of CSG and [the six baselines](#mnist-baselines). Those that adapt see the target's images, without labels, and are then scored on those very images.

# %% tags=["hide-input"]
theirs = pick(published, dataset="pacs").groupby("method")["value"].mean()
show_table(
    published_table(published, "pacs"),
    f"""The poster's accuracies on PACS, with its ± figures in brackets. Over the four held-out
    domains, CSG-ind leads CE by {theirs["csg-ind"] - theirs["ce"]:.3f}, and leads the row called
    MDD by {theirs["csg-ind"] - theirs["mdd"]:.3f}.""",
)

# %% [markdown]
# Which of those two gaps measures the method? The scripts in the released code {cite:p}`liu2021code` are open about their sources. The rows for CE, DANN and CDAN are quoted from other papers, as is common, so they come with other code and other ways of choosing a model.
#
# The row for MDD was run by the authors. But in the released code its adversary sends no gradient to the classifier, [as on the digits](#mnist-table). So, if that version made the row, it amounts to cross-entropy on CSG's own network and schedule. It is then the nearest thing in the table to a control, a row that differs from CSG's only in the idea under test. Our aim is a table in which every row is such a control for every other.
#
# (photo-frozen)=
# ## Frozen features
#
# Each of the poster's models starts from a **backbone**, a ResNet-50 that was trained on ImageNet, and *fine-tunes* it: the backbone's weights are trained along with the rest. For nine methods, four tasks and several seeds, that is work for GPUs.
#
# We keep the backbone **frozen**. Each image passes through it once, and we keep the 2,048 *features* $\psi(x)$ of its last pooling layer. The methods take these as their input, and CSG's decoder reconstructs them.
#
# Does CSG's causal story survive that?
#
# :::{prf:proposition} Features of a CSG
# :label: prop-photo-frozen
#
# Let $(s, v, x, y)$ follow a CSG in each domain, with the same mechanisms $p(x \mid s, v)$ and $p(y \mid s)$, and let $\psi$ be one fixed function.
#
# 1. $(s, v, \psi(x), y)$ follows a CSG with the same priors and the same $p(y \mid s)$. The mechanism of $\psi(x)$ is the same in every domain.
# 2. In each domain, the least log-loss of a predictor from $\psi(x)$ exceeds the least from $x$ by $I(y; x \mid \psi(x))$.
# :::
#
# :::{admonition} Proof
# :class: dropdown
#
# For a set $A$, the chance of $\psi(x) \in A$ given $(s, v)$ is the chance of $x \in \psi^{-1}(A)$ under $p(x \mid s, v)$, in which no prior appears. Given $(s, v)$, the label is independent of $x$, and so of any function of $x$. The joint distribution therefore factorises as before.
#
# The two least log-losses are $H(y \mid \psi(x))$ and $H(y \mid x)$. The second equals $H(y \mid x, \psi(x))$, so their difference is the definition of $I(y; x \mid \psi(x))$.
# :::
#
# So the question still makes sense, but it has changed in three ways.
#
# - Whatever $\psi$ throws away is lost to every method. A network trained on photographs may keep little of a sketch.
# - {prf:ref}`thm-csg-identifiability` needs additive noise and an invertible mechanism. The proposition does not carry those over to the features.
# - A method that helps by changing what the early layers learn cannot show that here.
#
# **Frozen features can test a ranking. Their accuracies are not comparable with the poster's.**
#
# (photo-settings)=
# ## Carrying the settings over
#
# We have no labelled target data to tune on, so we fix every setting beforehand, from the authors' where we can. Copying a number is not always the way to keep it.
#
# With a Gaussian decoder of standard deviation $\sigma_x$ on $d$ inputs, and a weight $\lambda_x$ on the generative term, reconstruction adds to the loss
#
# $$
# \frac{\lambda_x}{2\sigma_x^2}\, \lVert x - \hat x \rVert^2 = \frac{\lambda_x\, d}{2\sigma_x^2}\ \mathrm{MSE},
# $$ (eq-photo-weight)
#
# where $\hat x$ is the decoder's output, and MSE is the squared error averaged over the $d$ inputs. On PACS the authors use $\lambda_x = 10^{-7}$ and $\sigma_x = 0.3$. That looks like nothing, until you multiply by $d = 3 \cdot 224^2$.


# %%
def weight_of_mse(weight: float, inputs: int, std: float) -> float:
    return weight * inputs / (2 * std**2)


csg = photograph_study.heads()["csg"]
on_images = weight_of_mse(1e-7, 3 * 224**2, 0.3)
copied = weight_of_mse(1e-7, 2048, 0.3)
carried = weight_of_mse(csg.generative_weight, 2048, csg.input_std)

# %% tags=["hide-input"]
say(f"""On images the mean squared error has the weight {on_images:.3f}. With the same numbers on
    features it would have {copied:.4f}. So we keep $\\lambda_x$ and shrink $\\sigma_x$ to
    {csg.input_std:g}, which gives {carried:.3f} again. The features are centred and scaled by the
    training rows, to a mean variance of 1, much as the authors' pixels are.""")
show_table(
    pd.DataFrame(
        [
            ("$\\lambda_x$", "$10^{-7}$; $10^{-8}$ for CSG-DA", "the same"),
            ("$\\sigma_x$", "0.3", f"{csg.input_std:g}, as above"),
            ("Form of the bound", "at the encoder's mean, without its first term", "the same"),
            (
                "Prior",
                "learnt, from a standard deviation of 30",
                "learnt, from 1: our $z$ is bounded",
            ),
            ("Weight of DAN and MDD", "0.01", "the same"),
            ("Weight of DANN and CDAN", "not run", "1, the plain reversed gradient"),
            (
                "Layers on the backbone",
                "1,024 and 512 units",
                f"{csg.hidden_size}, {csg.middle_size} and {csg.code_size} units, to save time",
            ),
            (
                "Optimiser",
                "Adam at 0.00005",
                f"RMSprop at {csg.learning_rate:g}: no pretrained weight needs protecting",
            ),
            (
                "Weight decay",
                "0.0005",
                f"{csg.weight_decay:.5f}, as on MNIST: theirs would swamp the decoder's gradient",
            ),
            (
                "Batch; epochs",
                "96; 40, with augmentation",
                f"{csg.batch_size}; {csg.max_epochs}, without",
            ),
            ("Score", "mean of the last four epochs", "the same"),
        ],
        columns=["Setting", "The authors, on PACS", "Here"],
    ),
    "Our methods share the encoder, the optimiser and the number of steps. Nothing was searched.",
)

# %% [markdown]
# (photo-digits)=
# ## A rehearsal, where we know the truth
#
# Nobody knows what $v$ is in a real photograph. So we first run the whole procedure on images that we draw ourselves: scikit-learn's digits, in four styles, on tinted paper. The tint plays the snow behind the wolf. In the source styles it mostly goes with the digit, and in the held-out style it is random.

# %% tags=["hide-input"]
show_figure(
    draw_styles(digits),
    f"""The first image of each digit in each style. Down a column the tint mostly repeats, except
    in the held-out style. {LIVE}""",
    alt="Four rows of the digits 0 to 9, in blue, red, grey and green strokes on pastel paper.",
)

# %% [markdown]
# `heads` gives the poster's nine methods, and [the autoencoder](#mnist-baselines). Here their input is the 768 pixel values. Methods with the same seed share a split and start from the same encoder. The comparison is a study like any other: `run_study` trains each trial, and stores its record.

# %% tags=["remove-input"]
show_source(compare)

# %%
register_dataset("digits", load_styled_digits)
baselines = [Majority(), photograph_study.DenseLogistic()]
small = photograph_study.heads(768, learning_rate=1e-3, max_epochs=1 if quick else 15)
trials = grid("digits", [*baselines, *small.values()], digit_seeds, task=digits.target)
drawn = compare(trials, output / "records", where, fresh=True)
on_digits = pick(drawn.rows, **HELD_OUT)

# %% tags=["hide-input"]
if profile != "paper":
    write_results(pick(drawn.rows, split="ood"), output)
say_failures(drawn.failures)
variants = differences(on_digits, [(name, "ce") for name in ("csg", "csg-ind", "csg-da")])
show_table(
    against_ce(on_digits),
    f"""Set CSG's three variants against CE: accuracy on the held-out style is
    {count_signs(variants)}. Means ± the reach of their 95% intervals, over {seeds_of(on_digits)}.
    Clear differences are bold. {SCOPE} {LIVE}""",
)

# %% [markdown]
# Because we drew these images, we can intervene. Take the same held-out digits, and give each the tint that its class had in training. A classifier that reads only the strokes would not notice.

# %%
accuracies = pick(drawn.rows, metric="accuracy")
reliance = paired_difference(accuracies, {"split": "matched"}, {"split": "ood"}, ["method"])
reliance = reliance.set_index("method")

# %% tags=["hide-input"]
gains = listed(
    f"{method_name(name)} by {with_interval(reliance.loc[name], signed=True)}" for name in PICTURED
)
leaning = listed(method_name(name) for name in PICTURED if reliance.loc[name, "sign"] > 0)
say(f"""Changing nothing but the tint moves the accuracy of {gains}. A clear gain shows that a
    network leans on the tint, and it is clear for {leaning}.""")

# %% [markdown]
# ### Which terms steer?
#
# A term's value says little about its effect. What moves the encoder is the gradient. We take the trained CSG-ind, and measure the length of each weighted term's gradient at the encoder's first layer.
#
# On Shifted MNIST [the test prior cancelled](#mnist-coincide) between the bound's two terms. On PACS the authors drop the first term, $\ln \pi$, and so the test prior stays. CSG-ind then differs from CSG only in using $\ln p^\perp(z)$ where CSG has $\ln p(z)$. So the last term below is the *whole* difference between the two.

# %%
model = deepcopy(drawn.models["csg-ind"]).cpu().double().requires_grad_()
rows, weight = digits.dataset(0).train, model.settings.generative_weight
x, y = torch.tensor(rows.features).double(), torch.tensor(rows.labels)

s, z, _ = model.encode(x, noise=None)  # the mean form
terms = {
    "Cross-entropy": F.cross_entropy(model.head(s), y),
    "Reconstruction": weight * model.log_input(z, x),
    "Prior": weight * model.prior(z),
    "CSG-ind less CSG": weight * (model.prior(z, independent=True) - model.prior(z)),
}
pull = {}
for name, term in terms.items():
    (gradient,) = torch.autograd.grad(term.mean(), model.trunk.weight, retain_graph=True)
    pull[name] = gradient.norm().item()

# %% tags=["hide-input"]
shares = {name: value / pull["Cross-entropy"] for name, value in pull.items()}
ratio = float(f"{pull['Reconstruction'] / pull['Prior']:.2g}")
show_table(
    pd.DataFrame(
        {"Term": name, "Gradient, against cross-entropy's": f"{share:.2g}"}
        for name, share in shares.items()
    ),
    f"""Reconstruction pulls about {ratio:,.0f} times as hard as the prior, and the whole difference
    between CSG-ind and CSG is tiny too. The gradients are taken over all training digits, after the
    last epoch of the first seed. {LIVE}""",
)

# %% [markdown]
# The reason is in {eq}`eq-photo-weight`. Reconstruction is multiplied by $d / 2\sigma_x^2$, and the prior is left with the bare $\lambda_x$. At these weights we should expect CSG, CSG-ind and the plain autoencoder to be nearly one method, on photographs too.
#
# (photo-pacs)=
# ## PACS on frozen features
#
# Each seed holds back a fifth of each class in the source domains, and trains on the rest. The held-back images choose nothing; they only show that training worked. The whole target domain is scored.


# %% tags=["hide-input"]
def show_scores(name: str) -> None:
    rows = pick(stored, dataset=name, variant="")
    if rows.empty:
        return say(f"**{NAMES[name]}: not re-measured.** No runs on it are stored.")
    say_failures(describe_failures([r for r in records if r["dataset"] == name]))
    learnt = rows[rows["method"] != "majority"]
    means = learnt.groupby(["task", "method"])["value"].mean().unstack()
    show_and_export(
        accuracy_table(rows, name),
        f"""{NAMES[name]} on **frozen features**, not comparable with the poster's table. Over the
        tasks, the trained models average from {means.mean().min():.3f} to {means.mean().max():.3f}.
        Held-out accuracy: means ± the reach of their 95% intervals, over {seeds_of(rows)}.
        {SCOPE} {REMAKE}""",
        output / f"{name}_accuracy",
    )
    by_task, spans = means.mean(axis=1), means.max(axis=1) - means.min(axis=1)
    show_figure(
        draw_tasks(learnt, name),
        f"""The tasks are up to {by_task.max() - by_task.min():.2f} apart, from
        {TASK_NAMES[by_task.idxmax()]} to {TASK_NAMES[by_task.idxmin()]}. Within a task, the
        methods' means are at most {spans.max():.2f} apart. Each panel has its own scale. Lines are
        95% intervals over {seeds_of(rows)}, and ticks are single seeds. {REMAKE}""",
        alt=f"Dot plots of each method's held-out accuracy on the four tasks of {NAMES[name]}.",
    )


def show_rankings(name: str) -> None:
    if (rows := pick(stored, dataset=name, variant="")).empty:
        return
    controls = [("csg", "autoencoder"), ("csg-da", "ce"), ("ce", "logistic")]
    pairs = [pair for claimed in RANKINGS.values() for pair in claimed] + controls
    whole = difference_table(differences(with_mean(rows, name), pairs), name).set_index("Task").T
    export_as_text(whole.rename_axis("Difference").reset_index(), output / f"{name}_differences")
    for statement, claimed in RANKINGS.items():
        claim, signs = ranking_claim(statement, rows, name, claimed), differences(rows, claimed)
        if not claim.signs:
            continue
        extra = controls if len(claimed) == 1 else []
        show_table(
            difference_table(differences(with_mean(rows, name), claimed + extra), name),
            f"""**{statement}: {claim.verdict}**, on these images. Of {len(signs)} comparisons on frozen features of
            {NAMES[name]}, held-out accuracy is {count_signs(signs)}. The mean difference is
            {claim.figure}. {"The last three columns are our own controls." * bool(extra)} Clear
            differences are bold. {SCOPE} {REMAKE}""",
        )


records = load_records("photographs", records_dir)
show_scores("pacs")

# %% [markdown]
# The held-out photographs are a special case. ImageNet is made of photographs, so the backbone has seen that domain, with labels, even when our classifier has not. The same goes for the poster's models.
#
# ### The ranking
#
# The poster ranks the methods in three ways. We test each by [paired differences](#benchmarks-intervals), task by task. As in [the scorecard](14_scorecard.ipynb), a claim is *reproduced* if at least three quarters of its comparisons are clearly for it and none against, and *partly* so if at least a quarter are for it.

# %% tags=["hide-input"]
show_rankings("pacs")

# %% [markdown]
# A lead over a rival need not be a gain, since adapting can also do harm. So read the last table beside the control CSG-DA − CE, and remember that the weight of DANN and CDAN is our own untuned choice.
#
# These intervals cover the split and the first weights. Every seed is scored on the same images, so they [do not cover the choice of images](#benchmarks-coverage), still less the choice of domains, of which there are only four. The smallest domain has 1,670 images, and another sample of that size could move an accuracy by up to $1 / \sqrt{1670} \approx 0.024$. A paired difference usually moves less, but a small lead may not carry over to other images. And with so many cells, one or two would come out clear by chance even if no method differed.
#
# ### Were the weights too small?
#
# A method can tie with cross-entropy because its idea does nothing, or because its term is too light to act. To tell these apart, the study repeats three methods with heavier weights. The factor was fixed beforehand, and we show both results, since choosing between them would take target labels.

# %% tags=["hide-input"]
on_pacs = with_mean(pick(stored, dataset="pacs"), "pacs")
heavy = pick(on_pacs, variant="heavier")
if len(heavy):
    pairs = [(name, "ce") for name in PICTURED if name in set(heavy["method"])]
    gaps = differences(pd.concat([heavy, pick(on_pacs, method="ce")]), pairs)
    findings = listed(
        f"{method_name(gap['first'])}'s is {in_words(gap)} CE's"
        for gap in pick(gaps, task=MEAN).to_dict("records")
    )
    show_and_export(
        difference_table(gaps, "pacs"),
        f"""Differences in held-out accuracy on PACS, with {photograph_study.HEAVIER} times the weights. Over the
        four tasks, {findings}. Clear differences are bold. {SCOPE} {REMAKE}""",
        output / "pacs_heavier",
    )
else:
    say("**The heavier runs are not stored.**")

# %% [markdown]
# Whichever way these results fall, they neither confirm nor refute the poster's numbers. They measure what the objectives add on top of a fixed backbone, with small networks and short training. A gain that needs the backbone to move would be missed, and [fine-tuning](#photo-finetune) is there to look for one.
#
# ## ImageCLEF-DA
#
# The book cannot fetch these images. With [your own copy](../docs/photographs.md), `make reproduce DATASET=imageclef` measures them like PACS.

# %% tags=["hide-input"]
show_scores("imageclef")
show_rankings("imageclef")
show_table(
    published_table(published, "imageclef"),
    """The poster's accuracies on ImageCLEF-DA, with a fine-tuned ResNet-50. Its rows for
    CE, DANN, DAN and CDAN are quoted from other work.""",
)

# %% [markdown]
# (photo-lime)=
# ## What does a model look at?
#
# The poster ends with pictures of what its classifiers rely on. The hope is that CSG attends to the object, where its rivals stray to the background. The pictures are made with **LIME**, or local interpretable model-agnostic explanations {cite:p}`ribeiro2016lime`, which needs nothing from a model but its answers.
#
# Cut the image $x$ into $J$ patches of similar colour, called superpixels. A mask $m \in \{0, 1\}^J$ keeps some patches and paints the rest grey, giving $x_m$. Draw masks $m_1, \dots, m_n$ by tossing a fair coin for each patch, and ask the model for its probability $F(m)$ of the class on each. Then fit a linear model:
#
# $$
# \begin{aligned}
# \min_{a_0,\, a}\ &\sum_{i} \kappa(m_i)\, \big(F(m_i) - a_0 - a^\top m_i\big)^2 \\
# &+ \lVert a \rVert^2 .
# \end{aligned}
# $$ (eq-photo-lime)
#
# The kernel $\kappa$ favours masks that keep most of the image. The coefficient $a_j$ says how much patch $j$ adds to the probability, and the picture shows the five largest that are positive.
#
# Pictures are easy to pick after the fact. We take the first held-out image of each of the first few classes, right or wrong, and always explain the true class.

# %%
held_out = digits.styles == digits.target
images, labels = digits.pixels[held_out], digits.labels[held_out]
networks = [drawn.models[name] for name in PICTURED]
places = first_of_each_class(labels, 1 if quick else 4)
explained = [explain(networks, images[place], labels[place], samples) for place in places]


# %% tags=["hide-input"]
def agreement(explanations: list, first: int, second: int) -> float:
    return np.mean([np.corrcoef(e.weights[first], e.weights[second])[0, 1] for e in explanations])


def show_explanations(explanations: list, names: list[str], classes: list[str], what: str) -> None:
    alike = [
        f"{agreement(explanations, names.index(a), names.index(b)):.2f} between "
        f"{method_name(a)} and {method_name(b)}"
        for a, b in (PICTURED[:2], PICTURED[2:])
        if a in names and b in names
    ]
    finding = f"The patches' weights have a mean correlation of {listed(alike)}." * bool(alike)
    show_figure(
        draw_explanations(explanations, names, classes),
        f"""LIME on {what}, from {samples} masks an image. {finding} Bright patches speak most for
        the true class. Under each panel is that model's prediction, with its probability.
        {LIVE}""",
        alt=f"Rows of {what}, each beside copies in which all but a few patches are dimmed.",
    )


show_explanations(explained, list(PICTURED), list("0123456789"), "held-out digits")

# %% [markdown]
# Read such pictures with care.
#
# - A grey patch is not an absence. It is a new input, unlike any in training, and on pale paper it looks like a stroke. A bright patch of paper may mean "this tint" or "no ink here".
# - A patch holds shape, colour and texture together. LIME says *where*, and the difference between $s$ and $v$ is often one of *what*.
# - A picture needs a yardstick, such as another seed of the same method ({ref}`ex-photo-placebo`).
#
# Changing the tint answered our question directly, and with an interval. When you can intervene, do.
#
# (photo-own)=
# ## Your own photographs
#
# Lay your images out as `<domain>/<class>/<image>`, and name the domain to hold out:
#
# ```bash
# papermill chapters/11_photographs.ipynb out.ipynb \
#     -p data_path my_images -p target night
# ```
#
# With `-p dataset pacs -p target cartoon` in their place, the same cells run on PACS. With no parameters they hold out its sketches, if its features are at hand. Features are extracted once, and kept in your cache. The scores go to `results.csv` and the runs' records to `records/`. A later run reuses them, except for the networks that LIME explains. [The manual](../docs/photographs.md) has the details.

# %%
side = 32 if quick else SIDE
if source and finetune:
    settings = photograph_study.heads(3 * side**2, **FINETUNING | length)
    tuned = [finetuned(settings[name]) for name in chosen]
    trials = grid(
        source, [Majority(), *tuned], photo_seeds, variant="finetuned", side=side, **options
    )
elif source:
    settings = photograph_study.heads(**frozen_schedule(split) | length)
    trials = grid(source, baselines + [settings[name] for name in chosen], photo_seeds, **options)
if source:
    own = compare(trials, output / "records", where, fresh)

# %% tags=["hide-input"]
if not source:
    say("**This page was run without photographs, so it trained on the drawn digits alone.**")
else:
    if profile != "paper" or source == photographs.FOLDER:
        write_results(own.rows, output)
    for warning in split.warnings():
        say(f"**Warning.** {for_markdown(warning)}")
    say_failures(own.failures)
    scored = pick(own.rows, **HELD_OUT)
    show_table(
        against_ce(scored),
        f"""{NAMES.get(source, "Your folder")}, task “{for_markdown(task)}”,
        {"**fine-tuned**" if finetune else "on **frozen features**"}: {len(split.album.classes)}
        classes, {len(split.train):,} images to train on and {len(split.test):,} held out. Accuracy
        after epoch {settings["ce"].max_epochs}, over {seeds_of(scored)}.
        {"One seed gives no interval, and supports no claim of a difference." if photo_seeds == 1 else SCOPE}
        {LIVE}""",
    )

if asked and own.models:
    names = [name for name in PICTURED if name in own.models]
    as_rows = {} if finetune else {"as_rows": as_features(split.frozen(), where)}
    labels_of = split.album.labels
    on_photographs = [
        explain(
            [own.models[name] for name in names],
            split.album.pictures[place].pixels(side if finetune else SIDE),
            labels_of[place],
            samples,
            **as_rows,
        )
        for place in split.test[first_of_each_class(labels_of[split.test], 1 if quick else 2)]
    ]
    show_explanations(on_photographs, names, split.album.classes, "held-out images")

# %% [markdown]
# (photo-finetune)=
# ### Fine-tuning
#
# Add `-p finetune True` to train the backbone too, as the authors did. No objective needs rewriting. `finetuned(method)` adds the class below to a method. It puts the backbone in front of the first layer, swaps the decoder's last layer for a small convolutional network, and crops and mirrors each batch. With the data's option `side`, $x$ is the image again. The result is a run like any other: it has a record, and [its input can be attacked](#attack-any-module).

# %% tags=["remove-input"]
show_source(OnPhotographs)

# %% [markdown]
# The authors' decoder starts from a pretrained image generator, and ours from scratch. Fine-tuning is meant for a GPU. We have tested it only on a CPU, for a few steps, so the book holds no fine-tuned result.
#
# Both papers tried to find the causes from one training distribution. [Finding the causes](12_finding_causes.ipynb) asks what becomes possible with a little more.
#
# ## Key ideas
#
# - A gap between two rows measures a method only if all else is shared. A row quoted from another paper is not a control.
# - A fixed feature map keeps a CSG's invariances, but not the assumptions that identify it. Frozen features test a ranking cheaply, and say nothing of what fine-tuning would add.
# - A loss's weight has units. To carry it over, keep the weight of the *mean* error, and then check the gradients.
# - The authors' weights for photographs favour reconstruction far above the prior. In our small networks, reconstruction is then nearly all that CSG adds to cross-entropy. We did not measure the gradients in theirs.
# - LIME fits a linear model to a network's answers on masked images. Choose the images by rule, and give the pictures a yardstick.
#
# ## Exercises
#
# :::{exercise} What LIME's weights mean
# :label: ex-photo-and-or
#
# **Derive.** Drop the kernel and the penalty from {eq}`eq-photo-lime`, and let $n$ grow. Show that $a_j = \mathbb{E}[F \mid m_j = 1] - \mathbb{E}[F \mid m_j = 0]$, where $m_j$ now stands for a random mask's entry for patch $j$. One model needs both of two patches, and another needs either. Can these weights tell them apart? Does the kernel help?
#
# Then have `limit_weights()` return the weights of all eight patches, for the model below.
# :::

# %% tags=["given"]
from itertools import product

import numpy as np

from cari_lib.book import Check, exercise_rng, say

rng = exercise_rng(exercise_seed, "ex-photo-and-or")
shuffled, sizes = rng.permutation(8).tolist(), rng.integers(2, [4, 5])
needs_all, needs_any = sorted(shuffled[: sizes[0]]), sorted(shuffled[-sizes[1] :])
gain_all, gain_any = rng.uniform(0.2, 0.5, 2).round(2)
say(f"""The patches are numbered from 0. The probability starts at 0. It gains {gain_all}
    (`gain_all`) if all of the patches {needs_all} are on (`needs_all`), and {gain_any} (`gain_any`)
    if any of {needs_any} is on (`needs_any`).""")

# %% [markdown] tags=["solution"]
# :::{solution-start} ex-photo-and-or
# :class: dropdown
# :::
#
# The coins are independent, so each least-squares coefficient is $\mathrm{Cov}(F, m_j) / \mathrm{Var}(m_j)$. For a fair coin, the variance is a quarter, and the covariance is a quarter of the stated difference.
#
# For $F = m_1 m_2$ that difference is $\tfrac12 - 0$. For $F = \max(m_1, m_2)$ it is $1 - \tfrac12$. The weights are the same, though the second model survives the loss of a patch and the first does not.
#
# With $k$ patches in a group, one of them matters only if the other $k - 1$ are all on (for "all") or all off (for "any"). Either has the chance $2^{1 - k}$.
#
# The kernel tilts the coins towards "on". There the first model depends on each patch more, and the second less.


# %% tags=["solution", "answer"]
def limit_weights() -> np.ndarray:
    """The weight of each of the eight patches, with no kernel, no penalty and endless masks."""
    weights = np.zeros(8)
    for group, gain in ((needs_all, gain_all), (needs_any, gain_any)):
        weights[group] = gain / 2 ** (len(group) - 1)
    return weights


# %% tags=["solution"]
def both_and_either(masked: torch.Tensor) -> torch.Tensor:
    first, second = (masked[:, 0, :2, 0] != 0).T
    return torch.stack([first & second, first | second], dim=1).float()


white = np.full((8, 8, 3), 255, np.uint8)
stripes = np.arange(8).repeat(8).reshape(8, 8)
both, either = lime_weights(both_and_either, white, stripes, 300)[:, :2].mean(axis=1)
say(f"The eight weights are {listed(f'{weight:g}' for weight in limit_weights())}.")
say(f"""With the kernel, each of two patches has the weight {both:.2f} if both are needed, and
    {either:.2f} if either will do.""")
assert both > either

# %% [markdown] tags=["solution"]
# The two pictures would still show the same two patches.
#
# :::{solution-end}
# :::

# %% tags=["check", "hide-input"]
with Check("ex-photo-and-or") as check:
    limit = limit_weights()
    every_mask = np.array(list(product((0, 1), repeat=8)))
    chance = gain_all * every_mask[:, needs_all].all(1) + gain_any * every_mask[:, needs_any].any(1)
    slopes = np.linalg.lstsq(np.column_stack([np.ones(256), every_mask]), chance)[0][1:]
    check.close(
        "the weights",
        limit,
        slopes,
        tolerance=1e-4,
        hint="For what share of the other patches' masks does switching this patch change F?",
        mistakes={
            "The patch's own coin is not tossed: it is set to 1, and then to 0.": slopes / 2,
            "Those are the covariances. Divide by the variance of a coin.": slopes / 4,
        },
    )
    check.for_key("weights of the patches", limit)

# %% [markdown]
# :::{exercise} LIME by hand
# :label: ex-photo-lime
#
# **Code.** With NumPy alone, write `fit_lime(masks, answers, kernel)`, which solves {eq}`eq-photo-lime` and returns $a_0$ and $a$. Which patch speaks most for the class in the data below, and with what weight? Why is $a_0$ left out of the penalty?
# :::

# %% tags=["given"]
import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from cari_lib.book import Check, exercise_rng, say

rng = exercise_rng(exercise_seed, "ex-photo-lime")
masks = rng.integers(2, size=(60, rng.integers(5, 9)))
answers = expit((masks - 0.5) @ rng.permutation(np.linspace(-1, 2.5, masks.shape[1])))
kernel = np.exp(-4 * (1 - masks.mean(axis=1)) ** 2)
say(f"""`masks` has 60 masks of {masks.shape[1]} patches, one in each row. `answers` has the model's
    probability for each mask, and `kernel` the mask's weight.""")

# %% [markdown] tags=["solution"]
# :::{solution-start} ex-photo-lime
# :class: dropdown
# :::
#
# Put a column of ones before the masks, and set the gradient to zero. That gives a linear system, in which the penalty adds 1 to the diagonal, except for $a_0$.
#
# A model that gives every mask the same probability relies on no patch. With a penalty on $a_0$, part of that constant would be cheaper to explain by the patches.


# %% tags=["solution", "answer"]
def fit_lime(
    masks: np.ndarray, answers: np.ndarray, kernel: np.ndarray
) -> tuple[float, np.ndarray]:
    """The intercept, and the weight of each patch."""
    design = np.column_stack([np.ones(len(masks)), masks])
    penalty = np.diag([0] + [1] * masks.shape[1])
    weighted = design.T * kernel
    solution = np.linalg.solve(weighted @ design + penalty, weighted @ answers)
    return solution[0], solution[1:]


# %% tags=["solution"]
by_hand = fit_lime(masks, answers, kernel)[1]
say(f"Counting from 0, patch {by_hand.argmax()} has the largest weight, {by_hand.max():.3f}.")

# %% [markdown] tags=["solution"]
# :::{solution-end}
# :::

# %% tags=["check", "hide-input"]
with Check("ex-photo-lime") as check:
    intercept, patch_weights = fit_lime(masks, answers, kernel)

    def by_search(nearness: np.ndarray | float, penalised: slice) -> np.ndarray:
        def objective(a: np.ndarray) -> float:
            misses = answers - a[0] - masks @ a[1:]
            return np.sum(nearness * misses**2) + np.sum(a[penalised] ** 2)

        return minimize(objective, np.zeros(1 + masks.shape[1])).x

    check.close(
        "the intercept and the weights",
        np.append(intercept, patch_weights),
        by_search(kernel, slice(1, None)),
        tolerance=1e-4,
        hint="Set the objective's gradient to zero, and solve for all the unknowns together.",
        mistakes={
            "The kernel is missing.": by_search(1, slice(1, None)),
            "The kernel multiplies the squared miss, so it is not squared itself.": by_search(
                kernel**2, slice(1, None)
            ),
            "The penalty is missing.": by_search(kernel, slice(0)),
            "The intercept must not be penalised.": by_search(kernel, slice(None)),
        },
    )
    check.for_key("strongest patch, from 0", np.argmax(patch_weights))
    check.for_key("weights of the patches", patch_weights)

# %% [markdown]
# :::{exercise} A placebo for pictures
# :label: ex-photo-placebo
#
# **Code.** Two methods were each trained with several seeds, and every network explained the same images. Say that two explanations of one image *agree* by the correlation of their patches' weights. Write `agreements(weights)`, which returns the mean agreement between the two methods at the same seed, and that between two seeds of the same method.
#
# In the simulated weights below, does the method or the seed change the picture more? What would you conclude from one pair of pictures?
# :::

# %% tags=["given"]
import numpy as np

from cari_lib.book import Check, exercise_rng, say

rng = exercise_rng(exercise_seed, "ex-photo-placebo")
by_method, by_seed = rng.permutation(rng.uniform([0.2, 0.8], [0.5, 1.3]))
simulated = (
    rng.normal(size=(10, 20))
    + by_method * rng.normal(size=(2, 1, 10, 20))
    + by_seed * rng.normal(size=(1, 3, 10, 20))
)
say("`simulated` has the weights of 2 methods, 3 seeds, 10 images and 20 patches, in that order.")

# %% [markdown] tags=["solution"]
# :::{solution-start} ex-photo-placebo
# :class: dropdown
# :::


# %% tags=["solution", "answer"]
def agreements(weights: np.ndarray) -> tuple[float, float]:
    """The mean agreement across methods, and across seeds, each over all pairs and images.

    `weights` is 2 methods x seeds x images x patches, with any number of the last three.
    """
    unit = weights - weights.mean(axis=-1, keepdims=True)
    unit /= np.linalg.norm(unit, axis=-1, keepdims=True)
    first, second = np.triu_indices(weights.shape[1], k=1)
    across_methods = (unit[0] * unit[1]).sum(axis=-1)
    across_seeds = (unit[:, first] * unit[:, second]).sum(axis=-1)
    return across_methods.mean(), across_seeds.mean()


# %% tags=["solution"]
def say_which(across_methods: float, across_seeds: float) -> None:
    say(f"""The agreement is {across_methods:.2f} across methods and {across_seeds:.2f} across
        seeds, so the {"seed" if across_seeds < across_methods else "method"} changes the picture
        more.""")


say_which(*agreements(simulated))

# %% [markdown] tags=["solution"]
# Now for real networks. We train CE on the drawn digits with another seed, and set the first CE against it and against CSG-ind.

# %% tags=["solution"]
(reseeded,) = train([Run(small["ce"], digits.dataset(0), seed=1)], device=where, progress=False)
three = [drawn.models["ce"], drawn.models["csg-ind"], reseeded.networks]
again = [explain(three, images[place], labels[place], samples) for place in places]
say_which(agreement(again, 0, 1), agreement(again, 0, 2))

# %% [markdown] tags=["solution"]
# Two separately trained networks give two different pictures, whatever their losses. A difference counts for a method only if it is larger than that, over images that were not picked for it.
#
# :::{solution-end}
# :::

# %% tags=["check", "hide-input"]
with Check("ex-photo-placebo") as check:
    found = agreements(simulated.copy())
    # Waves of different frequencies are uncorrelated, so these weights' agreements are known.
    waves = np.cos(np.outer(np.arange(1, 8), np.linspace(0, 2 * np.pi, 32, endpoint=False)))
    known = waves[0] + by_method * waves[1:3, None, None] + by_seed * waves[3:7, None]
    known = np.concatenate([known, 5 * known + 3], axis=2)  # a second image, on another scale
    unshared = np.array([by_method, by_seed]) ** 2 / (1 + by_method**2 + by_seed**2)
    for place, name in enumerate(["across methods", "across seeds"]):
        check.close(
            f"the agreement {name}, on weights of the check's own,",
            agreements(known.copy())[place],
            1 - unshared[place],
            hint="Correlate one image at a time, over its patches, and then take the mean.",
            mistakes={
                "The agreement across methods comes first.": 1 - unshared[1 - place],
                "Do not pair a seed with itself.": 1 - unshared[place] * 3 / 4,
                "Change the method or the seed, and not both.": 1 - unshared.sum(),
            },
        )
    check.close(
        "the agreements with the seeds in another order",
        agreements(simulated[:, [1, 2, 0]]),
        found,
        hint="Every seed, and every pair of seeds, should count alike.",
    )
    check.for_key("agreement across methods and across seeds", found)

# %% [markdown]
# :::{exercise} Turning the weight up
# :label: ex-photo-weight
#
# **Explore.** `heavier(small["csg-ind"], factor)` is CSG-ind with `factor` times the weight $\lambda_x$. Train it on `digits.dataset(0)`, with factors up to 10,000. Follow the accuracy on validation rows and on the held-out style. Could the first have chosen the weight? Why might reconstruction not rid $s$ of the tint?
# :::

# %% [markdown] tags=["solution"]
# :::{solution-start} ex-photo-weight
# :class: dropdown
# :::

# %% tags=["solution"]
data, factors = digits.dataset(0), [1, 10, 100, 1000, 10_000]
runs = [Run(photograph_study.heavier(small["csg-ind"], factor), data) for factor in factors]
sweep = pd.DataFrame(
    {
        "Factor": f"{factor:,}",
        "Validation": evaluate(fit, data.validation)["accuracy"],
        "Held out": evaluate(fit, data.tests["ood"])["accuracy"],
    }
    for factor, fit in zip(factors, train(runs, device=where, progress=False), strict=True)
)
picked, oracle = (sweep.loc[sweep[column].idxmax()] for column in ("Validation", "Held out"))
show_table(
    sweep,
    f"""Validation picks the factor {picked["Factor"]}, which scores {picked["Held out"]:.3f} on the
    held-out style. An oracle picks {oracle["Factor"]}, for {oracle["Held out"]:.3f}. These are
    CSG-ind's accuracies with one seed, so small gaps mean little. {LIVE}""",
)

# %% [markdown] tags=["solution"]
# Validation rows can veto a weight so heavy that it spoils the classifier. But the tint is a good guide there, so they cannot reward a model for ignoring it.
#
# Reconstruction asks only that $s$ and $v$ *together* hold the image. The tint fills most of the pixels, and nothing in that term says that it belongs in $v$.
#
# :::{solution-end}
# :::

# %% tags=["remove-cell"]
# The weight of the mean squared error was carried over, and the prior hardly steers.
assert abs(carried / on_images - 1) < 0.01
assert shares["CSG-ind less CSG"] < 1e-3 and pull["Prior"] < pull["Reconstruction"] / 100
mean_of = on_digits.groupby("method")["value"].mean()
assert np.ptp(mean_of[["autoencoder", "csg", "csg-ind"]]) < 0.04

# The networks learnt, and they lean on the tint.
assert quick or mean_of.drop("majority").min() > mean_of["majority"] + 0.15
assert quick or reliance.loc["ce", "mean"] > 0.03

# On stored runs too, every network beats the majority class, and the three are nearly one method.
for _, rows in pick(stored, dataset="pacs", variant="").groupby("task"):
    means = rows.groupby("method")["value"].mean()
    assert "majority" not in means or (means.drop("majority") > means["majority"]).all()
    assert not means.filter(["autoencoder", "csg", "csg-ind"]).std() > 0.02
