# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # The benchmarks
#
# A table says that one method beats another in the third decimal place. Would it do so again, with another split, another learning rate, or another way of counting?
#
# This chapter measures the tables of {cite:t}`yang2023cari` afresh, and uses them as a lesson in comparing methods. By the end you will be able to
#
# - run a search that never looks at test data, and say what looking would have gained;
# - tell a difference from noise, by pairing runs, and say which noise an interval covers;
# - trace the gap between two sets of results to its causes, one change at a time.
#
# Read [Attacks](03_attacks.ipynb) and [CaRI](04_cari.ipynb) first. The page trains one small search and ten more networks, in about a minute. The large tables come from stored records. Every table is also exported to `output_dir`, as CSV and as LaTeX, under the name in its caption.

# %% tags=["parameters"]
dataset = None  # for the search: coat, coat_ids, coat_both, pcic, yahoo or synthetic
profile = None  # quick or book; paper also remakes the stored records
seeds = None  # how many; None takes the profile's number
device = "auto"
output_dir = "outputs/06_benchmarks"
workers = 0  # local processes to train on
scheduler = None  # or the address of a Dask scheduler
fresh = False  # at the paper profile, retrain the runs that are stored too
records_dir = None  # None takes the book's own records
exercise_seed = 0  # draws the numbers in the exercises

# %% tags=["hide-input"]
from dataclasses import replace
from itertools import combinations

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

from cari_book.benchmarks.figures import draw_intervals, draw_radius, draw_scores, draw_search
from cari_book.benchmarks.protocols import PROTOCOLS, SCORES, score_names, under_all_protocols
from cari_book.benchmarks.sampling import resampled_auc, scores_of, users_of
from cari_book.benchmarks.tables import cari_minus, search_choices, search_runs, spread_table
from cari_lib import Run, load_dataset, load_results, train
from cari_lib.book import (
    CONDITIONS,
    DATASET_NAMES,
    METRIC_NAMES,
    NORM_NAMES,
    SPLIT_NAMES,
    begin_chapter,
    by_condition,
    check_choice,
    check_count,
    count_signs,
    device_here,
    difference_text,
    export_as_text,
    in_words,
    interval_scope,
    lay_out,
    leaders,
    listed,
    method_name,
    pick,
    pick_dataset,
    prepare_output,
    published_as_scored,
    remake_studies,
    results_table,
    say,
    show_figure,
    show_table,
    standing,
    with_interval,
    write_results,
)
from cari_lib.robustness import Attack
from cari_lib.studies import (
    Logistic,
    Scoring,
    cari_paper,
    choose,
    describe_failures,
    grid,
    headline_rows,
    load_records,
    paired_difference,
    run_study,
    summarise,
    to_frame,
)

profile = begin_chapter(profile)
example = pick_dataset(dataset, ["coat", "coat_ids", "coat_both", "pcic", "yahoo", "synthetic"])
example_seeds = check_count("seeds", (2 if profile == "quick" else 3) if seeds is None else seeds)
check_choice("value of fresh", fresh, (False, True))
here = device_here(device, scheduler)
TABLES = ["table_[123]_*", "ids_coat_*", "distance_*", "ablations_*", "search", "search_choices"]
output = prepare_output(output_dir, *TABLES, "settings", "stopping")
how = {"device": device, "workers": workers, "scheduler": scheduler}

studies = cari_paper.CHAPTER_STUDIES["06_benchmarks"]
if profile == "paper":
    remade = remake_studies(studies, dataset, seeds, records_dir, fresh=fresh, **how)
    write_results(headline_rows(remade), output)

stored = {study: load_records(study, records_dir) for study in studies}
results = pick(
    load_results(folder=records_dir), dataset=list(cari_paper.STUDIES["benchmarks"].seeds)
)
published = published_as_scored()
REMAKE = "From stored records, which `make reproduce CHAPTER=06_benchmarks` remakes."
SCOPE = interval_scope("coat")  # as on all the ratings


def export(name: str, table: pd.DataFrame, caption: str, shown: pd.DataFrame | None = None) -> None:
    """Write a table to files, and show it, or in its place a narrower form that fits the page."""
    export_as_text(table, output / name)
    show_table(table if shown is None else shown, f"{caption} Exported as `{name}`.")


def published_only(table: pd.DataFrame) -> pd.DataFrame:
    """With no value of ours before it, the paper's needs no brackets."""
    return table.drop(columns="Status").replace(r"^– \[(.+)\]$", r"\1", regex=True)


def title(name: str, split: str) -> str:
    return f"{DATASET_NAMES[name]}, {SPLIT_NAMES[split]}"


def seeds_of(rows: pd.DataFrame) -> str:
    counts = sorted(set(rows.groupby(["dataset", "method"])["seed"].nunique()))
    return f"{' or '.join(map(str, counts))} seed{'s' * (counts != [1])}"


def say_what_is_missing(study: str) -> None:
    there = {record["dataset"] for record in stored[study]}
    if missing := [
        DATASET_NAMES[name] for name in cari_paper.STUDIES[study].seeds if name not in there
    ]:
        say(f"**Not re-measured:** {listed(missing)}.")
    if failures := describe_failures(stored[study]):
        say(f"**Failed runs, left out:** {len(failures)}. The first: {failures[0]}.")


# %% [markdown]
# (benchmarks-protocol)=
# ## The protocol
#
# A protocol is the set of rules that turns a method into a number. Ours are the same for every method, and none of them looks at a test score. {cite:t}`gulrajani2021domainbed` argue that a method is incomplete without its rule for choosing a model, so that rule is part of ours.
#
# **Data.** The paper uses three sets of ratings: of coats in **Coat** {cite:p}`schnabel2016coat`, of songs in **Yahoo! R3**, and of film tags in **PCIC**. The label is whether the user likes the item. We run Coat twice: from features, as the paper does, and from ids. Yahoo! R3 is licensed to each user, so the book cannot fetch it, and has no records of it.
#
# **Splits.** Each seed draws its own training and validation rows from the ratings that users chose to give. On Coat and Yahoo! R3 a third of those ratings is first set aside, as the **i.i.d.** test split. Ratings of items shown at random are the out-of-distribution (**OOD**) test split. With stars, a like is four or more. [The manual](../docs/data.md) has the sizes.
#
# **Epochs.** After each epoch a run gets a **validation score**: its AUC on the validation rows, or in robust mode the mean of its clean and attacked AUC there. It stops when that score has not risen for a few epochs, and keeps its best weights.
#
# **Settings.** Each method tries twelve settings in each mode. They are the pairs of a learning rate and a batch size in the table. Each pair comes with one value of $\lambda$, so that Base, which has none, gets as many tries as the others. Logistic regression tries twelve penalties.

# %%
settings = [method for method in cari_paper.search_space(example) if method.name == "cari"]
if profile == "quick":
    settings = [replace(method, max_epochs=1) for method in settings]

# %% tags=["hide-input"]
layout = pd.DataFrame(
    {"Learning rate": f"{m.learning_rate:g}", "batch": f"Batch of {m.batch_size}"} for m in settings
)
export(
    "settings",
    lay_out(layout, [f"λ = {m.kl_weight:g}" for m in settings], ["Learning rate"], "batch"),
    """The twelve settings. The paper searches more widely: learning rates from 0.1 to 0.0001, and
    batches of 64 to 1,024.""",
)

# %% [markdown]
# **Choice.** Each seed keeps the setting with its own best validation score. Pooling the seeds' scores would be a leak, since one seed's validation rows are among another's test rows.
#
# ### A search, live
#
# Here is the whole procedure for one method, CaRI in standard mode, on the data set that `example` names.

