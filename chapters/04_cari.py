# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # CaRI
#
# A shop learns what its customers like from the coats they chose to rate. It then has to judge coats that they would never have picked. Whatever made a customer *choose* a coat is mixed into the training data with whatever made them *like* it, and only the second carries over.
#
# CaRI {cite:p}`yang2023cari`, for *cause representation by an information-theoretic approach*, sets out to learn a code that keeps the causes of the label and drops the rest, from such data alone. This chapter builds it, one term at a time, and then measures it. By the end you will be able to
#
# - derive CaRI's loss from the paper's Eq. 6 to 15, and say what each term can and cannot do;
# - read that loss in a few lines of PyTorch, change it, and see what the change does;
# - compare it fairly with its baselines, on clean and on attacked codes.
#
# Read [Minimal sufficient causes](02_minimal_sufficient_causes.ipynb) and [Attacks](03_attacks.ipynb) first. The page runs in a few minutes on a laptop, and trains every model that it reports.

# %% tags=["parameters"]
dataset = None  # coat, coat_ids, coat_both, pcic, yahoo or synthetic
profile = None  # quick, book or paper
seeds = None  # how many; None takes the profile's number
device = "auto"
output_dir = "outputs/04_cari"
beta = None  # the attack's radius; None takes the paper's for the data set
kl_weight = 0.001  # lambda, on the compression term
club_weight = 1.0  # gamma, on the negative term; 0 is the ablation
shift_target = 0.8  # b, the target for each squared shift
learning_rate = 0.003
batch_size = None  # None takes the data set's default
max_epochs = None  # None takes the profile's limit
exercise_seed = 0  # draws the numbers in the exercises

# %% tags=["hide-input"]
from dataclasses import replace

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import torch
import torch.nn.functional as F
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from torch.distributions import Normal, kl_divergence

from cari_book.cari import draw_architecture
from cari_lib import IB, RCVAE, Base, CaRI, Run, encode, evaluate, load_dataset, train
from cari_lib.book import (
    CONDITIONS,
    DATASET_NAMES,
    NORM_NAMES,
    SPLIT_NAMES,
    begin_chapter,
    by_condition,
    check_count,
    check_number,
    difference_text,
    draw_chance,
    draw_dots,
    interval_scope,
    is_published,
    leaders,
    method_name,
    pick,
    pick_dataset,
    prepare_output,
    published_as_scored,
    resolve_device,
    results_table,
    say,
    show_figure,
    show_source,
    show_table,
    standing,
    verdict,
    with_interval,
    with_model,
    write_results,
)
from cari_lib.book.style import METHOD_STYLES
from cari_lib.methods import Batch, PlainCaRI, Terms
from cari_lib.reference import train_plain
from cari_lib.studies import (
    cari_paper,
    choose,
    describe_failures,
    paired_difference,
    run_study,
    summarise,
    to_frame,
)
from cari_lib.theory import four_bit_model

profile = begin_chapter(profile)
asked_for = dataset
dataset = pick_dataset(dataset, ["coat", "coat_ids", "coat_both", "pcic", "yahoo", "synthetic"])
seeds = check_count(
    "seeds", {"quick": 2, "book": 5, "paper": 10}[profile] if seeds is None else seeds
)
beta = check_number("beta", cari_paper.RADIUS[dataset] if beta is None else beta, above=True)
if max_epochs is None and profile == "quick":
    max_epochs = 2
sizes = {"batch_size": batch_size, "max_epochs": max_epochs}
sizes = {name: value for name, value in sizes.items() if value is not None}
methods = cari_paper.defaults(dataset, learning_rate=learning_rate, kl_weight=kl_weight, **sizes)
methods[-1] = replace(methods[-1], club_weight=club_weight, shift_target=shift_target)
resolve_device(device)
data, output = load_dataset(dataset), prepare_output(output_dir)
torch.set_num_threads(1)  # these networks are too small to gain from more

# %% [markdown]
# ## The objective, on paper
#
# ### Keep what predicts: Eq. 6
#
# The starting point is the information bottleneck of [Minimal sufficient causes](02_minimal_sufficient_causes.ipynb). A code $Z$ drawn from the input $X$ should say much about the label and little else:
#
# $$
# \max \; I(Z; Y) - \lambda\, I(Z; X).
# $$
#
# This is the paper's Eq. 6, divided by its weight and turned into a maximum. We saw that it cannot find the causes by itself, because it keeps an effect of the label whenever the effect predicts well. The authors know this, and add a second idea.
#
# ### Causes answer to interventions: Eq. 7 and 8
#
# Set a cause to a new value, and the label's distribution moves. Set an effect, and nothing happens upstream. So for some pair of values $z$ and $\bar z$, a causal code has
#
# $$
# p(y \mid \mathrm{do}(Z = z)) \ne p(y \mid \mathrm{do}(Z = \bar z)),
# $$
#
# while the two sides are equal for a descendant. That is the content of Eq. 7. (It is printed with a "greater than", which cannot hold for every $y$, since both sides sum to one.) In the four-bit model we can intervene for real, and compare doing with seeing.

# %%
world = four_bit_model()
joint = world.joint()


def effect_of_setting(name: str) -> float:
    off, on = (world.intervene(**{name: value}).joint().marginal("y")[1] for value in (0, 1))
    return on - off


def effect_of_seeing(name: str) -> float:
    off, on = joint.conditional("y", name)[:, 1]
    return on - off


effects = pd.DataFrame(index=pd.Index(["pa", "nd", "dc"], name="Code"))
effects["Doing"] = effects.index.map(effect_of_setting)
effects["Seeing"] = effects.index.map(effect_of_seeing)
show_table(
    effects,
    """Seeing any of the three changes $P(Y = 1)$, but only setting the parent does. Each entry is
    the change as the code goes from 0 to 1.""",
)

