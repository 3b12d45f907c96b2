# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Causal representation learning
#
# A predictor uses its label's *effects* as gladly as its *causes*, and fails when the effects change. Can we learn a *code* of the input, a short vector, that holds the causes alone? You will derive, build and test two attempts, **CaRI** {cite:p}`yang2023cari` and **CSG** {cite:p}`liu2021csg`, repair the claims that do not hold as printed, and learn what does find the causes.

# %% tags=["parameters", "remove-cell"]
profile = None

# %% tags=["remove-input"]
import matplotlib.pyplot as plt
import numpy as np

from cari_book.finding_causes import gap_closed, load_study
from cari_lib import load_results
from cari_lib.book import begin_chapter, draw_graph, in_words, pick, say, show_figure
from cari_lib.book.style import BLUE, RED
from cari_lib.studies import paired_difference, summarise
from cari_lib.theory import four_bit_model, risk

profile = begin_chapter(profile)

trained, flips = four_bit_model().joint(), np.linspace(0.02, 0.7, 35)
worlds = [four_bit_model(dc_flip=flip).joint() for flip in flips]
losses = {
    name: np.array(
        [risk(w.marginal([*inputs, "y"]), trained.conditional("y", inputs)) for w in worlds]
    )
    for name, inputs in {"cause": ["pa"], "both": ["pa", "dc"]}.items()
}

figure, (left, right) = plt.subplots(1, 2, figsize=(6.8, 2.0), width_ratios=[1, 1.5])
places = {"cause": (0, 0.6), "label": (0.7, 0), "effect": (1.4, 0.6)}
draw_graph(left, places, [("cause", "label"), ("label", "effect")], shifted=["effect"])
right.plot(flips, losses["both"], color=RED)
right.plot(flips, losses["cause"], color=BLUE)
right.axvline(0.1, color="grey", linestyle=":", linewidth=1)
right.text(0.11, 1.05, "trained here", color="grey")
right.set(xlabel="How often the effect misleads", ylabel="Log-loss")
right.text(0.7, 0.27, "reads the cause", color=BLUE, ha="right")
right.text(0.55, 1.05, "reads both", color=RED, ha="right")
show_figure(
    figure,
    "Reading the label's effect wins in training, and loses once that effect changes enough.",
    alt="""A chain from cause to label to effect, beside two loss curves. That of the causal
    predictor is flat. The other starts below it and rises far above.""",
)

# %% [markdown]
# ## What we found

# %% tags=["remove-input"]
stored = pick(load_results(), mode="standard", norm="2", metric="auc")
simulated = summarise(pick(stored, dataset="synthetic", method="cari"), ["split"])
simulated = simulated.set_index("split")
ratings = pick(stored, split="ood", dataset=["coat", "pcic"])
gaps = paired_difference(ratings, {"method": "cari"}, {"method": "base"}, ["dataset"])
wins = ["neither", "one", "both"][(gaps["sign"] > 0).sum()]
digits = pick(load_results("shifted_mnist"), split="unshifted", metric="accuracy")
means = digits.groupby("method")["value"].mean()
lead = paired_difference(digits, {"method": "csg"}, {"method": "ce"}, ["split"]).iloc[0]
closed = gap_closed(load_study("causes", None)[0])["closed"]
say(
    f"""- **Observation alone is not enough.** Without more assumptions,
      [no objective](02_minimal_sufficient_causes.ipynb) can tell a label's causes from its effects.
    - **CaRI leans on effects.** Its AUC [falls](07_representations.ipynb) from
      {simulated["mean"]["iid"]:.2f} to {simulated["mean"]["ood"]:.2f} (0.5 is guessing) when they
      stop following the label. It clearly beats a plain network on {wins} of
      [two test sets of real ratings](06_benchmarks.ipynb).
    - **CSG** gets {means["csg"]:.0%} of [a test set of digits that have moved](10_shifted_mnist.ipynb) right,
      which is {in_words(lead)} a plain network's {means["ce"]:.0%}. A plain autoencoder gets
      {means["autoencoder"]:.0%}.
    - **A small experiment, or data from a few places, can be enough.** In linear worlds,
      [removing the effects](12_finding_causes.ipynb) closes at least {int(100 * closed.min())}% of
      the gap to a model that is handed the causes."""
)