# %%
beta = cari_paper.RADIUS[example]
scoring = Scoring((Attack(beta, "2"), Attack(beta, "inf")))
trials = grid(example, settings, example_seeds, scoring)
trials += cari_paper.baselines(example, example_seeds, beta, cari_paper.PENALTIES)

records = run_study(trials, **how)
live = to_frame(choose(records))
if profile != "paper":
    write_results(live, output)

# %% [markdown]
# We scored every setting on the test rows, which lets us ask what an **oracle** would report. An oracle uses knowledge that no real method has: here, the test scores.

# %%
clean_ood = {"split": "ood", "metric": "auc", "norm": "2"}
tried = pick(to_frame(records), method="cari", **clean_ood)
chosen = pick(live, method="cari", **clean_ood)
oracle = tried.loc[tried.groupby("seed")["value"].idxmax()]

# %% tags=["hide-input"]
if dataset is None and example == "synthetic":
    say("**Coat's files were not at hand when this page was run, so it uses the simulator.**")
for warning in load_dataset(example).warnings:
    say(f"**Warning.** {warning}")
if failures := describe_failures(records):
    say(f"**Failed runs, left out:** {len(failures)}. The first: {failures[0]}.")
if example_seeds == 1:
    say("One seed gives no interval, so this search supports no claim of a difference.")
optimism = oracle["value"].mean() - chosen["value"].mean()
show_figure(
    draw_search(tried, chosen, oracle),
    f"""On {DATASET_NAMES[example]}, the settings chosen on validation data average an OOD AUC of
    {chosen["value"].mean():.3f}, and the oracle would report {optimism:.3f} more. The mean of all
    settings is {tried["value"].mean():.3f}. Each dot is a setting and each colour a seed
    ({seeds_of(tried)}). Computed on this page, by
    `papermill chapters/06_benchmarks.ipynb out.ipynb -p dataset {example}`.""",
    alt="""Two scatter plots of validation AUC against OOD test AUC. For each seed the rightmost dot
    is ringed, and the highest is boxed.""",
)
stalled = tried[tried["validation_score"] < 0.55]
if len(stalled) and profile != "quick":
    say(f"""{len(stalled)} of the {len(tried)} runs stopped with a validation AUC below 0.55. Early
        stopping can end a slow starter before it has learnt anything, which is one reason to try
        several settings.""")

# %% [markdown]
# For each seed, validation takes the dot furthest to the right, and the oracle takes the highest. The oracle cannot lose, and it gains even when all the settings are equally good, because it collects their luck ({ref}`ex-bench-luck`). A method with noisier runs, or more settings, collects more.
#
# Validation rows come from the training distribution, so they need not rank the settings as the OOD rows do. That is part of the problem. If we had OOD rows to choose on, we could also train on them.
#
# (benchmarks-intervals)=
# ### Intervals and paired differences
#
# With $n$ seeds whose scores have mean $\bar v$ and standard deviation $s$, we report the 95% interval
#
# $$
# \bar v \pm c_n\, \frac{s}{\sqrt n},
# $$ (eq-bench-interval)
#
# where $c_n$ is the 97.5% point of Student's distribution with $n - 1$ degrees of freedom. For five seeds it is 2.78, well above the familiar 1.96. The part after the ± is the interval's **reach**.
#
# Two methods with the same seed share a split, and an easy split lifts both. So we subtract their scores seed by seed, and apply {eq}`eq-bench-interval` to the differences. We call a difference **clear** only if that interval excludes zero.

# %%
gap = paired_difference(
    pick(live, **clean_ood), {"method": "cari"}, {"method": "logistic"}, by=["metric"]
).iloc[0]
say(f"""Here CaRI's OOD AUC is {in_words(gap)} that of logistic regression: the difference is
    {with_interval(gap, signed=True)}.""")

# %% [markdown]
# (benchmarks-coverage)=
# ### What an interval covers
#
# An interval over seeds covers what a seed draws anew, and nothing else. A seed always draws the validation rows, the first weights and the order of the batches. It seldom draws the test rows.
#
# | Test rows | From seed to seed | Sampling error |
# |:--|:--|:--|
# | The simulator's | fresh rows | covered |
# | i.i.d., on Coat and Yahoo! R3 | another third of the same ratings | partly covered |
# | OOD, on Coat, PCIC and Yahoo! R3 | the same rows | left out |
# | CelebA, Shifted MNIST, photographs | the same rows | left out |
#
# So on real data an interval says where the mean of many seeds would lie *on this test set*. More seeds shrink it towards nothing, but the luck of who was asked for ratings stays.
#
# How large is that luck? The **bootstrap** estimates it. Keep the trained models, draw as many users as the test set has from among them, with replacement, and score again. We draw whole users, since one person's ratings are not independent. All methods get the same draws, so their differences are paired here too. The models below have their default settings.

# %%
count, draws = (2, 20) if profile == "quick" else (5, 200)
splits = [load_dataset(example, seed) for seed in range(count)]
test, users = splits[0].tests["ood"], users_of(example)
short = {"max_epochs": 1} if profile == "quick" else {}
base, *_, cari = cari_paper.defaults(example, **short)

scores = {"logistic": [Logistic().fit(d.train, d.schema)(test)[:, 1] for d in splits]}
for method in (base, cari):
    fits = train([Run(method, d, seed) for seed, d in enumerate(splits)], device=here)
    scores[method.name] = [scores_of(fit, test) for fit in fits]

by_seed = pd.DataFrame({m: [roc_auc_score(test.labels, s) for s in scores[m]] for m in scores})
by_draw = pd.DataFrame({m: resampled_auc(scores[m], test.labels, users, draws) for m in scores})

# %% tags=["hide-input"]
quantities = {"CaRI": "cari", "CaRI − logistic": "cari - logistic", "CaRI − Base": "cari - base"}
reaches = {}
for name, formula in quantities.items():
    values = by_seed.eval(formula).rename("value").rename_axis("seed").reset_index()
    over_seeds = summarise(values.assign(quantity=name), ["quantity"]).iloc[0]
    reaches[name] = {
        "Mean": over_seeds["mean"],
        "Reach over seeds": over_seeds["high"] - over_seeds["mean"],
        "Reach over test sets": 1.96 * by_draw.eval(formula).std(),
    }
reaches = pd.DataFrame(reaches).T
left_out = reaches["Reach over test sets"]
whose = "of one seed" if example == "synthetic" else f"from {len(set(users)):,} users"
show_table(
    reaches.rename_axis("OOD AUC"),
    f"""On {DATASET_NAMES[example]}, another test set of this size could move CaRI's AUC by
    {left_out["CaRI"]:.3f}, and its difference from Base's by {left_out["CaRI − Base"]:.3f}. Both columns
    of reaches are at 95%: over {count} seeds, and over {draws} bootstrap samples of the
    {len(test):,} test rows {whose}. Computed on this page.""",
)

# %% [markdown]
# Where the test rows are fixed, the last column is what our intervals leave out. Pairing can remove most of it, as far as two models find the same rows hard. So it matters most for a single score, and for a gap between unlike models. To speak of other users, combine the two reaches, roughly as the root of the sum of their squares. Our stored records hold scores and not each row's prediction, so their tables have the first reach alone.
#
# For an accuracy $p$ on $m$ independent rows no bootstrap is needed. The reach over test sets is about $1.96 \sqrt{p (1 - p) / m}$, which is at most $1 / \sqrt m$.
#
# Three cautions, then, go with the intervals in this book.
#
# - On real data, *clear* means clear on this test set. A gap that is no larger than its reach over test sets may vanish, or turn round, on another. And a published score that misses our interval by so little may differ only in its rows.
# - Where nothing differs, about one comparison in twenty still comes out clear. We make many, so look for patterns.
# - "Not clearly different" does not mean equal. The interval's width says how much could be hidden.
#
# ### What the full search chose
#
# The stored records repeat this for four methods and three ways of training: standard, and robust in each norm. Before reading their scores, check the search itself. Choices that pile up on an edge of the grid suggest a better setting beyond it, and a run that meets the epoch limit may have been still learning.