# %% [markdown]
# Doing picks out the parent. But we cannot intervene on the shop's customers; we have only their ratings. Eq. 8 bridges the gap by replacing doing with seeing:
#
# $$
# p(y \mid \mathrm{do}(Z = z)) = p(y \mid z).
# $$
#
# This is true when the label's mechanism reads $Z$ alone and nothing confounds the two, as the parent's row shows. It is false in the other two rows. So Eq. 8 holds once the code is causal, and cannot serve to find out whether it is.
#
# ### A shifted copy of the code: Eq. 9 and 10
#
# The paper acts on the code inside the network. An **intervention network** $k$ computes a shift $t = k(x)$, and the shifted code is $\bar Z = Z + t$. The **intervention effect** is how much better the label is predicted before the shift than after. Since $\mathbb{E} \ln p(Y \mid Z) = -H(Y \mid Z)$, adding and subtracting $H(Y)$ gives Eq. 9:
#
# $$
# \begin{aligned}
# &\mathbb{E} \ln p(Y \mid Z) - \mathbb{E} \ln p(Y \mid \bar Z) \\
# &\quad = H(Y \mid \bar Z) - H(Y \mid Z) \\
# &\quad = I(Z; Y) - I(\bar Z; Y).
# \end{aligned}
# $$
#
# The first of these two terms is in the bottleneck already. Bringing in the second, with a weight $\gamma$, gives the objective of Eq. 10, with the signs that the paper's text describes:
#
# $$
# \begin{aligned}
# \max \Bigl[\, &I(Z; Y) - \lambda\, I(Z; X) \\
# &{}- \gamma\, I(\bar Z; Y) \Bigr].
# \end{aligned}
# $$
#
# The first line is the **positive term**, and the second the **negative term**.
#
# Does the negative term favour causes? A real intervention would draw a new label from the shifted cause. Here $\bar Z$ is paired with the *old* label, so it is only a second encoder of $X$. Whatever bit $u$ the code reads, $k$ can read the same bit and cancel it. Then the effect is simply $I(u; Y)$.


# %%
def intervention_effect(name: str) -> float:
    coded = joint.derive("z", name, lambda u: u)
    shifted = coded.derive("z_bar", ["z", name], lambda z, u: z - u)  # k(x) = -u
    return shifted.information("z", "y") - shifted.information("z_bar", "y")


effects["Eq. 9"] = effects.index.map(intervention_effect)

# %% tags=["hide-input"]
eq9_finds_the_parent = verdict(
    "Eq. 9 is largest for the cause",
    effects["Eq. 9"].idxmax() == "pa",
    f"""With the best shift for each, it is {effects["Eq. 9"]["pa"]:.3f} for the parent and
    {effects["Eq. 9"]["dc"]:.3f} for the child.""",
)

# %% [markdown]
# No other formula would do better: by {prf:ref}`thm-no-free-causes`, no function of one observed distribution tells parents from children. We should therefore treat the negative term as a regulariser. Regularisers can be useful, so we build it faithfully and see.
#
# ## The objective, in PyTorch
#
# The three informations of Eq. 10 must become losses. `PlainCaRI` is the ordinary PyTorch module that the library trains. We go through it on one batch from the simulator. Its `beta` is the radius of an attack, for later.

# %%
torch.manual_seed(0)
toy = load_dataset("synthetic")
model = PlainCaRI(CaRI(beta=0.3, batch_size=64), toy.schema)

batch = toy.train[:64]
x, y = torch.tensor(batch.features), torch.tensor(batch.labels)

# %% [markdown]
# ### The encoder
#
# The encoder is Gaussian, $q(z \mid x) = \mathcal{N}(\mu(x), \operatorname{diag} \sigma(x)^2)$, in 64 dimensions. (This $\sigma$ is the encoder's own, not a mechanism's noise.) Its mean has the paper's two layers, each with an ELU. The paper lists no layer for $\sigma$, so we add a linear one. Users and items that come as ids first pass through embeddings of 32 numbers each.

# %% tags=["remove-input"]
show_source(PlainCaRI.encode)

# %% [markdown]
# We draw the code as $z = \mu + \sigma \cdot \text{noise}$, so that gradients reach both $\mu$ and $\sigma$. At test time we use $\mu$ alone.

# %%
noise = torch.randn(len(y), 64)
mean, log_std = model.encode(x)
z = mean + log_std.exp() * noise

# %% [markdown]
# ### The positive term: Eq. 11
#
# Put a head $g(y \mid z)$ in place of $p(y \mid z)$, and a prior $r$ in place of $p(z)$. By {prf:ref}`thm-variational-bound`, each substitution errs on the safe side:
#
# $$
# \begin{aligned}
# I(Z; Y) &\ge H(Y) - \mathbb{E}\, \ell(Z, Y), \\
# I(Z; X) &\le \mathbb{E}\, \mathrm{KL}(q(z \mid X) \,\Vert\, r).
# \end{aligned}
# $$
#
# The entropy $H(Y)$ is a constant. So we raise the positive term by lowering cross-entropy plus $\lambda$ times the divergence, which is what Eq. 11 is after.
#
# CaRI centres the prior on the label: $r(z \mid y) = \mathcal{N}(\zeta(y), \mathrm{Id})$. With two classes $\zeta(0)$ is all zeros and $\zeta(1)$ all ones. With more, we fill $\zeta(y)$ with the binary digits of $y$, repeated. The divergence then charges only for what the code holds *beyond* the label ({prf:ref}`thm-conditional-prior`).
#
# Both densities are Gaussian, so the divergence has a closed form. In one coordinate, the log of their ratio is
#
# $$
# \ln \frac{q}{r} = \frac{(z - \zeta)^2}{2} - \frac{(z - \mu)^2}{2\sigma^2} - \ln \sigma.
# $$
#
# Under $q$, the two squares have means $(\mu - \zeta)^2 + \sigma^2$ and $\sigma^2$. Summing over the coordinates,
#
# $$
# \begin{aligned}
# \mathrm{KL} = \frac12 \sum_j \bigl[ &(\mu_j - \zeta_j)^2 + \sigma_j^2 \\
# &{}- 1 - 2 \ln \sigma_j \bigr].
# \end{aligned}
# $$

# %% tags=["remove-input"]
show_source(PlainCaRI.kl)

# %%
kl = model.kl(mean, log_std, y)

posterior, prior = Normal(mean, log_std.exp()), Normal(y[:, None].float(), 1.0)
kl_by_pytorch = kl_divergence(posterior, prior).sum(dim=1).mean()
print(f"{kl:.4f} by our formula, {kl_by_pytorch:.4f} by torch.distributions")

# %% [markdown]
# ### The negative term: Eq. 12
#
# To push $I(\bar Z; Y)$ *down* we need a bound from above. {prf:ref}`thm-club` supplies CLUB {cite:p}`cheng2020club`, which compares a critic's log-likelihood on true pairs and on independent pairs. If the critic $\bar g$ is the true $p(y \mid \bar z)$, then
#
# $$
# \begin{aligned}
# I(\bar Z; Y) \le{} &\mathbb{E}_{p(\bar z, y)} \ln \bar g(y \mid \bar z) \\
# &- \mathbb{E}_{p(\bar z) p(y)} \ln \bar g(y \mid \bar z).
# \end{aligned}
# $$
#
# The paper draws the independent label at random. We average over every label in the batch, which has the same expectation as drawing one of them, and less noise.

# %% tags=["remove-input"]
show_source(PlainCaRI.club)