# %% [markdown]
# These figures are means over stored runs, and their chapters give the intervals. On real data those [cover the luck of training, and not that of the test sample](#benchmarks-coverage). [The scorecard](14_scorecard.ipynb) has a verdict on each of the papers' claims, and on our own.
#
# ## How to read it
#
# You need probability up to conditional expectation, and enough PyTorch to have trained a network. Causal graphs and information theory are taught as they are needed. The [notation](../docs/notation.md) and the [glossary](../docs/glossary.md) have a page each.
#
# | | Chapter | The question |
# |--:|:--|:--|
# | 1 | [Causal models](01_causal_models.ipynb) | How does doing differ from seeing? |
# | 2 | [Minimal sufficient causes](02_minimal_sufficient_causes.ipynb) | What should a causal code hold, and can an objective find it? |
# | 3 | [Attacks](03_attacks.ipynb) | How do we test whether a code is robust? |
# | 4 | [CaRI](04_cari.ipynb) | How does "compress the input, and keep what predicts the label" become a loss? |
# | 5 | [Do causes generalise better?](05_generalisation.ipynb) | What do causes guarantee, and at what price? |
# | 6 | [The benchmarks](06_benchmarks.ipynb) | How do we compare methods fairly? |
# | 7 | [What the representation holds](07_representations.ipynb) | Has a learned code kept the causes? |
# | 8 | [CSG](08_csg.ipynb) | How can a model of how the input is made predict in a domain that it has not seen? |
# | 9 | [What CSG can guarantee](09_csg_theory.ipynb) | When does such a model find the factor that causes the label? |
# | 10 | [Shifted MNIST](10_shifted_mnist.ipynb) | Can a network learn a digit's shape when its position gives it away? |
# | 11 | [Photographs](11_photographs.ipynb) | What carries over from paintings to sketches? |
# | 12 | [Finding the causes](12_finding_causes.ipynb) | What is the least that we must add to the data? |
# | 13 | [Your own data](13_your_data.ipynb) | How do I get from a table, or [a new loss](13_your_method.ipynb), to a fair comparison? |
# | 14 | [The scorecard](14_scorecard.ipynb) | Which claims can I rely on? |
#
# You need not read it in order.
#
# | To learn | Read chapters |
# |:--|:--|
# | the main idea, in an afternoon | 1, 2 and 12 |
# | CaRI, and how to test it | 1 to 7 |
# | CSG | 1, [the five facts](#msc-information) in 2, [the intervals](#benchmarks-intervals) in 6, and 8 to 11 |
# | what works on your table | 13, then 12 |
# | how to teach it | [the page for instructors](../docs/instructors.md) |
#
# Every lesson ends with exercises and worked solutions. On the web, proofs, solutions and plotting code are folded, and open with a click.
#
# ## How to run it
#
# Every chapter is a notebook, and its numbers are computed when the book is built. From the project's folder:
#
# ```bash
# make book                  # installs what it needs, and builds these pages
# source .venv/bin/activate
# papermill chapters/04_cari.ipynb out.ipynb -p dataset coat
# ```
#
# The last command downloads a small set of ratings, and trains CaRI and its baselines on them. A laptop is enough.
#
# Small examples train as a chapter runs. Large tables are read from the *stored records* of longer runs, which `make reproduce` remakes, and each caption says which it is. The parameter `profile` sets the size of a run: `quick`, `book` or `paper`. To use the methods in your own code, start with [the estimators](../docs/estimators.md) or [the library](../docs/library.md).

# %% tags=["remove-cell"]
at_training = np.argmin(abs(flips - 0.1))
assert losses["both"][at_training] < losses["cause"][at_training] < losses["both"][-1]
assert np.ptp(losses["cause"]) < 1e-12
assert simulated["high"]["ood"] < simulated["low"]["iid"]
assert gaps["dataset"].tolist() == ["coat", "pcic"]