# %% tags=["hide-input"]
runs = search_runs(stored["benchmarks"])
choices = search_choices(runs)
networks = runs[runs["learning_rate"].notna()]
setting_names = {
    "learning_rate": "learning rate",
    "batch_size": "batch size",
    "kl_weight": "λ",
    "c": "inverse penalty of logistic regression",
}
say_what_is_missing("benchmarks")
if len(networks):
    export(
        "search",
        pd.DataFrame(
            {
                "Data": DATASET_NAMES[name],
                "Runs": len(rows),
                "Failed": rows["failed"].sum(),
                "Met the epoch limit": rows["at_limit"].sum(),
                "Chosen": rows["chosen"].sum(),
                "Chosen, at the limit": (rows["chosen"] & rows["at_limit"]).sum(),
                "Median chosen epoch": f"{pick(rows, chosen=True)['best_epoch'].median():g}",
            }
            for name, rows in networks.groupby("dataset")
        ),
        f"""Of the {networks["chosen"].sum()} networks that were chosen,
        {(networks["chosen"] & networks["at_limit"]).sum() or "none"} met the epoch limit.
        {REMAKE}""",
    )
for name, rows in networks.groupby("dataset"):
    edges = pick(choices, dataset=name, edge=["lowest", "highest"]).query("share > 0.5")
    crowded = listed(
        f"the {edge.edge} {setting_names[edge.setting]} ({edge.tried:g}, in {edge.share:.0%})"
        for edge in edges.itertuples()
    )
    finding = f"most choices fall on {crowded}" if len(edges) else "no edge takes most choices"
    planned = cari_paper.STUDIES["benchmarks"].trials(name, int(rows["seed"].max()) + 1)
    unfinished = len(pick(runs, dataset=name)) < len(planned)
    say(f"On {DATASET_NAMES[name]}, {finding}." + " **This search is unfinished.**" * unfinished)

# %% tags=["remove-input", "hide-output"]
if len(choices):
    counts = choices.sort_values(["setting", "tried"], kind="stable")
    counts = counts.assign(
        Setting=counts["setting"].map(setting_names),
        Value=counts["tried"].map("{:g}".format),
        data=counts["dataset"].map(DATASET_NAMES),
    )
    export(
        "search_choices",
        lay_out(counts, list(map(str, counts["chosen"])), ["Setting", "Value"], "data"),
        f"How often each value was chosen, over all methods, modes and seeds. {REMAKE}",
    )

# %% [markdown]
# So read what follows as a comparison at an equal, modest budget. It is not the best that each method could ever do. In particular, early stopping is hard on a method whose validation score stalls before it rises.
#
# ## The paper's tables
#
# The paper reports "AUC" and accuracy, on clean and on attacked codes. Its released code {cite:p}`yang2023code` computes that "AUC" from predicted labels, which makes it balanced accuracy ({prf:ref}`prop-attack-label-auc`). We cannot be sure that the tables came from that code, but we take it as the best guide. So the published "AUC" stands beside our **balanced accuracy**, and we show the AUC of the scores too. Attacked AUC {ref}`can fall to zero while no label changes <attack-metrics>`, which is another reason to show both.
#
# We add two rows that the paper does not have. The majority class shows what knowing nothing scores, and logistic regression shows what a simple model does. Neither has a code to attack.
#
# These tables follow the paper, and use an attack alone, at an absolute radius on the code. So each attacked score is an upper bound, and a code of larger spread faces a weaker opponent. {ref}`The bracketed comparison <attack-brackets>` adds a certificate and a relative radius, and says which leads survive.
#
# Every finding below is about [these test sets](#benchmarks-coverage). Each set of findings is followed by its full tables, which are for looking things up. On the web they are folded.


# %% tags=["hide-input"]
def against_rivals(rows: pd.DataFrame, metric: str) -> pd.DataFrame:
    cells = by_condition(rows, metric)
    return pd.concat(
        cari_minus(rival, cells, ["mode", "condition"]).assign(rival=rival)
        for rival in ("base", "ib", "r-cvae", "logistic")
    )


def show_findings(name: str, split: str) -> None:
    rows, paper = (pick(table, dataset=name, split=split) for table in (results, published))
    if rows.empty:
        instead = " The tables below give the paper's values." * (not paper.empty)
        return say(f"**{title(name, split)}: not re-measured.**{instead}")
    show_figure(
        draw_scores(rows, paper),
        f"""{title(name, split)}, at $\\beta = {cari_paper.RADIUS[name]:g}$. {leaders(rows)} Lines are 95%
        intervals over {seeds_of(rows)}, and ticks are single seeds. {SCOPE} The dotted line is chance.
        {"Red stars are the published values." * (not paper.empty)} In the clean panels, robust
        models are those trained in the 2-norm. {REMAKE}""",
        alt=f"Dot plots of each method's AUC and balanced accuracy on {title(name, split)}.",
    )
    gaps = against_rivals(rows, "auc")
    clean = pick(gaps, mode="standard", condition="Clean").set_index("rival").to_dict("index")
    if clean:
        say(f"On these rows and in standard mode, CaRI's clean AUC is {standing(clean)}.")
    attacked = gaps[gaps["condition"] != "Clean"]
    if len(attacked):
        say(
            "Two modes and two norms give four comparisons of attacked AUC. "
            + " ".join(
                f"Against {method_name(rival)}, CaRI is {count_signs(some)}."
                for rival, some in attacked.groupby("rival")
            )
        )
    balanced = pick(rows, metric="balanced_accuracy", norm="2", method="cari")
    theirs = pick(paper, metric="balanced_accuracy", norm="2", method="cari", mode="standard")
    for ours in summarise(pick(balanced, mode="standard"), ["mode"]).to_dict("records"):
        beside = "".join(f", where the paper reports {value:.3f}" for value in theirs["value"])
        flat = (balanced["value"] - 0.5).abs().lt(0.01).sum()
        flat = {0: "none", len(balanced): "all"}.get(flat, flat)
        say(f"""Standard CaRI's balanced accuracy is {with_interval(ours)}{beside}. Of the
            {len(balanced)} CaRI models in the clean panel, {flat} came within 0.01 of the one half
            that a constant answer scores.""")