# %%
shift = model.intervention(x)
z_bar = z + shift
club = model.club(z_bar, y)

# The long way: score code i with label j, for all i and j.
scores = model.critic(model.attack(model.critic, z_bar, y, sign=-1)).log_softmax(dim=1)[:, y]
club_by_pairs = scores.diagonal().mean() - scores.mean()
print(f"{club:.4f} by our formula, {club_by_pairs:.4f} over all {scores.numel()} pairs")

# %% [markdown]
# The call to `attack` belongs to robust mode, which comes next. Three more pieces complete the term.
#
# - The bound needs a critic near the true $p(y \mid \bar z)$, so the critic is fitted as training goes on.
# - No information is negative, so we *clamp* the estimate at zero.
# - A shift of zero would set the negative term against the positive one, so a penalty holds each $t_j^2$ near $b = 0.8$.

# %% tags=["remove-input"]
show_source(PlainCaRI.shift_penalty)

# %% [markdown]
# ### Robust mode: Eq. 13 to 15
#
# Finally the paper lets an opponent disturb both codes, by at most $\beta$ in each row. That is Eq. 13:
#
# $$
# \begin{aligned}
# Z' &= Z + \Delta, & \lVert \Delta \rVert &\le \beta, \\
# \bar Z' &= \bar Z + \bar\Delta, & \lVert \bar\Delta \rVert &\le \beta.
# \end{aligned}
# $$
#
# The opponent wants the effect of Eq. 9 to be small. Each disturbance touches one term only, so the worst case splits in two, which is Eq. 14 ({prf:ref}`def-msc-robustness`). Putting it into Eq. 10 gives Eq. 15, where the paper takes $\gamma = 1$:
#
# $$
# \begin{aligned}
# \max \Bigl[\, &\min_{\Delta} I(Z'; Y) - \lambda\, I(Z; X) \\
# &{}- \gamma \max_{\bar\Delta} I(\bar Z'; Y) \Bigr].
# \end{aligned}
# $$
#
# The opponent may always do nothing, so this is a lower bound on Eq. 10, and $\beta = 0$ gives that objective back. So CaRI too has {ref}`a standard and a robust mode <attack-training>`.
#
# PGD plays the opponent, through the `attack` method with opposite signs. It raises the head's loss on $z$, which keeps a floor under the information ({prf:ref}`thm-attacked-bound`). On $\bar z$ it *lowers* the critic's loss, since there the worst case is a code that gives the label away.
#
# The second attack has a side effect. It sees the label, so it can write the label into $\bar z'$ even when $\bar z$ holds none. The CLUB estimate may then never fall to zero, and the negative term keeps pressing on the encoder. We follow Eq. 14 here. The paper's section 7.4 can also be read as raising the loss on both codes, which would tend to switch the negative term off.
#
# (paper-figure-3)=
# ### The whole model

# %% tags=["hide-input"]
show_figure(
    draw_architecture(),
    """Only the encoder and the head are used at test time; the rest of CaRI serves to train them.
    The white boxes are the terms of the loss, apart from the critic's own cross-entropy. This is
    the counterpart of the paper's Figure 3.""",
    alt="""The input x feeds an encoder and an intervention network. The encoder's code z passes
    through an attack and the head to a cross-entropy. The sum of z and the shift passes through
    an attack and a critic to the CLUB estimate. A KL term hangs on the encoder, and a penalty on
    the shift.""",
)

# %% [markdown]
# (cari-edit)=
# ### The whole loss, to edit
#
# Here is the whole loss, with an optimiser's step. The experiments below train `MyCaRI`, so change it, run the page again, and the tables change with it. To replace one term, add a method such as `kl` to the class. An edit to the library's own file, `cari_lib/methods/cari.py`, works too.


# %%
class MyCaRI(PlainCaRI):
    def terms(self, batch: Batch) -> Terms:
        x, y = self.embed(batch.x, batch.ids), batch.y
        mean, log_std = self.encode(x)
        z = mean + log_std.exp() * batch.noise if self.sampled else mean

        loss = F.cross_entropy(self.head(self.attack(self.head, z, y, sign=1)), y)
        terms = {"cross_entropy": loss}
        if self.sampled:
            terms["kl"] = self.kl(mean, log_std, y)
            loss = loss + self.settings.kl_weight * terms["kl"]
        if self.shifted:
            shift = self.intervention(x)
            z_bar = z + shift
            terms["club"] = self.club(z_bar, y)
            terms["critic"] = F.cross_entropy(self.critic(z_bar.detach()), y)  # trains it alone
            terms["shift_penalty"] = self.shift_penalty(shift)
            information = terms["club"].clamp(min=0)  # which is never negative
            loss = loss + self.settings.club_weight * information
            loss = loss + terms["critic"] + terms["shift_penalty"]
        return {"loss": loss, **terms}


mine = MyCaRI(CaRI(beta=0.3), toy.schema)
optimiser = torch.optim.Adam(mine.parameters(), lr=0.003)
for step in range(3):
    loss = mine.loss(x, y)  # draws the noise, and calls `terms`
    optimiser.zero_grad()
    loss.backward()
    optimiser.step()
    print(f"step {step}: loss {loss:.3f}")

# %% [markdown]
# That loop is all it takes to use CaRI in a project of your own, and [the manual](../docs/extending.md) shows how to put it on your own network. The pieces that we computed on the way should add up to the library's loss.

# %%
z_attacked = model.attack(model.head, z, y, sign=1)
pieces = {
    "cross-entropy": F.cross_entropy(model.head(z_attacked), y),
    "lambda * KL": model.settings.kl_weight * kl_by_pytorch,
    "gamma * CLUB": model.settings.club_weight * club_by_pairs.clamp(min=0),
    "critic's own loss": F.cross_entropy(model.critic(z_bar), y),
    "shift penalty": ((shift**2 - 0.8) ** 2).mean(),
}
total = model.loss(x, y, noise=noise)
print(f"{sum(pieces.values()):.4f} from the pieces, {total:.4f} from the model")

# %% [markdown]
# (cari-baselines)=
# ### The baselines
#
# The paper's three baselines are this model with terms left out. **Base** is the plain network of [Attacks](03_attacks.ipynb), **IB** is the variational information bottleneck {cite:p}`alemi2017vib`, and **r-CVAE** is the paper's robust conditional variational autoencoder. Each has a standard and a robust mode.
#
# | Method | Code | Prior | Negative term |
# |:--|:--|:--|:--|
# | Base | the mean | none | no |
# | IB | sampled | $\mathcal{N}(0, \mathrm{Id})$ | no |
# | r-CVAE | sampled | $\mathcal{N}(\zeta(y), \mathrm{Id})$ | no |
# | CaRI | sampled | $\mathcal{N}(\zeta(y), \mathrm{Id})$ | yes |
#
# ## Why the critic is separate
#
# The critic and the clamp at zero are our choices. The paper passes $\bar z'$ through the same head as $z'$. Let us try that, and measure what is left in $\bar z$ with a **probe**: a fresh logistic regression, which neither network has had the chance to fool.