def show_tables(number: str, name: str, split: str) -> None:
    rows, paper = (pick(table, dataset=name, split=split) for table in (results, published))
    for norm, norm_name in NORM_NAMES.items():
        table = results_table(pick(rows, norm=norm), list(METRIC_NAMES), pick(paper, norm=norm))
        stem = f"{number}_{name}_{split}_{norm}"
        if len(table) and rows.empty:
            table = table.drop(columns=["AUC", "Attacked AUC"]).assign(Status="not re-measured")
            caption = f"{title(name, split)}, {norm_name}: the paper's values, not re-measured."
            export(stem, table, caption, published_only(table))
        elif len(table):
            brackets = "The paper's values are in brackets." * (not paper.empty)
            attacked = list(table.filter(like="Attacked"))
            show_table(
                table.drop(columns=attacked),
                f"""{title(name, split)}: clean scores, with robust runs trained in the {norm_name}.
                {brackets} Means ± the reach of their 95% intervals, over {seeds_of(rows)}.
                {SCOPE} {REMAKE}""",
            )
            export(
                stem,
                table,
                f"{title(name, split)}: the same networks, attacked in the {norm_name}.",
                table.loc[table[attacked].ne("–").any(axis=1), ["Method", "Mode", *attacked]],
            )
    gaps = pd.concat(
        against_rivals(rows, metric).assign(Score=METRIC_NAMES[metric])
        for metric in ("auc", "balanced_accuracy")
    )
    if len(gaps):
        gaps["attacked"] = gaps["condition"] != "Clean"
        gaps = gaps.sort_values(["Score", "mode", "attacked"], ascending=[True, False, True])
        gaps = gaps.assign(
            Mode=gaps["mode"], Codes=gaps["condition"], vs="vs " + gaps["rival"].map(method_name)
        )
        cells = list(map(difference_text, gaps.to_dict("records")))
        table = lay_out(gaps, cells, ["Score", "Mode", "Codes"], "vs")
        for score, lines in table.groupby("Score"):
            shown = lines.drop(columns="Score")
            export(
                f"{number}_{name}_{split}_paired",
                table,
                f"""{score} on {title(name, split)}: CaRI minus each rival in the same mode, paired
                by seed. Clear differences are bold here, and have an asterisk in the files.
                {SCOPE} {REMAKE}""",
                shown.rename(columns={"vs Logistic regression": "vs logistic"}),
            )


# %% [markdown]
# (paper-table-1)=
# ### Table 1: PCIC and Yahoo! R3
#
# PCIC gives the ids of a user and a film tag, and has only an OOD test split.

# %% tags=["hide-input"]
show_findings("pcic", "ood")

# %% tags=["remove-input", "hide-output"]
show_tables("table_1", "pcic", "ood")

# %% [markdown]
# With [your own copy](../docs/data.md) of Yahoo! R3, `make reproduce DATASET=yahoo` measures it like the others.

# %% tags=["hide-input"]
show_findings("yahoo", "ood")
show_findings("yahoo", "iid")

# %% tags=["remove-input", "hide-output"]
show_tables("table_1", "yahoo", "ood")
show_tables("table_1", "yahoo", "iid")

# %% [markdown]
# (paper-table-2)=
# ### Table 2: Coat
#
# On Coat the paper's input is 14 features of the user and 33 of the coat. First the OOD split, which is the one that a causal code should help with.

# %% tags=["hide-input"]
show_findings("coat", "ood")

# %% [markdown]
# Balanced accuracy depends on where a model draws its line, and AUC does not. When likes are rare and the features weak, few rows have a chance of a like above one half. A well-calibrated model then says "no" to almost everyone, however well it ranks them. Our search chooses by AUC, so it does nothing to prevent this.

# %% tags=["remove-input", "hide-output"]
show_tables("table_2", "coat", "ood")

# %% [markdown]
# Then the i.i.d. split, with the same models.

# %% tags=["hide-input"]
show_findings("coat", "iid")

# %% tags=["remove-input", "hide-output"]
show_tables("table_2", "coat", "iid")

# %% [markdown]
# ### Coat with ids
#
# A gap between methods needs a yardstick. One is the gap that a different input makes. Here the same ratings are predicted from the ids of the user and the coat, as on PCIC. The paper has no such table.

# %% tags=["hide-input"]
show_findings("coat_ids", "ood")
standard = pick(results, mode="standard", **clean_ood)
from_ids = paired_difference(standard, {"dataset": "coat_ids"}, {"dataset": "coat"}, ["method"])
for gain in pick(from_ids, method="cari").to_dict("records"):
    means = pick(standard, dataset="coat").groupby("method")["value"].mean()
    means = means.drop(["majority", "logistic"], errors="ignore")
    say(f"""Changing the input from features to ids moves standard CaRI's clean OOD AUC by
        {with_interval(gain, signed=True)}. On the features, the best and the worst of the networks
        are {means.max() - means.min():.3f} apart.""")

# %% tags=["remove-input", "hide-output"]
show_tables("ids", "coat_ids", "ood")
show_tables("ids", "coat_ids", "iid")

# %% [markdown]
# (paper-table-3)=
# ### Table 3: is the gap larger than the noise?
#
# r-CVAE is CaRI without the negative term, so the gap between them is the paper's evidence for that term. Its Table 3 gives the standard deviation of each over five runs. We can go a step further, and pair them.

# %% tags=["hide-input"]
cell = ["dataset", "split", "mode", "condition"]
ours, theirs = (by_condition(table, "balanced_accuracy") for table in (results, published))
term_gaps = cari_minus("r-cvae", ours, cell, theirs).dropna(subset="published")
term_gaps = term_gaps.sort_values(cell[:3], ascending=[True, False, False])
if term_gaps.empty:
    say("**Not re-measured.** The tables below give the paper's values.")
else:
    lines = [f"{title(gap.dataset, gap.split)}, {gap.mode}" for gap in term_gaps.itertuples()]
    show_figure(
        draw_intervals(
            term_gaps.assign(line=lines, panel=term_gaps["condition"]),
            list(CONDITIONS),
            "Balanced accuracy of CaRI minus that of r-CVAE",
            reference=0,
        ),
        f"""Of these {len(term_gaps)} comparisons, CaRI is {count_signs(term_gaps)}. In the paper it
        is ahead in {term_gaps["published"].gt(0).sum()} (red stars). Lines are paired 95% intervals
        over {seeds_of(ours)}, and a filled dot marks a clear difference. {SCOPE} {REMAKE}""",
        alt="Paired differences between CaRI and r-CVAE with intervals, beside the published gaps.",
    )
    in_auc = cari_minus("r-cvae", by_condition(results, "auc"), cell).merge(term_gaps[cell])
    inside = term_gaps["published"].between(term_gaps["low"], term_gaps["high"]).sum()
    spreads = ours.groupby(["method", *cell])["value"].std().rename("ours").reset_index()
    spreads = spreads.merge(theirs.dropna(subset="std"))
    say(f"""The published gap lies inside our interval in {inside or "none"} of them. Wherever both
        it and zero lie inside, our runs can neither confirm that gap nor rule it out. By the AUC of
        scores, CaRI is {count_signs(in_auc)}.""")
    for name, some in spreads.dropna(subset="ours").groupby("dataset"):
        say(f"""On {DATASET_NAMES[name]}, the median standard deviation over seeds is
            {some["ours"].median():.4f} in our cells, and the published median is
            {some["std"].median():.4f}.""")

# %% [markdown]
# The two standard deviations need not measure the same thing. The paper heads its columns "std" and calls them standard errors in the caption, and for five runs those differ by $\sqrt 5$. Ours also includes drawing the split and choosing the setting again. And a model that always gives one answer does not vary at all, so a small value is not always good news.

# %% tags=["remove-input", "hide-output"]
for (name, split), paper in published.groupby(["dataset", "split"]):
    rows = pick(results, dataset=name, split=split)
    table = shown = spread_table(rows, paper)
    caption = f"""standard deviations (SD) over {seeds_of(rows)}, and the paired difference, in bold
        if clear. The paper's values are in brackets. {REMAKE}"""
    if rows.empty:
        table = table.assign(Status="not re-measured")
        shown = published_only(table)
        caption = "the paper's standard deviations (SD) and differences, not re-measured."
    shown = shown.replace({"-norm$": "", "Attacked balanced": "Attacked bal."}, regex=True)
    shown = shown.rename(columns=lambda column: column.replace("Spread", "SD"))
    export(f"table_3_{name}_{split}", table, f"{title(name, split)}: {caption}", shown)

# %% [markdown]
# (paper-figure-4)=
# ## Figure 4: a growing radius
#
# The paper's Figure 4 raises $\beta$, and finds CaRI ahead of Base under attack, and level with or ahead of r-CVAE. We train each method in robust mode at each radius, and attack it at that radius. From here on there is no search: every method keeps its default settings, so that only one thing changes.
#
# A method has a cheap answer to a larger ball, which is to stretch its code ({prf:ref}`prop-attack-rescaling`). So we also plot the code's {ref}`spread <attack-scale>`. A KL term charges for spread, and Base has no such term.

# %% tags=["hide-input"]
by_radius = pick(load_results("radius", records_dir), split="ood")
say_what_is_missing("radius")
for name, rows in by_radius.groupby("dataset"):
    attacked = pick(rows, metric="adv_auc")
    largest = attacked["beta"].max()
    last = pick(attacked, beta=largest, norm=attacked["norm"].max())
    ends = last.groupby("method")[["value", "code_spread"]].mean()
    spreads = listed(f"{s:.2g} for {method_name(m)}" for m, s in ends["code_spread"].items())
    best = ends["value"].max()
    top = f"{method_name(ends['value'].idxmax())} has the highest mean attacked AUC ({best:.3f})"
    if best < 0.5:
        top = f"even the best mean attacked AUC is below chance ({best:.3f})"
    show_figure(
        draw_radius(rows),
        f"""{title(name, "ood")}. At $\\beta = {largest:g}$ in the {NORM_NAMES[last["norm"].max()]},
        {top}, and the codes' mean spreads are {spreads}. Bands are 95%
        intervals over {seeds_of(rows)}, and the dotted line is chance. {SCOPE} {REMAKE}""",
        alt=f"""Attacked AUC, attacked balanced accuracy and the code's spread against the radius,
        for four methods and two norms on {DATASET_NAMES[name]}.""",
    )
    for metric, words in (("adv_auc", "AUC"), ("adv_balanced_accuracy", "balanced accuracy")):
        gaps = {
            r: cari_minus(r, pick(rows, metric=metric), ["norm", "beta"])
            for r in ("base", "r-cvae")
        }
        tallies = [
            f"Against {method_name(r)} it is {count_signs(g)}." for r, g in gaps.items() if len(g)
        ]
        if tallies:
            say(f"Take CaRI's attacked {words} at each radius and norm. {' '.join(tallies)}")

# %% [markdown]
# Where a curve of scores stays level while its spread climbs, the ball has not grown in that code's own units. Such a comparison at equal $\beta$ says more about scale than about causes, and {ref}`a relative radius <attack-scale>` is the remedy. Where attacked AUC falls to zero and the spread stays small, training never got going: the model is nearly constant, and early stopping gave up on it. A longer wait might rescue some of those runs.
#
# (benchmarks-ablations)=
# ## Ablations
#
# An **ablation** changes one part of a method and keeps the rest, seeds included. CaRI adds two things to {ref}`IB <cari-baselines>`: the prior centred on the label, and the negative term. We remove each, and then both.
#
# If removing a term changes nothing, perhaps our version of it was too feeble. So we also give the negative term ten times its weight, and its critic twice the width.

# %% tags=["hide-input"]
variants = {
    "no negative term": "No negative term",
    "no conditional prior": "No conditional prior",
    "neither": "Neither",
    "negative term x10": "Negative term × 10",
    "wider critic": "Wider critic",
}
SCOPE_BY_DATA = "Only on the simulator do intervals cover the sampling of test rows."
ablated = pick(load_results("ablations", records_dir), split="ood")
effects = pd.concat(
    paired_difference(
        ablated, {"variant": variant}, {"variant": "full"}, ["dataset", "mode", "metric"]
    ).assign(Change=change)
    for variant, change in variants.items()
).sort_values(["dataset", "mode"], ascending=[True, False], kind="stable")
effects["Data"] = effects["dataset"].map(DATASET_NAMES).str.removeprefix("the ")
effects["panel"] = [
    f"{e.mode.capitalize()}, {'attacked' if e.metric.startswith('adv_') else 'clean'}"
    for e in effects.itertuples()
]
on_auc = pick(effects, metric=["auc", "adv_auc"])

say_what_is_missing("ablations")
if len(on_auc):
    drawn = on_auc[on_auc["panel"] != "Robust, clean"]
    most = drawn.iloc[drawn["mean"].abs().argmax()]
    show_figure(
        draw_intervals(
            drawn.assign(line=drawn["Data"] + ": " + drawn["Change"].str.lower()),
            ["Standard, clean", "Standard, attacked", "Robust, attacked"],
            "OOD AUC of the variant minus that of CaRI",
            reference=0,
        ),
        f"""The largest change is {with_interval(most, signed=True)}, for "{most["Change"].lower()}"
        on {DATASET_NAMES[most["dataset"]]} ({most["panel"].lower()}). A dot to the left of zero
        favours CaRI as it is. Attacks are in the 2-norm. Lines are paired 95% intervals over
        {seeds_of(ablated)}, and a filled dot marks a clear difference. {SCOPE_BY_DATA} {REMAKE}""",
        alt="Paired differences in AUC between five variants of CaRI and CaRI itself, by data set.",
    )
    tallies = [
        f"- **{change}:** {count_signs(some)}. "
        + f"The largest change is {max(some['mean'], key=abs):+z.3f}.".replace("-", "−")
        for change, some in drawn.groupby("Change", sort=False)
    ]
    say("Over the comparisons in the figure, each variant's AUC stands to CaRI's like this.")
    say("\n".join(tallies))

# %% tags=["remove-input", "hide-output"]
for metric in ("auc", "balanced_accuracy"):
    some = pick(effects, metric=[metric, f"adv_{metric}"])
    some = some.sort_values(
        ["dataset", "mode", "metric"], ascending=[True, False, False], kind="stable"
    )
    if len(some):
        export(
            f"ablations_{metric}",
            lay_out(
                some,
                list(map(difference_text, some.to_dict("records"))),
                ["Data", "Change"],
                "panel",
            ),
            f"""{METRIC_NAMES[metric]} on the OOD split: each variant minus CaRI, paired over
            {seeds_of(ablated)}, in bold if clear. {SCOPE_BY_DATA} {REMAKE}""",
        )

# %% [markdown]
# ### Is it the stopping rule?
#
# The ablations attack in the 2-norm. In the $\infty$-norm the same radius is a far larger ball, and learning is slower. A method that is slow to start could lose there only because early stopping gave up on it. So we train robust CaRI and r-CVAE on Coat once more, for the full hundred epochs, and let each seed choose its epoch and one of two learning rates on validation data.

# %% tags=["hide-input"]
waiting = pick(load_results("stopping", records_dir), split="ood", metric="adv_auc")
say_what_is_missing("stopping")
if len(waiting):
    rules = {"": "Early stopping", "patient": "All 100 epochs"}
    cells = summarise(waiting, ["variant", "method"]).set_index(["variant", "method"])
    behind = cari_minus("r-cvae", waiting, ["variant"]).set_index("variant")
    export(
        "stopping",
        pd.DataFrame(
            {"Training": rules[variant]}
            | {method_name(m): with_interval(cells.loc[variant, m]) for m in ("r-cvae", "cari")}
            | {"CaRI minus r-CVAE": difference_text(gap)}
            for variant, gap in behind.iterrows()
        ),
        f"OOD AUC on Coat under the ∞-norm attack, over {seeds_of(waiting)}. {SCOPE} {REMAKE}",
    )
    for _, gap in behind.loc[behind.index == "patient"].iterrows():
        say(f"With all the epochs, CaRI's attacked AUC is {in_words(gap)} r-CVAE's.")