# %%
class SharedHead(PlainCaRI):
    """The most literal reading: the head is the critic, and there is no clamp."""

    def club(self, z_bar: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
        scores = self.head(z_bar).log_softmax(dim=1)[:, y]
        return scores.diagonal().mean() - scores.mean()

    def terms(self, batch: Batch) -> Terms:
        terms = super().terms(batch)
        below_zero = terms["club"].clamp(max=0)  # what the clamp took away
        return terms | {"loss": terms["loss"] + below_zero - terms["critic"]}


# %%
@torch.no_grad()
def look_inside(model: PlainCaRI) -> dict[str, float]:
    rows = toy.tests["iid"]
    x, y = torch.tensor(rows.features), torch.tensor(rows.labels)
    mean, log_std = model.encode(x)
    z, shift = torch.normal(mean, log_std.exp()), model.intervention(x)

    def probe_auc(code: torch.Tensor) -> float:
        probe = make_pipeline(StandardScaler(), LogisticRegression()).fit(code[:500], y[:500])
        return roc_auc_score(y[500:], probe.decision_function(code[500:]))

    return {
        "CLUB estimate": model.club(z + shift, y).item(),
        "Mean $t_j^2$": shift.square().mean().item(),
        "Probe on $z$": probe_auc(z),
        r"Probe on $\bar z$": probe_auc(z + shift),
    }


inside = {}
for design, network in {"Shared head": SharedHead, "Own critic": PlainCaRI}.items():
    torch.manual_seed(0)
    trained = network(CaRI(batch_size=64), toy.schema)
    train_plain(trained, toy.train, epochs=60)
    inside[design] = look_inside(trained)

# %% tags=["hide-input"]
inside = pd.DataFrame(inside).T.rename_axis("Design")
show_table(
    inside,
    """A shared head is fooled, while the label stays in the shifted code. One run of each design on
    the simulator; the probes give a held-out AUC.""",
)
shared, own = inside.to_dict("records")
left = r"Probe on $\bar z$"
shared_head_is_a_bound = verdict(
    "With the shared head, the estimate bounds the information",
    shared["CLUB estimate"] >= 0,
    f"""It ends at ${shared["CLUB estimate"]:.0f}$, and no information is negative. The probe reads
    the label from the shifted code with an AUC of {shared[left]:.3f}.""",
)
say(
    f"""With its own critic the estimate ends at ${own["CLUB estimate"]:.3f}$. The probe's AUC goes
    from {own["Probe on $z$"]:.3f} before the shift to {own[left]:.3f} after it."""
)

# %% [markdown]
# A shared head is cheaper to fool than to starve. The shift need only carry each code to the wrong side of the boundary, and the further it goes, the lower the loss. A critic that is refitted on $\bar z$ catches up with such a trick, and the clamp takes away the reward for outrunning it. It is still a game between two networks, so a small estimate is no proof that the information has gone.
#
# (cari-experiment)=
# ## The experiment
#
# The library trains the module above for several seeds at once, by mapping its code over a stack of weights with `torch.func.vmap`. [The manual](../docs/speed.md) says what that gains. Each weight of the loss is a parameter of this page, so `-p club_weight 0` removes the negative term.

# %% tags=["hide-input"]
ratings = "The label is a rating of four stars or more."
shift_in_ratings = """A third of the ratings that users chose to give is the **i.i.d.** test split.
    Ratings of items shown at random are the out-of-distribution (**OOD**) split."""
about = {
    "coat": f"Each row has 14 features of a user and 33 of a coat. {ratings} {shift_in_ratings}",
    "coat_ids": f"Each row has the ids of a user and a coat. {ratings} {shift_in_ratings}",
    "coat_both": f"""Each row has the ids and features of a user and a coat. {ratings}
    {shift_in_ratings}""",
    "yahoo": f"Each row has the ids of a user and a song. {ratings} {shift_in_ratings}",
    "pcic": """Each row has the ids of a user and a film tag, and the label is whether the user
    likes the tag. The one test split is out of distribution (**OOD**): its pairs were drawn at
    random.""",
    "synthetic": """Each row has five parents, five other non-descendants and five descendants of
    the label. The **i.i.d.** test split is a fresh sample. In the out-of-distribution (**OOD**)
    split, the descendants have been cut loose from the label.""",
}
if asked_for is None and dataset == "synthetic":
    say("**Coat's files were not at hand when this page was run, so it uses the simulator.**")
say(f"The data are those of {DATASET_NAMES[dataset]}. {' '.join(about[dataset].split())}")
for warning in data.warnings:
    say(f"**Warning.** {warning}")
show_table(
    pd.DataFrame(
        {
            "Split": SPLIT_NAMES.get(name, name),
            "Rows": len(rows),
            "Share of label 1": rows.labels.mean(),
        }
        for name, rows in data.splits.items()
    ),
    "The splits of the first seed. [The manual](../docs/data.md) gives sources and terms.",
)

# %% [markdown]
# The rules are fixed before any test row is seen.
#
# - Each seed draws its own splits and first weights, and every method gets the same seeds.
# - All four methods use one learning rate, batch size and $\lambda$. [The benchmarks](06_benchmarks.ipynb) search over them.
# - Training stops early, at the best validation AUC. In robust mode that is the mean of the clean and the attacked AUC.
# - Training attacks with 5 steps of PGD, and testing with 20, at the same radius.
# - Logistic regression chooses its penalty on the same validation rows. It has no code to attack.

# %%
methods = [with_model(method, MyCaRI) for method in methods]
trials = cari_paper.in_all_modes(
    dataset, methods, seeds, beta
)  # standard, robust 2-norm, robust ∞-norm
trials += cari_paper.baselines(dataset, seeds, beta, penalties=[0.01, 0.1, 1, 10])

records = run_study(trials, output / "records", device=device, fresh=True, threads=2)
results = to_frame(choose(records))
write_results(results, output)

# %% tags=["hide-input"]
failures = describe_failures(records)
settings = methods[-1]
weights = {name: getattr(settings, name) for name in ("kl_weight", "club_weight", "shift_target")}
as_published = is_published(settings) and CaRI(**weights) == CaRI()
say(
    f"""That was {len(records)} runs with {seeds} seed{"s" * (seeds > 1)}, of which
    {len(failures) or "none"} failed. The radius is $\\beta = {beta:g}$, the learning rate
    {settings.learning_rate:g}, the batch size {settings.batch_size},
    $\\lambda = {settings.kl_weight:g}$ and $\\gamma = {settings.club_weight:g}$, for at most {settings.max_epochs} epochs. The rows behind
    every table below are in `results.csv`. To remake them, run
    `papermill chapters/04_cari.ipynb out.ipynb -p dataset {dataset}`, with any other parameters
    that this run had."""
)
if not as_published:
    say("**This run has a changed loss, so its rows for CaRI are not the published method's.**")
if failures:
    say("**Failed runs, which the tables leave out:**\n\n" + "\n".join(f"- {f}" for f in failures))
if pick(results, method=[method.name for method in methods]).empty:
    raise RuntimeError(f"every network diverged, so lower learning_rate. The first: {failures[0]}")

# %% [markdown]
# ### Out of distribution

# %% tags=["hide-input"]
ood = pick(results, split="ood")
figure, axes = plt.subplots(1, 3, figsize=(6.8, 3.6), sharey=True)
for ax, condition in zip(axes, CONDITIONS, strict=True):
    draw_dots(ax, pick(by_condition(ood, "auc"), condition=condition), like=ood)
    draw_chance(ax, vertical=True)
    ax.set(title=condition, xlabel="OOD AUC")
    ax.locator_params(axis="x", nbins=3)
show_figure(
    figure,
    f"""{leaders(ood)} Lines are 95% intervals over the seeds, ticks are single seeds, and the
    dotted line is chance. The panels' scales differ. {interval_scope(dataset)}""",
    alt="Three dot plots of each method's AUC out of distribution: clean, and under each attack.",
)

# %% [markdown]
# The methods share their splits, so we {ref}`subtract seed by seed <benchmarks-intervals>`, and claim only clear differences. On real ratings all seeds share the OOD rows, so *clear* means [clear on this test set](#benchmarks-coverage).


# %%
def cari_minus(rival: str, mode: str, metric: str, norm: str) -> pd.DataFrame:
    rows = pick(ood, metric=metric, norm=norm)
    other = {"method": rival, "mode": "standard" if rival == "logistic" else mode}
    return paired_difference(rows, {"method": "cari", "mode": mode}, other, by=["metric"])


# %% tags=["hide-input"]
questions = {
    "Standard, clean": ("standard", "auc", "2"),
    "Standard, 2-norm": ("standard", "adv_auc", "2"),
    "Standard, ∞-norm": ("standard", "adv_auc", "inf"),
    "Robust, 2-norm": ("robust", "adv_auc", "2"),
    "Robust, ∞-norm": ("robust", "adv_auc", "inf"),
}
gaps = {
    (question, rival): gap
    for question, cell in questions.items()
    for rival in ("base", "ib", "r-cvae", "logistic")
    for gap in cari_minus(rival, *cell).to_dict("records")
}
table = pd.DataFrame("–", pd.Index(questions, name="OOD AUC"), ["base", "ib", "r-cvae", "logistic"])
for place, gap in gaps.items():
    table.loc[place] = difference_text(gap)
show_table(
    table.rename(columns=lambda rival: f"vs {method_name(rival)}"),
    """CaRI minus each rival in the same mode, paired by seed, on clean codes and under the attack
    in each norm. Bold: the 95% interval excludes zero.""",
)
clean = {rival: gap for (question, rival), gap in gaps.items() if question == "Standard, clean"}
if seeds == 1:
    say("One seed gives no interval, so this run supports no claim of a difference.")
elif clean:
    against = [gap["sign"] for (_, rival), gap in gaps.items() if rival == "r-cvae"]
    say(
        f"""On clean codes, standard CaRI's AUC is {standing(clean)}.

        The column for r-CVAE isolates the negative term, the part that is new in CaRI. It helps in
        {against.count(1) or "none"} of these {len(against)} comparisons, hurts in
        {against.count(-1) or "none"}, and makes no clear
        difference in {against.count(0) or "none"}."""
    )

# %% [markdown]
# ### Beside the paper
#
# One point decides how to read the paper's tables. Its released code {cite:p}`yang2023code` computes "AUC" from the predicted *labels*, and {ref}`that is balanced accuracy <attack-metrics>`. So we set the published "AUC" beside our balanced accuracy.

# %% tags=["hide-input"]
published = pick(published_as_scored(), dataset=dataset)
metrics = ["auc", "balanced_accuracy", "accuracy"]
if published.empty:
    say(
        f"""The paper has no table for {DATASET_NAMES[dataset]}, so ours stand alone. [The
        benchmarks](06_benchmarks.ipynb) set stored runs on Coat and PCIC beside the paper's."""
    )
else:
    theirs = pick(published, split="ood", norm="2", method="cari", metric="balanced_accuracy")
    ours = pick(ood, norm="2", method="cari", metric="balanced_accuracy")
    for row in summarise(ours, ["mode"]).to_dict("records")[::-1]:
        value = pick(theirs, mode=row["mode"])["value"].item()
        say(
            f"""For {row["mode"]} CaRI out of distribution, the paper reports {value:.3f}, and our
            balanced accuracy is {with_interval(row)}."""
        )
    if beta != cari_paper.RADIUS[dataset]:
        say(
            f"The paper's radius is {cari_paper.RADIUS[dataset]}, so its attacked scores are not comparable."
        )


def show_tables(split: str, norm: str) -> None:
    rows, paper = (pick(table, split=split, norm=norm) for table in (results, published))
    brackets = "" if paper.empty else "The paper's values are in brackets."
    show_table(
        results_table(rows, metrics, paper),
        f"""Clean scores on the {SPLIT_NAMES[split]} split, as means with 95% intervals. Robust runs
        were trained in the {NORM_NAMES[norm]}. {brackets}""",
    )
    attacked = [f"adv_{metric}" for metric in metrics]
    show_table(
        results_table(rows, attacked, paper),
        f"The same networks on the {SPLIT_NAMES[split]} split, attacked in the {NORM_NAMES[norm]}.",
    )


show_tables("ood", "2")

# %% [markdown]
# Compare every accuracy with the majority class, which always gives the commoner label. A network can rank the rows better than chance and still give that label to almost all of them. Its AUC is then above one half, while its balanced accuracy stays near one half.
#
# Our figures and the paper's differ in more than one way: the rule that chose the epoch, the strength of the attack, and, for star ratings, the threshold for a like, which the paper does not state. {ref}`The benchmarks <benchmarks-distance>` change these one at a time.
#
# The tables for the other norm and splits follow. On the web they are folded.

# %% tags=["remove-input", "hide-output"]
for split in data.tests:
    for norm in NORM_NAMES:
        if (split, norm) != ("ood", "2"):
            show_tables(split, norm)

# %% [markdown]
# ## Is the code causal?
#
# The shop's ratings cannot answer that. Nobody knows their true causes. And their inputs are all known before the rating, so none is its effect: their OOD split changes only which pairs are rated.
#
# The simulator can answer. Its OOD split cuts the descendants loose from the label and leaves the causes alone, so a causal code scores the same on both splits.

# %%
patient = {"batch_size": 64, "max_epochs": 40, "patience": 40}
worlds = [load_dataset("synthetic", seed) for seed in range(3)]
pair = [with_model(method, MyCaRI) for method in (Base(**patient), CaRI(**patient, **weights))]
runs = [Run(method, w, seed) for method in pair for seed, w in enumerate(worlds)]
fits = train(runs, device=device, threads=2)

drop = pd.DataFrame(
    {"method": fit.run.method.name, "seed": fit.run.seed, "split": split}
    | {"value": evaluate(fit, rows)["auc"]}
    for fit in fits
    for split, rows in fit.run.data.tests.items()
)

# %% tags=["hide-input"]
means = drop.pivot_table("value", "method", "split")
lost = paired_difference(drop, {"split": "iid"}, {"split": "ood"}, by=["method"]).set_index(
    "method"
)
code_is_causal = verdict(
    "CaRI's code ignores the label's effects",
    lost["sign"]["cari"] != 1,
    f"""Its AUC goes from {means["iid"]["cari"]:.3f} to {means["ood"]["cari"]:.3f} when they are cut
    loose, a loss of {with_interval(lost.loc["cari"])} over {len(worlds)} seeds. Base loses
    {with_interval(lost.loc["base"])}.""",
)

# %% [markdown]
# This is what the theory led us to expect. Next we ask [what a causal code would guarantee](05_generalisation.ipynb), [how CaRI fares on the paper's benchmarks](06_benchmarks.ipynb), and [what its code holds](07_representations.ipynb).
#
# ## Key ideas
#
# - CaRI is a bottleneck with a prior centred on the label, plus a term that asks a shifted copy of the code to hide the label.
# - Each information becomes a loss through a bound, and the bound must point the right way: a floor under what we raise, a ceiling over what we lower.
# - A bound that holds for the true conditional can fail for a learned one. The network that is scored by a critic will try to fool it.
# - Shifting a code is not intervening on the world, because the label is not drawn again.
# - Compare methods by paired differences, beside a trivial baseline and a simple one.
#
# ## Exercises
#
# :::{exercise} What the conditional prior asks for
# :label: ex-cari-prior
#
# **Derive.** Take two classes, and write $\eta(x) = P(Y = 1 \mid x)$. Ignore the cross-entropy, and find the $\mu(x)$ and $\sigma(x)$ that minimise the mean of the KL term. What is the minimum in $n$ dimensions? What does this say about the code when $\lambda$ is large?
#
# The input below takes only a few values. Have `best_encoder` return one coordinate's $\mu$ and $\sigma$ at each of them, and the minimum.
# :::

# %% tags=["given"]
import numpy as np
from scipy import optimize, stats

from cari_lib.book import Check, exercise_rng, say

draw = exercise_rng(exercise_seed, "ex-cari-prior")
input_shares = (1 + draw.multinomial(16, [1 / 4] * 4)) / 20
like_chances = draw.choice(np.arange(5, 96), 4, replace=False) / 100
dimensions = int(draw.integers(8, 65))
say(
    f"""The input's four values have the probabilities {input_shares.tolist()} (`input_shares`),
    and there $\\eta$ is {like_chances.tolist()} (`like_chances`). The code has
    $n = {dimensions}$ coordinates (`dimensions`)."""
)

# %% [markdown] tags=["solution"]
# :::{solution-start} ex-cari-prior
# :class: dropdown
# :::
#
# Given $x$, the mean of $(\mu_j - Y)^2$ is $(\mu_j - \eta)^2 + \eta(1 - \eta)$, which is least at $\mu_j = \eta$. The rest, $(\sigma_j^2 - 1)/2 - \ln \sigma_j$, has derivative $\sigma_j - 1/\sigma_j$, so it is least at $\sigma_j = 1$, where it is zero. The minimum is
#
# $$
# \frac{n}{2}\, \mathbb{E}\bigl[\eta(X)(1 - \eta(X))\bigr].
# $$
#
# So the prior turns every coordinate into a least-squares regression on the label. The code's mean becomes $n$ copies of one number, the best prediction from *all* of $X$, effects included.


# %% tags=["solution", "answer"]
def best_encoder() -> tuple[np.ndarray, np.ndarray, float]:
    """The best mu at each input, the best sigma at each, and the least mean KL term."""
    label_variances = like_chances * (1 - like_chances)
    least = dimensions / 2 * (input_shares @ label_variances)
    return like_chances, np.ones_like(like_chances), least


# %% [markdown] tags=["solution"]
# We can see this happen, by training r-CVAE on the simulator with a large weight.

# %% tags=["solution"]
(heavy,) = train([Run(RCVAE(kl_weight=1.0, **patient), toy)], device=device)
codes = encode(heavy, toy.tests["iid"])
variances = np.linalg.eigvalsh(np.cov(codes.T))
say(
    f"""With $\\lambda = 1$, one direction holds {variances.max() / variances.sum():.1%} of the
    variance of the code's mean. The coordinates average {codes.mean():.2f}, and the labels
    {toy.tests["iid"].labels.mean():.2f}."""
)

# %% [markdown] tags=["solution"]
# :::{solution-end}
# :::

# %% tags=["check", "hide-input"]
with Check("ex-cari-prior") as check:
    best_mu, best_sigma, least_kl = best_encoder()
    nodes, masses = np.polynomial.hermite_e.hermegauss(5)

    def integrated_kl(guess: np.ndarray, chance: float) -> float:
        encoder = guess[0], np.exp(guess[1])
        points = encoder[0] + encoder[1] * nodes
        ratios = stats.norm.logpdf(points, *encoder) - stats.norm.logpdf(points, [[0], [1]])
        return [1 - chance, chance] @ ratios @ masses / masses.sum()

    optima = [optimize.minimize(integrated_kl, [0.0, -0.5], (p,)) for p in like_chances]
    one_coordinate = input_shares @ [optimum.fun for optimum in optima]
    check.close(
        "the means",
        best_mu,
        [optimum.x[0] for optimum in optima],
        tolerance=1e-3,
        hint="The encoder does not see the label. Average the divergence over Y, given x.",
        mistakes={"That is the likelier label, but the loss is a square.": like_chances > 0.5},
    )
    check.close(
        "the standard deviations",
        best_sigma,
        [np.exp(optimum.x[1]) for optimum in optima],
        tolerance=1e-3,
        hint="Differentiate the terms of the divergence that hold sigma.",
    )
    check.close(
        "the minimum",
        least_kl,
        dimensions * one_coordinate,
        tolerance=1e-3,
        hint="Put your optimum into the divergence, and weight the inputs by their probabilities.",
        mistakes={
            "That is one coordinate's part.": one_coordinate,
            "The divergence halves the square.": 2 * dimensions * one_coordinate,
        },
    )
    check.for_key("means", best_mu)
    check.for_key("least KL term", least_kl)

# %% [markdown]
# :::{exercise} CLUB without a logarithm
# :label: ex-cari-club
#
# **Code.** Let $a_{ic}$ be the critic's logit for row $i$ and class $c$. Show that the CLUB estimate over all pairs of $m$ rows is a weighted sum,
#
# $$
# \sum_{i, c} w_{ic}\, a_{ic},
# $$
#
# whose weights depend on the labels alone. Have `club_weights` return them, and `club_from_logits` the estimate, with no softmax or logarithm. Why does this form explain the shared head's behaviour?
# :::

# %% tags=["given"]
import torch

from cari_lib.book import Check, exercise_rng, say

draw = exercise_rng(exercise_seed, "ex-cari-club")
class_sizes = draw.choice(range(3, 20), draw.integers(3, 6), replace=False)
batch_labels = torch.repeat_interleave(torch.tensor(class_sizes))
batch_labels = batch_labels[draw.permutation(len(batch_labels))]
batch_logits = torch.tensor(draw.normal(size=(len(batch_labels), len(class_sizes))))
batch_logits[range(len(batch_labels)), batch_labels] += draw.uniform(1, 3)
say(
    f"""`batch_logits` and `batch_labels` hold {len(batch_labels)} rows of {len(class_sizes)}
    classes."""
)

# %% [markdown] tags=["solution"]
# :::{solution-start} ex-cari-club
# :class: dropdown
# :::
#
# We have $\ln \bar g(c \mid \bar z_i) = a_{ic} - N_i$, where the normaliser $N_i$ does not depend on $c$. Let $\hat p_c$ be the share of class $c$ among the rows. Row $i$ adds $a_{i y_i} - N_i$ to the first mean and $\sum_c \hat p_c\, a_{ic} - N_i$ to the second. So $N_i$ cancels, and
#
# $$
# w_{ic} = \bigl(\mathbb{1}[y_i = c] - \hat p_c\bigr) / m.
# $$
#
# The estimate is linear in the logits. Cross-entropy stops at zero, but this has no lowest value: doubling logits that point the wrong way doubles the reward.


# %% tags=["solution", "answer"]
def club_weights(labels: torch.Tensor, classes: int) -> torch.Tensor:
    """The weight of each logit in the estimate, rows x classes."""
    one_hot = torch.nn.functional.one_hot(labels, classes).double()
    return (one_hot - one_hot.mean(dim=0)) / len(labels)


def club_from_logits(logits: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
    """The CLUB estimate over all pairs, for logits of shape rows x classes."""
    return (club_weights(labels, logits.shape[1]) * logits).sum()


# %% [markdown] tags=["solution"]
# :::{solution-end}
# :::

# %% tags=["check", "hide-input"]
with Check("ex-cari-club") as check:
    logit_weights = club_weights(batch_labels, len(class_sizes))
    estimate = club_from_logits(batch_logits, batch_labels)
    leaf = batch_logits.clone().requires_grad_()
    all_pairs = leaf.log_softmax(dim=1)[:, batch_labels]
    long_way = all_pairs.diagonal().mean() - all_pairs.mean()
    (slopes,) = torch.autograd.grad(long_way, leaf)
    check.close(
        "the weights",
        logit_weights,
        slopes,
        hint="Count how often a logit is used by the true pairs, and how often by all pairs. "
        "The classes are not equally common.",
        mistakes={
            "The estimate is a mean over the rows, not a sum.": slopes * len(batch_labels),
            "The true pairs come with a plus sign.": -slopes,
        },
    )
    check.close("the estimate", estimate, long_way, tolerance=1e-5, hint="Sum over every logit.")
    check.close(
        "the estimate with the logits multiplied by -10",
        club_from_logits(-10 * batch_logits, batch_labels),
        -10 * long_way,
        tolerance=1e-4,
        hint="Use the function's own arguments, and put no clamp on the result.",
    )
    check.for_key("estimate", estimate)

# %% [markdown]
# :::{exercise} Cutting the gradient
# :label: ex-cari-detach
#
# **Code.** Write the robust loss of Base and r-CVAE from a network's `encode`, `attack`, `head` and `kl`, with an option to detach the attacked code. Have `encoder_gradient` return the length of the gradient that reaches the encoder's first weights, `network.trunk.weight`. Remember that Base's code is the mean. With a detached code, which of the two can still learn, and from what?
# :::

# %% tags=["given"]
from copy import deepcopy

import torch

from cari_lib import RCVAE, Base
from cari_lib.book import Check, exercise_rng, say
from cari_lib.datasets import Schema
from cari_lib.methods import Batch, PlainCaRI

draw = exercise_rng(exercise_seed, "ex-cari-detach")
radius, pull = draw.uniform([0.1, 0.02], [0.5, 0.1]).round(3).tolist()
networks = {
    "Base": PlainCaRI(Base(beta=radius), Schema(6, (), 2)),
    "r-CVAE": PlainCaRI(RCVAE(beta=radius, kl_weight=pull), Schema(6, (), 2)),
}
for weight in torch.nn.ModuleList(networks.values()).parameters():
    weight.data = torch.tensor(draw.normal(0, 0.1, weight.shape)).float()
inputs, code_noise = (torch.tensor(draw.normal(size=(32, n))).float() for n in (6, 64))
likes = torch.tensor(draw.integers(2, size=32))
say(
    f"""`networks` holds an untrained Base and r-CVAE, with $\\beta = {radius}$. Their $\\lambda$,
    which is `network.settings.kl_weight`, is 0 and {pull}. The batch is `inputs`, with the labels
    `likes`. Draw the code with `code_noise`."""
)

# %% [markdown] tags=["solution"]
# :::{solution-start} ex-cari-detach
# :class: dropdown
# :::
#
# Base's encoder gets nothing, and stays as it was drawn. The conditional prior knows the label, so r-CVAE's encoder still learns from the KL term, by the regression of {ref}`ex-cari-prior`. The paper gives this as its reason for that prior. It also means that a comparison under such an attack is tilted against Base.


# %% tags=["solution", "answer"]
def encoder_gradient(network: PlainCaRI, detach: bool) -> float:
    """The Euclidean length of the loss's gradient in `trunk.weight`, or 0 if none arrives."""
    weight = network.settings.kl_weight
    mean, log_std = network.encode(inputs)
    code = mean + log_std.exp() * code_noise if weight > 0 else mean
    attacked = network.attack(network.head, code, likes, sign=1)
    logits = network.head(attacked.detach() if detach else attacked)
    loss = torch.nn.functional.cross_entropy(logits, likes)
    loss = loss + weight * network.kl(mean, log_std, likes)
    (gradient,) = torch.autograd.grad(loss, network.trunk.weight)
    return gradient.norm().item()


# %% tags=["solution"]
for name, network in networks.items():
    whole, cut = (encoder_gradient(network, detach) for detach in (False, True))
    say(f"{name}: the gradient has length {whole:.4f}, and {cut:.4f} with the code detached.")

# %% [markdown] tags=["solution"]
# :::{solution-end}
# :::

# %% tags=["check", "hide-input"]
with Check("ex-cari-detach") as check:
    for name, network in networks.items():
        lengths = [encoder_gradient(network, detach) for detach in (False, True)]
        whole, deaf = deepcopy(network), deepcopy(network)
        # A head that ignores the code passes nothing back.
        torch.nn.init.zeros_(deaf.head[0].weight)
        for copy in (whole, deaf):
            copy.zero_grad()
            fit_term = copy.terms(Batch(inputs, likes, noise=code_noise))["cross_entropy"]
            (fit_term + copy.settings.kl_weight * copy.kl(*copy.encode(inputs), likes)).backward()
        reaches = [copy.trunk.weight.grad.norm().item() for copy in (whole, deaf)]
        check.close(
            f"{name}'s gradient",
            lengths[0],
            reaches[0],
            tolerance=1e-3 * reaches[0],
            hint="Attack the code with `sign=1`, sample it only if lambda is positive, "
            "and clear any old gradient.",
        )
        check.close(
            f"{name}'s gradient with the code detached",
            lengths[1],
            reaches[1],
            tolerance=1e-3 * reaches[0],
            hint="Detach only what goes into the head, and clear any old gradient.",
            mistakes={"Nothing was cut: detach the attacked code.": reaches[0]},
        )
        check.for_key(f"{name}, whole and detached", lengths)

# %% [markdown]
# :::{exercise} Turning up the compression
# :label: ex-cari-lambda
#
# **Explore.** On the simulator, train IB and r-CVAE with $\lambda$ from $0.001$ to $10$. Plot the i.i.d. and OOD AUC, and the spread of the code. Which prior collapses the code, and why? Does any $\lambda$ close the gap between the splits while the code still predicts?
# :::

# %% [markdown] tags=["solution"]
# :::{solution-start} ex-cari-lambda
# :class: dropdown
# :::

# %% tags=["solution"]
lambdas = [0.001, 0.01, 0.1, 1, 10]
runs = [Run(method(kl_weight=w, **patient), toy) for method in (IB, RCVAE) for w in lambdas]
sweep = pd.DataFrame(
    {"method": fit.run.method.name, "weight": fit.run.method.kl_weight}
    | {split: evaluate(fit, rows)["auc"] for split, rows in toy.tests.items()}
    | {"spread": encode(fit, toy.validation).var(axis=0).mean() ** 0.5}
    for fit in train(runs, device=device, threads=2)
)

# %% tags=["solution", "hide-input"]
figure, (left, right) = plt.subplots(1, 2, figsize=(6.8, 3))
for name, curve in sweep.groupby("method"):
    label, colour, marker = METHOD_STYLES[name]
    left.semilogx(curve["weight"], curve["iid"], f"{marker}-", color=colour)
    left.semilogx(curve["weight"], curve["ood"], f"{marker}--", color=colour)
    right.loglog(curve["weight"], curve["spread"], f"{marker}-", color=colour, label=label)
left.set(xlabel=r"$\lambda$", ylabel="AUC: i.i.d. solid, OOD dashed")
right.set(xlabel=r"$\lambda$", ylabel="Spread of the code's mean")
right.legend()
spread = sweep.set_index(["weight", "method"])["spread"][10]
show_figure(
    figure,
    f"""At $\\lambda = 10$ the spread is {spread["ib"]:.3f} for IB and {spread["r-cvae"]:.3f} for
    r-CVAE. The best OOD AUC at any weight is {sweep["ood"].max():.3f}, against
    {sweep["iid"].max():.3f} in distribution. One seed.""",
    alt="AUC on both splits, and the code's spread, against the compression weight.",
)

# %% [markdown] tags=["solution"]
# For $\lambda \ge 1$ the bottleneck's optimum is a constant, and IB's code shrinks towards that. The conditional prior has the effective weight $\lambda / (1 + \lambda) < 1$, so it keeps its spread. AUC ignores scale, so even a shrunken mean can rank the rows. Compression does not prefer causes: it keeps what predicts best for its cost, and here that is the descendants.
#
# :::{solution-end}
# :::

# %% tags=["remove-cell"]
assert effects["Doing"].abs().gt(1e-9).tolist() == [True, False, False]
assert not eq9_finds_the_parent

if as_published:
    torch.testing.assert_close(kl, kl_by_pytorch)
    torch.testing.assert_close(club, club_by_pairs)
    torch.testing.assert_close(total, sum(pieces.values()))
    assert not shared_head_is_a_bound and shared[r"Probe on $\bar z$"] > 0.9
    assert abs(own["CLUB estimate"]) < 0.2 and abs(own["Mean $t_j^2$"] - 0.8) < 0.1
    assert own[r"Probe on $\bar z$"] < own["Probe on $z$"] - 0.05

    # The trainer learns, drives each term where the text says, and leans on the effects.
    assert (means["iid"] > 0.95).all() and not code_is_causal
    for fit in fits[len(worlds) :]:
        assert fit.history["shift_penalty"][-1] < 0.15 and abs(fit.history["club"][-1]) < 0.2
    (pulled,) = train([Run(CaRI(kl_weight=1.0, **patient), toy)], device=device)
    to_prior = encode(pulled, toy.validation) - toy.validation.labels[:, None]
    assert (to_prior**2).mean() < toy.validation.labels.var() / 2

# An attack never helps, and every run that did not fail has its rows.
wide = results.pivot_table("value", ["method", "mode", "norm", "seed", "split"], "metric").dropna()
assert (wide["adv_accuracy"] <= wide["accuracy"] + 0.01).all()
assert failures or len(wide) == len(methods) * 2 * 2 * seeds * len(data.tests)