# %% [markdown]
# A gap that outlasts the wait is not the stopping rule's doing. [The chapter on CaRI](04_cari.ipynb) gives a reason to expect one: the attack on the shifted code sees the label, so the negative term may never be satisfied.
#
# (benchmarks-distance)=
# ## Why our numbers differ from the paper's
#
# When a re-measurement disagrees with a paper, either may be at fault, or they may be measuring different things. The way forward is to list the differences and price each one. The released code suggests three.
#
# 1. **Predicted labels.** Its AUC is taken from labels.
# 2. **The epoch.** It has no validation split, and prints test scores after every epoch. The paper speaks of validation data, but does not say which epoch it reports. An oracle that takes each run's best clean test score shows the most that this choice could add to it.
# 3. **A weaker attack.** It is [mostly noise](03_attacks.ipynb). Our version leaves out its clamp of the code to $\pm 0.5$, and uses the paper's radius.
#
# For Coat we try two more. They are our own guesses, and nothing that we have read says that the authors did either.
#
# 4. **Three stars.** The paper gives no threshold for a like. A lower one makes the classes more even ({ref}`ex-bench-recalls`).
# 5. **Training rows.** The published i.i.d. scores are far above the published OOD ones. We ask whether even the rows that a model was trained on would score so high.
#
# We train each method in robust mode, in the 2-norm, and keep its scores at every epoch. Apart from the threshold, each protocol is then just another reading of the same runs. They last 40 epochs with no early stopping and no search. So "ours" here takes the best validation score of all 40, and can differ from the tables above. In the figures, "AUC" is the AUC of the scores, except under the protocols that take it from predicted labels.

# %%
curves = load_results("curves", records_dir)
rescored = under_all_protocols(curves)

# %% tags=["hide-input"]
as_printed = pick(published, mode="robust", norm="2")
as_printed = as_printed.assign(score=as_printed["metric"].map(score_names(labels=True)))
keys = ["dataset", "split", "method", "score"]
ladder = summarise(rescored, [*keys, "protocol"]).merge(
    as_printed[[*keys, "value"]].rename(columns={"value": "published"}), how="left"
)
ladder = ladder.sort_values("protocol", key=lambda c: c.map(list(PROTOCOLS).index), kind="stable")
ladder["short"] = ladder["published"] - ladder["mean"]
CLEAN, ATTACKED, _ = SCORES


def price(rows: pd.DataFrame, protocol: str, score: str, start: str = "Ours") -> str:
    change = paired_difference(
        pick(rows, score=score), {"protocol": protocol}, {"protocol": start}, ["score"]
    )
    return (
        with_interval(change.iloc[0], signed=True) if len(change) else "an amount not yet measured"
    )


def show_distance(name: str, split: str) -> None:
    rows, steps = (pick(t, dataset=name, split=split, method="cari") for t in (rescored, ladder))
    if rows.empty:
        return say(f"**{title(name, split)}: not re-measured.**")
    together = pick(steps, protocol="All three (oracle)").set_index("score")
    reached = (
        ""
        if together.empty
        else f"""With all three changes, its clean "AUC" is {with_interval(together.loc[CLEAN])}
        against the published {together["published"][CLEAN]:.3f}, and its attacked "AUC" is
        {with_interval(together.loc[ATTACKED])} against {together["published"][ATTACKED]:.3f}."""
    )
    show_figure(
        draw_intervals(
            steps.assign(line=steps["protocol"], panel=steps["score"]),
            SCORES,
            "Score",
            reference=0.5,
        ),
        f"""Robust CaRI on {title(name, split)}, under each protocol. {reached} Red stars are the
        published values, and lines are 95% intervals over {seeds_of(rows)}. {SCOPE} {REMAKE}""",
        alt=f"""CaRI's scores on {title(name, split)} under each protocol, beside the published
        ones.""",
    )
    say(f"""One at a time, and paired by seed: predicted labels move the clean score by
        {price(rows, "Predicted labels", CLEAN)}, and the oracle's epoch moves it by
        {price(rows, "Epoch on test data (oracle)", CLEAN)}. The weaker attack moves the attacked
        score by {price(rows, "Weaker attack", ATTACKED)}.""")
    for guess in ("Three stars", "Training rows"):
        if guess in set(rows["protocol"]):
            say(f"""Using {guess.lower()} moves the clean score by {price(rows, guess, CLEAN)}
                alone, and by
                {price(rows, f"All three, {guess.lower()} (oracle)", CLEAN, "All three (oracle)")}
                on top of the first three changes.""")


say_what_is_missing("protocols")
show_distance("pcic", "ood")
show_distance("coat", "ood")
show_distance("coat", "iid")

# %% tags=["remove-input", "hide-output"]
for (name, split), steps in ladder.groupby(["dataset", "split"]):
    steps = steps.sort_values("method", kind="stable")
    steps = steps.assign(Method=steps["method"].map(method_name), Protocol=steps["protocol"])
    cells = [
        with_interval(step) + f" [{step['published']:.3f}]" * pd.notna(step["published"])
        for step in steps.to_dict("records")
    ]
    lines = ["Method", "Protocol"]
    theirs = steps.dropna(subset="published").assign(Protocol="*Published*")
    parts = [
        lay_out(steps, list(map(with_interval, steps.to_dict("records"))), lines, "score"),
        lay_out(theirs, list(theirs["published"].map("*{:.3f}*".format)), lines, "score"),
    ]
    export(
        f"distance_{name}_{split}",
        lay_out(steps, cells, lines, "score")[[*lines, *SCORES]],
        f"{title(name, split)}: every method in robust mode under each protocol. {REMAKE}",
        pd.concat(parts).sort_values("Method", kind="stable")[[*lines, *SCORES]],
    )

# %% [markdown]
# ### What remains
#
# An explanation has to fit the whole row, and the other methods' rows too. So for each split we take the protocol whose largest miss on CaRI's three scores is smallest, and see what it leaves.

# %% tags=["hide-input"]
if ladder.empty:
    say("**Not re-measured.**")
remainders = []
for (name, split), steps in ladder.dropna(subset="published").groupby(["dataset", "split"]):
    misses = pick(steps, method="cari").groupby("protocol")["short"].agg(lambda s: s.abs().max())
    if len(misses):
        nearest = pick(steps, protocol=misses.idxmin()).sort_values("method")
        remainders += nearest.assign(Data=title(name, split)).to_dict("records")
if remainders:
    left = pd.DataFrame(remainders)
    left = left.assign(Method=left["method"].map(method_name), Protocol=left["protocol"])
    left["sign"] = (left["published"] < left["low"]) | (left["published"] > left["high"])
    gaps = left.assign(mean=left["short"], high=left["published"] - left["low"])
    cells, lines = (
        list(map(difference_text, gaps.to_dict("records"))),
        ["Data", "Protocol", "Method"],
    )
    table = lay_out(left, cells, lines, "score")[[*lines, *SCORES]]
    export(
        "distance_left",
        table,
        f"""The published value minus ours, under the nearest protocol. Bold: the published value
        lies outside our 95% interval, which ignores the paper's own noise and the sampling of test
        rows. {REMAKE}""",
        table.drop(columns="Protocol"),
    )
    for data, some in left.groupby("Data", sort=False):
        worst = some.loc[some["short"].abs().idxmax()]
        say(f"""On {data}, the nearest is "{worst["Protocol"].lower()}". Under it,
            {some["sign"].sum() or "none"} of the {len(some)} published values stay outside
            our intervals. The furthest is {worst["Method"]}'s, by {abs(worst["short"]):.3f}
            ({worst["score"][0].lower() + worst["score"][1:]}).""")

# %% [markdown]
# We cannot explain the entries in bold. Nor does a close fit show what the authors did: we tried several protocols and kept the nearest, which is an oracle's choice of our own.
#
# Some differences we have not priced at all. The released code has an encoder without noise, other layer sizes and a far heavier pull towards the prior's mean, and it runs more epochs with larger batches. Its negative term is not the one that the paper derives. Its attack also cuts the gradient from the head to the encoder, which would hurt Base most ({ref}`ex-cari-detach`). And our reading of the method, such as the separate critic, may not be the authors'.
#
# [The scorecard](14_scorecard.ipynb) turns these measurements into a verdict on each of the paper's claims. But a score cannot say what a code holds, so [we look inside next](07_representations.ipynb).
#
# ## Key ideas
#
# - Fix the protocol first. Give every method the same splits, seeds and budget, and choose settings and epochs on validation data.
# - Choosing on test data collects luck. It may be shown as an oracle, and never as a result.
# - Pair runs by seed, and claim a difference only when its interval excludes zero. If the seeds share their test rows, the claim is about those rows.
# - Put a constant answer and a simple model in every table. Beside an attacked score, show the code's scale, or make the radius relative to it.
# - A number means little without its metric, its rule of choice and its attack. To compare two sets of results, change these one at a time, and report what is left.
#
# ## Exercises
#
# :::{exercise} The oracle's luck
# :label: ex-bench-luck
#
# **Derive.** Suppose that $J$ settings are equally good, and that their test scores differ from the truth by errors $e_i \sim \mathcal{N}(0, s^2)$. Show that the oracle's expected gain is at most $s \sqrt{2 \ln J}$. Simulate it for independent errors with $s = 0.01$, for 12 settings and for 150 epochs.
# :::

# %% [markdown] tags=["solution"]
# :::{solution-start} ex-bench-luck
# :class: dropdown
# :::
#
# Let $M = \max_i e_i$. For any $a > 0$, Jensen's inequality and the normal distribution's moment generating function give
#
# $$
# \begin{aligned}
# \exp(a\, \mathbb{E} M) &\le \mathbb{E} \exp(a M) \\
# &\le \textstyle\sum_i \mathbb{E} \exp(a e_i) \\
# &= J \exp(a^2 s^2 / 2).
# \end{aligned}
# $$
#
# So $\mathbb{E} M \le (\ln J) / a + a s^2 / 2$, and $a = \sqrt{2 \ln J} / s$ gives the bound. It needs no independence. Neighbouring epochs have similar errors, so they gain less than the simulation shows.

# %% tags=["solution"]
generator = np.random.default_rng(0)
for k in (12, 150):
    gain = generator.normal(0, 0.01, (5000, k)).max(axis=1).mean()
    bound = 0.01 * np.sqrt(2 * np.log(k))
    print(f"{k} tries gain {gain:.4f}, and the bound is {bound:.4f}")
    assert bound / 2 < gain < bound

# %% [markdown] tags=["solution"]
# :::{solution-end}
# :::

# %% [markdown]
# :::{exercise} What pairing buys
# :label: ex-bench-pairing
#
# **Code.** Below are many simulated comparisons of two methods, one of which is truly better. A seed's split adds the same error to both scores, and each run adds an error of its own.
#
# Write `reach`, which returns the reach of the interval {eq}`eq-bench-interval`. Have `detection_rates` return how often the paired interval excludes zero, and how often the two separate intervals fail to overlap. Can the second test ever find a difference that the first misses?
# :::

# %% tags=["given"]
import numpy as np
from scipy import stats

from cari_lib.book import Check, exercise_rng, say

draw = exercise_rng(exercise_seed, "ex-bench-pairing")
seed_count = int(draw.integers(4, 8))
split_error, run_error, true_lead = draw.uniform(
    [0.008, 0.003, 0.008], [0.016, 0.006, 0.014]
).round(4)
split_luck = draw.normal(0.7, split_error, (2000, seed_count))
better, worse = (draw.normal(split_luck + lead, run_error) for lead in (true_lead, 0))
say(
    f"""`better` and `worse` hold the scores of {len(better):,} comparisons, one in each row, over
    {seed_count} seeds. The true lead is {true_lead}. A split's error has the standard deviation
    {split_error}, and a run's has {run_error}."""
)

# %% [markdown] tags=["solution"]
# :::{solution-start} ex-bench-pairing
# :class: dropdown
# :::
#
# The split's error cancels in each difference, but it stays in both separate intervals. The standard deviation of a difference is at most the sum of the two standard deviations. So whenever the separate intervals do not overlap, the paired one excludes zero too.


# %% tags=["solution", "answer"]
def reach(scores: np.ndarray) -> np.ndarray:
    """The reach of each row's 95% interval, for scores of shape comparisons x seeds."""
    n = scores.shape[1]
    return stats.t.ppf(0.975, n - 1) * scores.std(axis=1, ddof=1) / np.sqrt(n)


def detection_rates(first: np.ndarray, second: np.ndarray) -> tuple[float, float]:
    """The shares of rows that show a difference, of either sign: paired, and then separately."""
    distance = np.abs((first - second).mean(axis=1))
    paired = distance > reach(first - second)
    separate = distance > reach(first) + reach(second)
    return paired.mean(), separate.mean()


# %% tags=["solution"]
say(
    """Pairing finds the difference in {:.1%} of the comparisons, and separate intervals find it in
    {:.1%}.""".format(*detection_rates(better, worse))
)

# %% [markdown] tags=["solution"]
# :::{solution-end}
# :::

# %% tags=["check", "hide-input"]
with Check("ex-bench-pairing") as check:
    widths, rates = reach(better), detection_rates(better, worse)
    upper, lower = (stats.ttest_1samp(s, 0, axis=1).confidence_interval() for s in (better, worse))
    exact = (upper.high - upper.low) / 2
    check.close(
        "the reaches",
        widths,
        exact,
        hint="Take the 97.5% point of Student's distribution, with n - 1 degrees of freedom.",
        mistakes={
            "NumPy's `std` divides by n, unless you pass `ddof=1`.": (
                exact * np.sqrt(1 - 1 / seed_count)
            ),
            "That is the whole width.": 2 * exact,
        },
    )
    by_scipy = (
        np.mean(stats.ttest_rel(better, worse, axis=1).pvalue < 0.05),
        np.mean((upper.low > lower.high) | (lower.low > upper.high)),
    )
    check.close(
        "the two rates",
        rates,
        by_scipy,
        hint="For the first, subtract seed by seed before you make the interval. "
        "For the second, each interval reaches out from its own mean.",
        mistakes={"The paired rate comes first.": by_scipy[::-1]},
    )
    check.close(
        "the rates with the methods swapped",
        detection_rates(worse, better),
        by_scipy,
        hint="A difference of either sign counts.",
    )
    check.for_key("paired and separate rates", rates)

# %% [markdown]
# :::{exercise} Reading a row backwards
# :label: ex-bench-recalls
#
# **Derive.** A share $\eta \ne 1/2$ of the rows are likes. From a model's accuracy and balanced accuracy, find its accuracy on each class, and how often it predicts a like. Have `read_row` return these three.
#
# Apply it to the row below, and then to standard CaRI's row for Coat's OOD split in `published`. On that split 18.5% of the ratings have four stars or more. What does the result suggest?
# :::

# %% tags=["given"]
from sklearn.metrics import accuracy_score, balanced_accuracy_score

from cari_lib.book import Check, exercise_rng, say

draw = exercise_rng(exercise_seed, "ex-bench-recalls")
like_share, row_balanced = draw.uniform([0.15, 0.58], [0.35, 0.7]).round(3).tolist()
row_accuracy = round(row_balanced + float(draw.choice([-1, 1]) * draw.uniform(0.02, 0.06)), 3)
say(
    f"""A table gives an accuracy of {row_accuracy} (`row_accuracy`) and a balanced accuracy of
    {row_balanced} (`row_balanced`), with $\\eta = {like_share}$ (`like_share`)."""
)

# %% [markdown] tags=["solution"]
# :::{solution-start} ex-bench-recalls
# :class: dropdown
# :::
#
# Call the two classes' accuracies $r_1$ and $r_0$. Balanced accuracy is their mean, and accuracy is $\eta\, r_1 + (1 - \eta)\, r_0$. So
#
# $$
# r_0 - r_1 = \frac{\text{accuracy} - \text{balanced}}{1/2 - \eta},
# $$
#
# and the mean and the difference give both. The model predicts a like for a share $\eta\, r_1 + (1 - \eta)(1 - r_0)$ of the rows.


# %% tags=["solution", "answer"]
def read_row(accuracy: float, balanced: float, likes: float) -> tuple[float, float, float]:
    """The accuracy on the likes, that on the other rows, and the share of predicted likes."""
    half_gap = (accuracy - balanced) / (0.5 - likes) / 2
    r1, r0 = balanced - half_gap, balanced + half_gap
    return r1, r0, likes * r1 + (1 - likes) * (1 - r0)


# %% tags=["solution"]
row = pick(published, dataset="coat", split="ood", method="cari", mode="standard", norm="2")
row, likes = row.set_index("metric")["value"], 0.185
r1, r0, predicted = read_row(row["accuracy"], row["balanced_accuracy"], likes)
say(f"""The published row gives $r_1 = {r1:.3f}$ and $r_0 = {r0:.3f}$. The model would predict a
    like for {predicted:.0%} of the rows, and its accuracy of {row["accuracy"]:.3f} would be far
    below the {1 - likes:.3f} of always saying no.""")

# %% [markdown] tags=["solution"]
# Plain cross-entropy on rare likes seldom gives such a model. More even classes would, whether from a lower threshold or from reweighting. The row alone cannot say which.
#
# :::{solution-end}
# :::

# %% tags=["check", "hide-input"]
with Check("ex-bench-recalls") as check:
    labels, answers = [1, 1, 0, 0], [1, 0, 0, 1]
    for asked in [(row_accuracy, row_balanced, like_share), (0.6, 0.65, 0.3), (0.6, 0.65, 0.8)]:
        on_likes, on_others, says_like = read_row(*asked)
        check.that(0 <= on_likes <= 1 and 0 <= on_others <= 1, "An accuracy lies between 0 and 1.")
        masses = [asked[2] * r for r in (on_likes, 1 - on_likes)]
        masses += [(1 - asked[2]) * r for r in (on_others, 1 - on_others)]
        for name, metric, value in [
            ("a balanced accuracy", balanced_accuracy_score, asked[1]),
            ("an accuracy", accuracy_score, asked[0]),
        ]:
            implied = metric(labels, answers, sample_weight=masses)
            check.that(
                abs(implied - value) < 1e-4,
                f"For the row {asked}, your two accuracies give {name} of {implied:.4f}, not "
                f"{value}. The likes come first, and may be either the easier class or the harder. "
                "Only plain accuracy weights the classes by their shares.",
            )
        check.close(
            f"the share of predicted likes in the row {asked}",
            says_like,
            accuracy_score([1] * 4, answers, sample_weight=masses),
            tolerance=1e-4,
            hint="Count the likes that the model gets right, and the others that it gets wrong.",
        )
    check.for_key(
        "accuracy on likes, on others, and predicted likes",
        read_row(row_accuracy, row_balanced, like_share),
    )

# %% [markdown]
# :::{exercise} A smaller budget
# :label: ex-bench-budget
#
# **Explore.** Without training again, use `tried` to find the mean OOD AUC of a search over $J$ of the twelve settings, drawn at random. Plot it against $J$, for a choice on validation data and for the oracle. Which curve can never fall? What does that mean for a table whose methods had unequal budgets?
# :::

# %% [markdown] tags=["solution"]
# :::{solution-start} ex-bench-budget
# :class: dropdown
# :::


# %% tags=["solution"]
def mean_score(k: int, criterion: str) -> float:
    # With the best first, each subset's first member is the one that it chooses.
    ranked = tried.sort_values(criterion, ascending=False).groupby("seed")["value"]
    return np.mean([subset[0] for _, scores in ranked for subset in combinations(scores, k)])


budgets = range(1, tried.groupby("seed").size().min() + 1)
honest, peeking = ([mean_score(k, c) for k in budgets] for c in ("validation_score", "value"))

# %% tags=["solution", "hide-input"]
figure, ax = plt.subplots(figsize=(6, 3))
ax.plot(budgets, honest, "o-", label="Chosen on validation")
ax.plot(budgets, peeking, "s--", label="Oracle")
ax.set(xlabel="Settings tried", ylabel="Mean OOD AUC")
ax.legend()
show_figure(
    figure,
    f"""From one setting to {budgets[-1]}, the honest score moves by {honest[-1] - honest[0]:+.3f}
    and the oracle's by {peeking[-1] - peeking[0]:+.3f}. Computed from this page's search on
    {DATASET_NAMES[example]}.""",
    alt="Mean OOD AUC against the number of settings tried, for validation and for the oracle.",
)

# %% [markdown] tags=["solution"]
# The oracle's curve can never fall, since a maximum over more settings is no smaller. The other rises only as far as validation scores foretell OOD scores, and can fall. Either way the budget moves the result, so a well-tuned method against an untuned baseline is no comparison of methods.
#
# :::{solution-end}
# :::

# %% tags=["remove-cell"]
# The live search chose by validation alone, and its networks learnt something.
best_validation = tried.groupby("seed")["validation_score"].max()
assert chosen.set_index("seed")["validation_score"].equals(best_validation)
assert len(tried) + len(describe_failures(records)) == 12 * example_seeds
assert profile == "quick" or best_validation.mean() > 0.55

# A constant answer scores one half, and an attack never helps.
for rows in (live, results):
    assert pick(rows, method="majority", metric=["auc", "balanced_accuracy"])["value"].eq(0.5).all()
    for _, run in pick(rows, metric=["accuracy", "adv_accuracy"]).groupby(["dataset", "split"]):
        wide = run.pivot_table("value", ["method", "mode", "norm", "seed"], "metric").dropna()
        assert "adv_accuracy" not in wide or (wide["adv_accuracy"] <= wide["accuracy"] + 0.01).all()

# Reading the curves by our rules gives what the trainer itself kept, but for rounded ties.
kept = pick(load_results("protocols", records_dir), variant="", attack="pgd")
both = pick(rescored, protocol="Ours").merge(
    kept, on=["dataset", "split", "method", "seed", "metric"]
)
assert curves.empty or (both["value_x"] == both["value_y"]).mean() > 0.8

# The oracle never loses, and the weaker attack flatters.
by_protocol = ladder.set_index(["protocol", "score"]).sort_index()["mean"]
if len(ladder):
    honest_scores = by_protocol["Ours"].groupby("score").mean()
    assert by_protocol["Epoch on test data (oracle)", CLEAN].mean() >= honest_scores[CLEAN] - 1e-9
    assert by_protocol["Weaker attack", ATTACKED].mean() > honest_scores[ATTACKED]
