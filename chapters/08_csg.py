# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # CSG
#
# In the training photographs, wolves stand on snow and huskies on grass. A classifier learns to look at the ground, and then meets a husky in the snow. What would a model have to know, to get that picture right?
#
# The causal semantic generative model (CSG) of {cite:t}`liu2021csg` gives an answer. It learns how pictures are *made*, and keeps that apart from which scenes happen to be common. By the end you will be able to
#
# - derive the one lower bound from which CSG, CSG-ind and CSG-DA all follow;
# - read it in PyTorch, and say when its three variants really differ;
# - hold a trained model against the truth, and say why it falls short where it does.
#
# Read [Causal models](01_causal_models.ipynb) and [the five facts](#msc-information) about information first. You also need the multivariate normal distribution. We work from the authors' conference poster and their released code {cite:p}`liu2021code`. The page runs in about a minute, and trains every model that it reports.

# %% tags=["parameters"]
dataset = None  # gaussian_world (the default), or shifted_mnist for real digits too
profile = None  # quick, book or paper
seeds = None  # how many; None takes the profile's number
device = "auto"
output_dir = "outputs/08_csg"
max_epochs = None  # on that data set; None takes the profile's number
cross_entropy_weight = None  # the loss's four weights; None takes the authors'
prediction_weight = None
generative_weight = None
adaptation_weight = None
exercise_seed = 0  # draws the numbers in the exercises

# %% tags=["hide-input"]
from dataclasses import replace

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import torch
import torch.nn.functional as F

from cari_book.csg import (
    draw_domains,
    draw_gaps,
    draw_sweep,
    draw_tilts,
    generative_model,
    mean_gap,
    mixing_of,
    model_name,
    rule_of,
    tilt,
    train_together,
)
from cari_lib import CE, CSG, CSGDA, CSGInd, Run, load_dataset
from cari_lib.book import (
    begin_chapter,
    check_choice,
    check_count,
    difference_text,
    draw_graph,
    in_words,
    is_published,
    lay_out,
    method_name,
    pick,
    prepare_output,
    resolve_device,
    say,
    show_figure,
    show_slider,
    show_source,
    show_table,
    verdict,
    with_interval,
    with_model,
    write_results,
)
from cari_lib.datasets import GaussianWorld
from cari_lib.methods import Batch, PlainCSG, Terms, bound_terms
from cari_lib.studies import (
    Majority,
    describe_failures,
    export_table,
    grid,
    paired_difference,
    run_study,
    summarise,
    to_frame,
)
from cari_lib.theory import DiscreteCSG, GaussianCSG
from cari_lib.training import Fit

profile = begin_chapter(profile)
dataset = "gaussian_world" if dataset is None else dataset
check_choice("data set", dataset, ["gaussian_world", "shifted_mnist"])
on_digits = dataset == "shifted_mnist"
sizes = {"quick": (2, 1, 1, 1), "book": (5, 10, 2, 2), "paper": (10, 40, 3, 100)}
world_seeds, world_epochs, digit_seeds, digit_epochs = sizes[profile]
if seeds is not None:
    world_seeds = digit_seeds = check_count("seeds", seeds)
if max_epochs is not None and on_digits:
    digit_epochs = check_count("max_epochs", max_epochs)
elif max_epochs is not None:
    world_epochs = check_count("max_epochs", max_epochs)
given = {"cross_entropy_weight": cross_entropy_weight, "prediction_weight": prediction_weight}
given |= {"generative_weight": generative_weight, "adaptation_weight": adaptation_weight}
given = {name: value for name, value in given.items() if value is not None}
CSGDA(**given)  # refuses a bad weight now
resolve_device(device)
output = prepare_output(output_dir, files=["results.csv", "world.csv"])
digit_warnings = load_dataset(dataset).warnings if on_digits else ()

# %% [markdown]
# (csg-model)=
# ## The model
#
# Does the picture cause its label? Smash the lens, and the pixels change while the animal is still a husky. Does the label cause the picture? Write "wolf" on the back, and no pixel moves. So the two have a common cause, the scene, which we do not observe.
#
# Not all of the scene bears on the label. CSG splits it into latent factors $z = (s, v)$. The **semantic factor** $s$ is what the label is about: the shape of the animal. The **variation factor** $v$ is everything else in the picture: the snow. Both make the input $x$, but only $s$ makes the label $y$:
#
# $$
# p(z, x, y) = p(s, v)\; p(x \mid s, v)\; p(y \mid s).
# $$
#
# The last two terms are **mechanisms**: how a camera turns a scene into pixels, and how a person names a shape. CSG assumes that they are the same everywhere, which the authors call *causal invariance*.
#
# The **prior** $p(s, v)$ says which scenes get photographed. In it the animal and the snow go together, although neither causes the other: lead a wolf onto a lawn, and no snow falls. A **domain** is one choice of prior. The prior alone changes, to $\tilde p(s, v)$, in the test domain.

# %% tags=["hide-input"]
figure, axes = plt.subplots(1, 2, figsize=(5.2, 2.6))
places = {"c": (0.6, 1.8), "s": (0, 1), "v": (1.2, 1), "y": (0, 0), "x": (1.2, 0)}
arrows = [("c", "s"), ("c", "v"), ("s", "y"), ("s", "x"), ("v", "x")]
hidden = ["c", "s", "v"]
draw_graph(axes[0], places, arrows, latent=hidden, title="Training domain")
draw_graph(axes[1], places, arrows, latent=hidden, shifted=["s", "v"], title="Test domain")
show_figure(
    figure,
    """Only the joint distribution of $s$ and $v$ changes (orange). They are dependent through
    the circumstances $c$ in which the data were collected, which the prior sums out. Shaded nodes
    are observed.""",
    alt="""Two copies of a graph in which c points to s and v, s points to y and x, and v points
    to x. In the test domain the arrows into s and v are highlighted.""",
)

# %% [markdown]
# Compare [the graph of CaRI's paper](#paper-figure-1). Here $s$ plays the parents and $v$ the other non-descendants, and the label has *no effects* in the input. The trouble has another source: noise hides $s$, so a predictor leans on $v$, whose link to $s$ can change. As on the poster, we write random variables in small letters.
#
# ### A world that we can solve
#
# Let each factor be one number. They are jointly normal with mean 0 and variance 1, and their correlation is $\rho$ in training and $\tilde\rho$ at test time. The mechanisms are
#
# $$
# \begin{aligned}
# &x = (s, v) + \varepsilon, \quad \varepsilon \sim \mathcal{N}(0, \sigma^2 \mathrm{Id}), \\
# &p(y = 1 \mid s) = \operatorname{sigmoid}(4 s).
# \end{aligned}
# $$
#
# So $x_1$ is a blurred view of the animal, $x_2$ a blurred view of the snow, and $y = 1$ means "wolf".
#
# Under a prior with covariance $\Sigma$, the posterior of $z$ is normal with mean $\Sigma\, (\Sigma + \sigma^2 \mathrm{Id})^{-1} x$. The most accurate classifier, the **Bayes rule**, says "wolf" where the posterior mean of $s$ is positive. Each prior has its own. We follow three: the training prior, a test prior with the correlation reversed, and the **independent prior** $p^\perp = p(s)\, p(v)$.

# %%
world = GaussianWorld(correlation=0.8, noise_variance=0.25, slope=4)
test_world = world.with_correlation(-0.8)
priors = {"training": world, "independent": world.with_correlation(0), "test": test_world}
sweep = np.arange(-8, 9, 2) / 10  # the test correlations that we shall try

# %% tags=["hide-input"]
reversed_accuracy = {name: test_world.accuracy(prior.weights) for name, prior in priors.items()}
show_slider(
    lambda correlation: draw_domains(world, correlation),
    sweep[::2].tolist(),
    f"""The best boundary leans one way in training, and the other way once the correlation is
    reversed. There the training prior's Bayes rule scores {reversed_accuracy["training"]:.3f}, and
    the test prior's {reversed_accuracy["test"]:.3f}. As the test correlation rises, the test
    prior's boundary turns until it meets the training one, and the independent prior's rule loses
    its lead over the training prior's. Under each panel is each rule's exact accuracy; guessing
    scores one half.""",
    name="Test correlation",
    start=test_world.correlation,
    alt="""Two clouds of inputs, with huskies on the left and wolves on the right. The training
    cloud rises to the right, and the test cloud follows its own correlation. Three boundaries
    cross at the centre.""",
)

# %% [markdown]
# Even the true model looks at the snow, and it is right to: when the animal is blurred, the snow is evidence about it. The mechanisms carry over to a new domain, but the *inference* from $x$ back to $s$ passes through the prior, and does not.
#
# That is the case for a generative model. A classifier stores one inference, with the training prior baked in. A model of the mechanisms can be given another prior, and the method's three variants differ only in which.
#
# | Variant | Predicts with | Needs |
# |:--|:--|:--|
# | CSG | the training prior $p(s, v)$ | labelled training data |
# | CSG-ind | the independent prior $p^\perp$ | the same |
# | CSG-DA | a prior fitted to the test domain | unlabelled test inputs as well |
#
# "DA" stands for domain adaptation. From here on, $\tilde p$ is whichever prior the model predicts with, and we call it the model's *test prior*.
#
# (csg-bound)=
# ## One bound behind three objectives
#
# We would like to maximise $\ln p(x, y)$ on the training rows. For networks that is an intractable integral over $z$, so we turn to the **evidence lower bound**, or ELBO. For any density $q_y(z)$,
#
# $$
# \ln p(x, y) \ge \mathbb{E}_{q_y} \ln \frac{p(z, x, y)}{q_y(z)}.
# $$
#
# Write $p(z, x, y) = p(x, y)\, p(z \mid x, y)$, and the right side becomes the left less the KL divergence from $q_y$ to the posterior $p(z \mid x, y)$. So the two are equal when $q_y$ is that posterior.
#
# An encoder trained to be that posterior is of no use to us, for two reasons. It needs the label, and it infers with the training prior. What we want at test time is $\tilde p(z \mid x)$.
#
# But the two posteriors are close relatives. Write $w = p(z) / \tilde p(z)$. As functions of $z$,
#
# $$
# \begin{aligned}
# p(z \mid x, y) &\propto p(z)\, p(x \mid z)\, p(y \mid s) \\
# &= \tilde p(z)\, p(x \mid z)\; w\, p(y \mid s) \\
# &\propto \tilde p(z \mid x)\; w\, p(y \mid s).
# \end{aligned}
# $$
#
# One factor exchanges the priors, and the other brings in the label. So CSG keeps **one encoder** $q(z \mid x)$, meant for the *test* domain, and builds the one that training needs by the same reweighting. The denominator $\pi$ makes the result a density:
#
# $$
# \begin{aligned}
# q_y(z) &= \frac{q(z \mid x)\, w\, p(y \mid s)}{\pi(y \mid x)}, \\
# \pi(y \mid x) &= \mathbb{E}_q[\, w\, p(y \mid s) \,].
# \end{aligned}
# $$
#
# Putting this $q_y$ into the ELBO gives the objective.
#
# :::{prf:theorem} The training bound, from the poster's "Method"
# :label: thm-csg-objective
#
# Fix $(x, y)$ and any prior $\tilde p$. Assume that
#
# 1. $p(z)$, $\tilde p(z)$, $q(z \mid x)$, $p(x \mid z)$ and $p(y \mid s)$ are positive for every $z$;
# 2. $p(x, y)$ and $\pi = \pi(y \mid x)$ are finite.
#
# Write $a = w\, p(y \mid s)$ and $\xi = \tilde p(z)\, p(x \mid z) / q(z \mid x)$, and define
#
# $$
# \mathcal{L} = \ln \pi + \frac{1}{\pi}\, \mathbb{E}_q[\, a \ln \xi \,].
# $$
#
# Then
#
# $$
# \begin{aligned}
# &\ln p(x, y) - \mathcal{L} \\
# &\qquad = \mathrm{KL}\big(q_y \,\Vert\, p(z \mid x, y)\big).
# \end{aligned}
# $$
#
# So $\mathcal{L} \le \ln p(x, y)$, with equality exactly when $q(z \mid x)$ is the test posterior
# $\tilde p(z \mid x) \propto \tilde p(z)\, p(x \mid z)$.
# :::
#
# :::{admonition} Proof
# :class: dropdown
#
# By the definition of $\pi$, the function $q_y = q\, a / \pi$ is a density. In the product $a\,\xi$ the
# prior $\tilde p$ cancels, and leaves $a\, \xi = p(z, x, y) / q$. Hence
#
# $$
# \frac{p(z, x, y)}{q_y(z)} = \frac{q\, a\, \xi}{q\, a / \pi} = \pi\, \xi .
# $$
#
# Take logarithms and average under $q_y$. The right side gives
# $\ln \pi + \mathbb{E}_q[a \ln \xi] / \pi = \mathcal{L}$. On the left,
# $p(z, x, y) = p(x, y)\, p(z \mid x, y)$ gives $\ln p(x, y)$ minus the stated divergence. (Both sides
# are $-\infty$ if the divergence is infinite.)
#
# The divergence is zero exactly when $q_y = p(z \mid x, y)$ almost everywhere. By the display, that
# is when $\xi$ does not depend on $z$, which means $q \propto \tilde p(z)\, p(x \mid z)$.
# :::
#
# So labelled rows from the training domain can teach the encoder to infer in a domain from which we have no labels. The three objectives are three choices of $\tilde p$.
#
# - **CSG** takes $\tilde p = p$. Then $w = 1$, and $\ln \pi$ is a classifier's log-likelihood.
# - **CSG-ind** takes $\tilde p = p^\perp$.
# - **CSG-DA** learns $\tilde p$, by adding the ordinary ELBO $\mathbb{E}_q[\ln \xi]$ of the unlabelled
#   test inputs. That term is also tight at $q = \tilde p(z \mid x)$, so one encoder serves both.
#
# In each case the best encoder makes $\mathbb{E}_q[p(y \mid s)]$ equal to $\tilde p(y \mid x)$,
# which is the prediction that we want. To check the theorem, let $s$ and $v$ be one bit each, so that every
# expectation is a sum of four terms. In the listing, $a$ is `weight` and $\xi$ is `ratio`.

# %%
# One entry for each of (s, v) = 00, 01, 10, 11, at one observed x and y.
bits = DiscreteCSG(
    prior=[0.4, 0.1, 0.1, 0.4],
    input_likelihood=[0.1, 0.4, 0.6, 0.9],
    label_likelihood=[0.2, 0.2, 0.9, 0.9],
)
encoder = np.array([0.1, 0.2, 0.3, 0.4])
test_priors = {"CSG": bits.prior, "CSG-ind": [0.25] * 4, "CSG-DA": [0.1, 0.4, 0.3, 0.2]}
show_source(DiscreteCSG.bound)

# %%
bounds, gaps, tight = np.transpose(
    [
        [bits.bound(encoder, p), bits.gap(encoder, p), bits.bound(bits.posterior(p), p)]
        for p in test_priors.values()
    ]
)

# %% tags=["hide-input"]
bound_is_right = verdict(
    "The training bound",
    np.allclose([bounds + gaps, tight], bits.log_evidence) and gaps.min() > 0,
    f"""The three bounds are ${bounds[0]:.4f}$, ${bounds[1]:.4f}$ and ${bounds[2]:.4f}$, against
    $\\ln p(x, y) = {bits.log_evidence:.4f}$. Adding each one's KL divergence closes the gap to
    within {abs(bounds + gaps - bits.log_evidence).max():.0e}. Taking the test posterior as the
    encoder closes it to within {abs(tight - bits.log_evidence).max():.0e}.""",
)

# %% [markdown]
# (csg-forms)=
# ## Two ways to estimate it
#
# ### The sampled form
#
# With networks, the expectations must be replaced by averages over draws from the encoder. For an ordinary ELBO even one draw gives an unbiased estimate. Here it does not, because $\pi$ sits inside a logarithm and a denominator.
#
# :::{prf:proposition} The sampled bound
# :label: prop-csg-samples
#
# Keep the assumptions of {prf:ref}`thm-csg-objective`, and add that
#
# 3. $z_1, \dots, z_n$ are independent draws from $q(z \mid x)$, and the same draws serve in every
#    average.
#
# With $a_i$ and $\xi_i$ the values at $z_i$, the estimate of $\mathcal{L}$ is
#
# $$
# \mathcal{L}_n = \ln \frac{\sum_i a_i}{n} + \frac{\sum_i a_i \ln \xi_i}{\sum_i a_i}.
# $$
#
# **(a)** $\mathcal{L}_1 = \ln [\, p(z_1, x, y) / q(z_1 \mid x) \,]$, whatever $\tilde p$ is.
#
# **(b)** $\mathbb{E}[\mathcal{L}_n] \le \ln p(x, y)$ for every $n$.
#
# **(c)** If $\mathcal{L}$ is finite, $\mathcal{L}_n \to \mathcal{L}$ almost surely.
# :::
#
# :::{admonition} Proof
# :class: dropdown
#
# **(a)** With one draw, $\mathcal{L}_1 = \ln a_1 + \ln \xi_1$, and $a\, \xi = p(z, x, y) / q$.
#
# **(b)** The second term of $\mathcal{L}_n$ is an average of the $\ln \xi_i$, with weights that sum
# to 1. By Jensen's inequality it is at most $\ln (\sum_i a_i \xi_i / \sum_i a_i)$. So
#
# $$
# \mathcal{L}_n \le \ln \Big( \frac1n \sum_i a_i \xi_i \Big).
# $$
#
# Each $a_i \xi_i$ has mean $\int p(z, x, y)\, dz = p(x, y)$. Take expectations, and use Jensen's
# inequality once more.
#
# **(c)** If $\mathcal{L}$ is finite, both $a$ and $a \ln \xi$ are integrable under $q$. By the strong
# law of large numbers their averages tend to $\pi > 0$ and $\mathbb{E}_q[a \ln \xi]$, and
# $\mathcal{L}_n$ is a continuous function of the two.
# :::
#
# Part (a) matters to anyone who implements the method. The test prior acts only by making some draws count for more than others, and a single draw has no rival. With four latent values we can list every possible sample, and so find the estimate's mean exactly.

# %%
means = pd.DataFrame(
    {
        name: {draws: bits.mean_estimate(encoder, prior, draws) for draws in (1, 2, 4, 6, 24)}
        for name, prior in test_priors.items()
    }
)

# %% tags=["hide-input"]
show_table(
    pd.concat([means, pd.DataFrame([bounds], ["exact"], means.columns)]).rename_axis("Draws"),
    f"""With one draw the three variants agree, and with more each nears its own bound. The entries
    are the mean of $\\mathcal{{L}}_n$, and $\\mathcal{{L}}$ itself. All lie below
    $\\ln p(x, y) = {bits.log_evidence:.4f}$.""",
    digits=4,
)

# %% [markdown]
# The proof of (b) needs the weights to sum to 1, and they do not if $\pi$ is estimated from draws of its own. Densities of images are often far above 1, so we try that with a larger $p(x \mid z)$.

# %%
sharp = DiscreteCSG(bits.prior, 100 * bits.input_likelihood, bits.label_likelihood)
together, apart = (
    sharp.mean_estimate(encoder, test_priors["CSG-ind"], draws=2, shared=shared)
    for shared in (True, False)
)

# %% tags=["hide-input"]
say(f"""Here $\\ln p(x, y) = {sharp.log_evidence:.3f}$. Two shared draws give {together:.3f} on
    average. Two separate pairs give {apart:.3f}, which is no lower bound.""")

# %% [markdown]
# So we always share the draws. With $n > 1$, we call $\mathcal{L}_n$ the **sampled form**.
#
# ### The mean form
#
# The released code draws nothing. It evaluates the bound at one point, the encoder's mean $\mu = (\mu_s, \mu_v)$. Part (a) holds at any single point, so the test prior cancels again. At its mean, a Gaussian encoder with standard deviations $\sigma_j$ has a density proportional to $\prod_j 1 / \sigma_j$, which leaves, up to a constant,
#
# $$
# \begin{aligned}
# \mathcal{L}_0 = {}& \ln p(y \mid \mu_s) + \ln p(x \mid \mu) \\
# &+ \ln p(\mu) + \sum_j \ln \sigma_j .
# \end{aligned}
# $$
#
# The second term asks the *decoder*, the network that stands for $p(x \mid z)$, to rebuild the input from its code. So this is an autoencoder, with a classifier on part of its code and a Gaussian penalty on the whole. It is cheap, and it may well be a good regulariser. But three things are lost.
#
# - **CSG and CSG-ind are one objective.** CSG-DA still differs, through its term for the unlabelled inputs.
# - **It is no bound.** The standard deviations appear only in the last sum, so they can raise it without limit.
# - **Nothing is inferred under noise.** The decoder only ever sees $\mu(x)$, so it does best by undoing the encoder, blur and all.
#
# The authors also add the plain cross-entropy at $\mu_s$, and on their digits they weight the bound by only $10^{-4}$. We call this the **mean form**. (For one set of [photographs](11_photographs.ipynb) they drop the term $\ln \pi$, and then the test prior does not cancel.)
#
# ## The objective, in PyTorch
#
# `PlainCSG` is the ordinary PyTorch module that the library trains. It holds all three variants in both forms. Its defaults suit images. For our world we make every layer linear and each factor one number, so that the true model is among those that it can learn. We also give it the true noise and the true training prior, which nobody has for real data. (CSG-DA learns its priors, so it gets only the noise.)

# %%
linear = dict(hidden_size=4, middle_size=3, code_size=1)
linear |= dict(activation="identity", code_activation="identity")
linear |= dict(learning_rate=0.01, weight_decay=0, batch_size=128, max_epochs=world_epochs)

mean_form = linear | dict(variation_size=1, output_activation="identity")
mean_form |= dict(input_std=world.noise_variance**0.5)
mean_form |= dict(prior_mean=0, prior_std=1, prior_correlation=world.correlation)

bound_alone = dict(cross_entropy_weight=0, prediction_weight=1, generative_weight=1)
sampled_form = mean_form | bound_alone | dict(samples=16)

# %%
torch.manual_seed(0)
data = world.dataset(seed=0, test_correlation=test_world.correlation)
model = PlainCSG(CSGInd(**sampled_form), data.schema)

x, y = torch.tensor(data.train.features[:128]), torch.tensor(data.train.labels[:128])
noise = torch.randn(128, 2 * 16)  # for each row, 16 draws of each factor

# %% [markdown]
# ### The encoder
#
# The encoder draws $v$ first, and then $s$ given $v$, so that the two can be dependent given $x$. With standard normal noise $e = (e_s, e_v)$,
#
# $$
# \begin{aligned}
# v &= \mu_v(x) + \sigma_v(x)\, e_v, \\
# s &= \mu_s(v, x) + \sigma_s(x)\, e_s, \\
# \ln q &= -\sum_j \Bigl( \ln \sigma_j + \frac{e_j^2}{2} \Bigr) + \text{const}.
# \end{aligned}
# $$
#
# The means are the layers of a plain classifier. The first units of its middle layer are $\mu_v$, and its last layer is $\mu_s$. The other middle units, `side`, carry what $s$ needs from $x$. The early `return` is the mean form, where $e = 0$.

# %% tags=["remove-input"]
show_source(PlainCSG.encode)

# %% [markdown]
# ### The mechanisms
#
# The label's mechanism is a linear head on $s$ alone. The input's is a decoder $f$, plus Gaussian noise of a fixed variance in each of the $d$ columns:
#
# $$
# \begin{aligned}
# \ln p(x \mid z) = {}& -\frac{\lVert x - f(z) \rVert^2}{2 \sigma^2} \\
# &- d \ln \sigma + \text{const}.
# \end{aligned}
# $$

# %% tags=["remove-input"]
show_source(PlainCSG.log_label, PlainCSG.log_input)

# %% [markdown]
# ### The priors
#
# The training prior is a Gaussian, fixed or learnt. CSG-DA has a second one, which it learns. CSG-ind keeps the diagonal blocks of the training covariance, and drops the rest:
#
# $$
# \Sigma = \begin{pmatrix} \Sigma_{ss} & \Sigma_{sv} \\ \Sigma_{vs} & \Sigma_{vv} \end{pmatrix}
# \;\to\;
# \begin{pmatrix} \Sigma_{ss} & 0 \\ 0 & \Sigma_{vv} \end{pmatrix}.
# $$

# %% tags=["remove-input"]
show_source(PlainCSG.log_priors)

# %% [markdown]
# ### The bound
#
# In a hundred dimensions a ratio of two densities easily overflows, so we never leave log space. Both terms of $\mathcal{L}_n$ are standard functions of the $\ln a_i$:
#
# $$
# \begin{aligned}
# \mathcal{L}_n = {}& \operatorname{logsumexp}_i (\ln a_i) - \ln n \\
# &+ \sum_i \operatorname{softmax}_i (\ln a)\, \ln \xi_i .
# \end{aligned}
# $$
#
# In the listing, $\ln a$ is `log_w`, and $\ln \xi$ is the sum that its softmax multiplies.

# %% tags=["remove-input"]
show_source(bound_terms)

# %% [markdown]
# Two dimensions are few enough to follow {prf:ref}`prop-csg-samples` to the letter, and compare.

# %%
_, z, log_q = model.encode(x, noise)
prior, test_prior = (part.exp() for part in model.log_priors(z))
a = prior / test_prior * model.log_label(z[..., :1], y).exp()
log_xi = test_prior.log() + model.log_input(z, x) - log_q

by_formula = (a.mean(dim=0).log() + (a * log_xi).sum(dim=0) / a.sum(dim=0)).mean()
by_model = -model.loss(x, y, noise=noise)
print(f"{by_formula:.4f} by the proposition, {by_model:.4f} from the model")

# %% [markdown]
# CSG-DA adds the ELBO of a batch of unlabelled test inputs, which is the plain mean of $\ln \xi$. Nothing is frozen: this term trains the test prior, the encoder and the decoder together.
#
# $$
# \ln \tilde p(x) \ge \mathbb{E}_q \ln \frac{\tilde p(z)\, p(x \mid z)}{q(z \mid x)} .
# $$

# %% tags=["remove-input"]
show_source(PlainCSG.target_elbo)

# %% [markdown]
# (csg-edit)=
# ### The whole loss, to edit
#
# The loss gives a weight to each term of the bound, and one to the extra cross-entropy. Here it is whole, with an optimiser's step. The experiments below train `MyCSG`, so change it, run the page again, and the tables change with it. An edit to `cari_lib/methods/csg.py` works too, and each weight is a parameter of this page, as in `-p generative_weight 0`. (Those leave alone the runs on the bound itself, whose weights are fixed by the theory.)


# %%
class MyCSG(PlainCSG):
    def terms(self, batch: Batch) -> Terms:
        settings, y = self.settings, batch.y
        noise, target_noise = batch.noise, None
        if noise is not None:
            noise, target_noise = noise[: y.shape[0]], noise[y.shape[0] :]
        mean, z, log_q = self.encode(self.embed(batch.x, batch.ids), noise)
        log_label = self.log_label(z[..., : settings.code_size], y)
        log_input = self.log_input(z, batch.x, batch.ids)
        by_row = bound_terms(log_label, log_input, *self.log_priors(z), log_q)
        prediction, generative = (term.mean() for term in by_row)

        terms = {"cross_entropy": F.cross_entropy(self.head(mean), y)}
        terms["bound"] = prediction + generative
        loss = settings.cross_entropy_weight * terms["cross_entropy"]
        loss = loss - settings.prediction_weight * prediction
        loss = loss - settings.generative_weight * generative
        if settings.adapts:
            terms["target_elbo"] = self.target_elbo(batch.target, batch.target_ids, target_noise)
            loss = loss - settings.adaptation_weight * terms["target_elbo"]
        return {"loss": loss, **terms}


mine = MyCSG(CSGInd(**sampled_form), data.schema)
optimiser = torch.optim.RMSprop(mine.parameters(), lr=0.01)
for step in range(3):
    loss = mine.loss(x, y)  # draws the noise, and calls `terms`
    optimiser.zero_grad()
    loss.backward()
    optimiser.step()
    print(f"step {step}: loss {loss:.3f}")

# %% [markdown]
# To predict, every variant passes $\mu_s$ to the head, and uses no prior and no decoder. Whatever the test prior has to say must by then be in the encoder.
#
# Does the test prior cancel in PyTorch, as it did on paper? We give CSG and CSG-ind the same weights and the same noise.


# %%
def first_loss(kind: type[CSG], samples: int) -> float:
    torch.manual_seed(0)
    fresh = PlainCSG(kind(**sampled_form | dict(samples=samples)), data.schema)
    return fresh.loss(x, y).item()


losses = pd.DataFrame(index=pd.Index([0, 1, 2, 16], name="Draws"))
for name, kind in {"CSG": CSG, "CSG-ind": CSGInd}.items():
    losses[name] = [first_loss(kind, samples) for samples in losses.index]

# %% tags=["hide-input"]
show_table(
    losses,
    """CSG and CSG-ind have the same loss until there are two draws. Each entry is the loss of one
    batch, before training. The row with 0 draws is the mean form.""",
)

# %% [markdown]
# (csg-world-experiment)=
# ## Held against the truth
#
# We train the three variants in both forms. Beside them stands **CE**, the same encoder and head trained by cross-entropy alone. It plays the part that Base plays for CaRI. The mean form weights its terms as the authors do, and the sampled form is the bound alone, with 16 draws. As in the authors' runs on digits, CSG-DA learns both its priors and the others keep theirs fixed.
#
# Each seed draws its own rows and first weights. All models take the same number of steps, and keep their last weights. CSG-DA needs a run for each test domain. The library maps the module's code over the seeds, and so trains them side by side.


# %%
def as_edited(method: CSG) -> CSG:
    """With the loss of the cell above, and any weights that this page was given."""
    weights = {name: value for name, value in given.items() if name in method.loss_weights}
    return with_model(replace(method, **weights), MyCSG)


methods = [("", CE(**linear))]
methods += [("mean", as_edited(kind(**mean_form))) for kind in (CSG, CSGInd, CSGDA)]
methods += [("sampled", with_model(kind(**sampled_form), MyCSG)) for kind in (CSG, CSGInd)]
methods += [("sampled", with_model(CSGDA(**sampled_form, adaptation_weight=1), MyCSG))]

targets = [test_world.correlation, 0.0, world.correlation]
plan = {
    Run(method, world.dataset(seed, test_correlation=target), seed): (form, target)
    for form, method in methods
    for target in (targets if method.adapts else targets[:1])
    for seed in range(world_seeds)
}
fits = train_together(list(plan), device)

# %% [markdown]
# (csg-identification)=
# ### What to measure
#
# Has a model found the animal? We cannot expect it to use our coordinates. From here on $f$ is the true mechanism, so a scene $z$ has the noiseless image $f(z)$, which in our world is $z$ itself. A model with the decoder $f_\theta$ takes that image to show the scene
#
# $$
# \Phi(z) = f_\theta^{-1}(f(z)).
# $$
#
# The model **identifies the semantic factor** if $\Phi_s$, the semantic part of $\Phi(s, v)$, does not depend on $v$: change the snow, and the model's idea of the animal stays put.
#
# Here $\Phi_s = k_1 s + k_2 v$ plus a constant. Its scale and sign are free, so we report its **tilt**, the angle $\arctan(k_2 / k_1)$. At 0° the learned $s$ holds none of the true $v$, and at 45° as much of it as of the true $s$.
#
# Note that $\Phi$ comes from the *decoder*. The encoder's $\mu_s$ is a guess from a blurred picture, and even a perfect one uses the snow. So the decision rule has a tilt of its own, from $x_1$ towards $x_2$, which should be that of its prior's Bayes rule. And since the rule is linear, its accuracy in any domain is an integral that we can compute, with no test set.


# %%
def measure(fit: Fit, correlation: float) -> dict[str, float]:
    weights, bias = rule_of(fit)
    found = {"accuracy": world.with_correlation(correlation).accuracy(weights, bias)}
    found["tilt_of_rule"] = tilt(weights)
    if isinstance(fit.run.method, CSG):
        found["tilt_of_s"] = tilt(np.linalg.inv(mixing_of(fit))[0])
    return found


runs = pd.DataFrame(
    {"method": run.method.name, "form": form, "seed": run.seed, "correlation": correlation}
    | measure(fit, correlation)
    for fit, (run, (form, target)) in zip(fits, plan.items(), strict=True)
    for correlation in ([target] if run.method.adapts else sweep)
)

# %% tags=["hide-input"]
export_table(runs, output / "world.csv")
reversed_runs = pick(runs, correlation=test_world.correlation)
typical = reversed_runs.groupby(["form", "method"])[["tilt_of_s", "tilt_of_rule"]].median()
tilt_of_s, tilt_of_rule = typical["tilt_of_s"], typical["tilt_of_rule"]
best_tilt = {name: tilt(prior.weights) for name, prior in priors.items()}
reversed_fits = {}
for fit in fits:
    form, target = plan[fit.run]
    if target == test_world.correlation:
        reversed_fits.setdefault((form, fit.run.method.name), []).append(fit)


def degrees(angle: float) -> str:
    return f"{angle:z.0f}°".replace("-", "−")


say(f"""That was {len(fits)} runs with {world_seeds} seed{"s" * (world_seeds > 1)}, each for
    {world_epochs} epoch{"s" * (world_epochs > 1)} of {len(data.train):,} rows. We fixed the sizes
    and the learning rate after a few trials on this world, so this is a demonstration and no
    benchmark. The measurements are in `world.csv`, and `papermill chapters/08_csg.ipynb out.ipynb`
    remakes them.""")
as_published = is_published(methods[-1][1]) and not given
if not as_published:
    say("**This run has a changed loss, so its results are not the published method's.**")

# %% [markdown]
# ### Is the bound a bound?
#
# We know the true $\ln p(x, y)$ of every training row. No model can do better on average, beyond a little overfitting, so a lower bound must stay below it.

# %% tags=["hide-input"]
likelihood = np.mean(
    [world.log_likelihood(fit.run.data.train).mean() for fit in reversed_fits["", "ce"]]
)
reached = {
    key: np.mean([fit.history["bound"][-1] for fit in group])
    for key, group in reversed_fits.items()
    if key[0]
}
by_form = pd.Series(reached).unstack(0).loc[["csg", "csg-ind", "csg-da"]].rename_axis("Variant")
show_table(
    by_form.rename(index=method_name, columns={"mean": "Mean form", "sampled": "Sampled form"}),
    rf"""The true log-likelihood is ${likelihood:.3f}$. The entries are $\mathcal{{L}}_0$ and
    $\mathcal{{L}}_{{16}}$ in the last epoch, in nats a row, as means over the seeds.""",
)
stays_below = {
    form: verdict(
        f"The {form} form stays below the likelihood",
        excess < 0,
        f"Its highest entry lies {abs(excess):.3f} nats {'below' if excess < 0 else 'above'} it.",
    )
    for form, excess in (by_form.max() - likelihood).items()
}

# %% [markdown]
# ### What was learnt

# %% tags=["hide-input"]
show_figure(
    draw_tilts(reversed_runs, priors),
    rf"""The median tilt of CSG's $s$ is {degrees(tilt_of_s["mean", "csg"])} in the mean form and
    {degrees(tilt_of_s["sampled", "csg"])} in the sampled form. Each mark is a seed. The lines on
    the right are the Bayes rules, at {", ".join(map(degrees, best_tilt.values()))}. CSG-DA adapts
    to $\tilde\rho = {test_world.correlation}$, and CE has no decoder.""",
    alt="""Two dot plots with a line for each model: the tilt of its semantic factor beside the true
    one, and the tilt of its decision rule beside those of the three Bayes rules.""",
)
adapting = pick(reversed_runs, form="sampled", method="csg-da")
say(f"""In the mean form, the three variants' rules have median tilts from
    {degrees(tilt_of_rule["mean"].min())} to {degrees(tilt_of_rule["mean"].max())}. CE's is
    {degrees(tilt_of_rule["", "ce"])}, and the training prior's Bayes rule has
    {degrees(best_tilt["training"])}.

    In the sampled form, CSG's rule has {degrees(tilt_of_rule["sampled", "csg"])}, and aims at that
    same Bayes rule. CSG-ind's has {degrees(tilt_of_rule["sampled", "csg-ind"])}, and aims at
    {degrees(best_tilt["independent"])}. CSG-DA's has {degrees(tilt_of_rule["sampled", "csg-da"])},
    and aims at {degrees(best_tilt["test"])}; its seeds run from
    {degrees(adapting["tilt_of_rule"].min())} to {degrees(adapting["tilt_of_rule"].max())}.""")

# %% [markdown]
# We can also hold the predictions against the truth row by row. How often does a model disagree with each Bayes rule, on inputs from the reversed domain?


# %%
def disagreement(fit: Fit, prior: GaussianWorld) -> float:
    inputs = fit.run.data.tests["ood"].features
    weights, bias = rule_of(fit)
    return np.mean((inputs @ weights + bias > 0) != (inputs @ prior.weights > 0))


# %% tags=["hide-input"]
disagreements = pd.DataFrame(
    {
        f"{name.capitalize()} prior": {
            model_name(method, form): np.median([disagreement(fit, prior) for fit in group])
            for (form, method), group in reversed_fits.items()
        }
        for name, prior in priors.items()
    }
).rename_axis("Model")
nearest = disagreements.eq(disagreements.min(axis=1), axis=0)
cells = disagreements.map("{:.1%}".format)
show_table(
    cells.mask(nearest, "**" + cells + "**"),
    f"""Of the {len(nearest)} models, the training prior's Bayes rule is the nearest for
    {nearest["Training prior"].sum() or "none"}, and the reversed test prior's for
    {nearest["Test prior"].sum() or "none"}. Each entry is the median disagreement over seeds, and
    the nearest is bold.""",
)

# %% [markdown]
# ### What it is worth
#
# Now we sweep the test correlation, from reversed to unchanged. To compare a model with CE, we [subtract their scores seed by seed](#benchmarks-intervals).

# %% tags=["hide-input"]
scores = runs.rename(columns={"accuracy": "value"})
gains = pd.concat(
    paired_difference(
        pick(scores, correlation=targets).eval("value = 100 * value"),
        {"method": method.name, "form": form},
        {"method": "ce"},
        ["correlation"],
    ).assign(Model=model_name(method.name, form))
    for form, method in methods[1:]
)
gain = pick(gains, correlation=test_world.correlation).set_index("Model")
level = reversed_runs.groupby(["form", "method"])["accuracy"].mean()
show_figure(
    draw_sweep(runs, world),
    f"""With the correlation reversed, the mean accuracy is {level["", "ce"]:.3f} for CE and
    {level["sampled", "csg-ind"]:.3f} for sampled CSG-ind. The best possible is
    {reversed_accuracy["test"]:.3f}. Sampled CSG-DA's seeds run from
    {adapting["accuracy"].min():.3f} to {adapting["accuracy"].max():.3f}. Large marks are medians,
    dots are seeds, and a cross stands for seeds below the frame. On the left, CSG lies hidden under
    CSG-ind.""",
    alt="""Accuracy against the test correlation for CE and the three variants, in the mean form
    and in the sampled form, with the three Bayes rules in grey.""",
)
finding = f"""In the reversed domain, sampled CSG-ind's accuracy is
    {in_words(gain.loc["CSG-ind, sampled"])} CE's. Sampled CSG's is
    {in_words(gain.loc["CSG, sampled"])} CE's, and sampled CSG-DA's is
    {in_words(gain.loc["CSG-DA, sampled"])} CE's."""
if world_seeds == 1:
    finding = "One seed gives no interval, so this run supports no claim of a difference."
show_table(
    lay_out(
        gains.assign(column=gains["correlation"].map(r"$\tilde\rho = {:g}$".format)),
        [difference_text(row) for row in gains.to_dict("records")],
        ["Model"],
        "column",
    ),
    f"""{finding} Each entry is accuracy less CE's, in percentage points, ± the reach of its 95%
    interval. Clear differences are bold.""",
)

# %% [markdown]
# Plain CSG has no reason to beat CE here. At their best, both are the training prior's Bayes rule. Finding $s$ is worth something only once the prior is replaced.
#
# (csg-shortfall)=
# ## Where it goes wrong, and why
#
# This world is as kind as a world can be: the model contains the truth, and knows the noise. Any shortfall has to come from the objective, from the optimiser, or from something that the data leave open. We can see all three.
#
# ### The mean form mistakes its guess for the cause
#
# In the mean form the cross-entropy dominates, so $\mu_s$ becomes CE's code, which leans on the snow. The decoder then learns to undo the encoder. Once it has, $f_\theta^{-1}$ *is* the encoder, and the learned $s$ has the tilt of the training rule. The snow has moved from the inference, where it belongs, into the mechanisms. (And until the decoder has caught up, its tilt can be anything.)
#
# ### A few draws favour the wrong model
#
# The sampled form reweights draws from the test posterior to stand for the training posterior. If the two are far apart, few draws land where they are needed, and $\mathcal{L}_n$ falls well short of $\mathcal{L}$.
#
# To see that with no training in the way, take the true mechanisms and the true priors. As the encoder, use the exact posterior under some correlation. By the theorem, the gap to $\ln p(x, y)$ should be smallest when that correlation is $\tilde\rho$.


# %%
def gap_table(test: GaussianWorld) -> pd.DataFrame:
    """The mean gap: a line for each encoder, and a column for each number of draws."""
    encoders = {r: world.with_correlation(r) for r in sweep}
    draws = (1, 4, 16, 256)
    return pd.DataFrame(
        {n: {r: mean_gap(world, test, q, n) for r, q in encoders.items()} for n in draws}
    )


gap_tables = {test.correlation: gap_table(test) for test in (priors["independent"], test_world)}

# %% tags=["hide-input"]
far = gap_tables[test_world.correlation]
show_figure(
    draw_gaps(gap_tables),
    rf"""Dots mark the best encoder for each number of draws. With one draw it has the correlation
    ${far[1].idxmin():g}$, whatever the test prior is. In the reversed domain it has
    ${far[16].idxmin():g}$ with 16 draws, and ${far[256].idxmin():g}$ with 256.""",
    alt="""The gap between the likelihood and the sampled bound, against the encoder's correlation.
    As the draws increase, the lowest point moves from the training correlation to the test one.""",
)
trained_gap = likelihood - reached["sampled", "csg-da"]
say(f"""In the reversed domain, with 16 draws, the *true* model's gap is {far[16].min():.2f} nats
    with the best of these encoders, and {far[16][test_world.correlation]:.2f} with the test
    posterior. The trained CSG-DA ends {trained_gap:.2f} below the true likelihood.""")

# %% [markdown]
# With few draws, then, a wrong model can outscore the true one, by being easier to estimate. Training can shrink the gap by bending the priors and the mechanisms until the two posteriors look alike, which is the opposite of adapting. The further the shift, the more draws it takes to remove that temptation.
#
# The optimiser adds a problem of its own. Any two directions reconstruct $x$ equally well, and only the label says which of them is $s$. To turn $s$, the encoder, the decoder and any learned priors must all turn together, and that is slow. A seed that starts badly can still be on its way when training stops; raise `max_epochs` to follow it.
#
# ### The data do not say which $v$
#
# We can avoid reweighting altogether. Take plain CSG, for which $w = 1$, keep its mechanisms, and replace its prior *after* training. For a linear model the new posterior has a closed form, so no encoder is needed. `independent` drops the correlation, and `adapted` finds the prior that reproduces the covariance of the unlabelled test inputs.


# %%
def with_new_priors(fit: Fit) -> dict[str, float]:
    learned = generative_model(fit)
    phi = np.linalg.inv(learned.mixing)
    adapted = learned.adapted(np.cov(fit.run.data.target.T))
    return {
        "Tilt of $s$": tilt(phi[0]),
        "Tilt of $v$": tilt(phi[1, ::-1]),  # from the true v towards the true s
        "Independent": test_world.accuracy(learned.independent().coefficients),
        "Adapted": test_world.accuracy(adapted.coefficients),
    }


replaced = {
    form: pd.DataFrame(map(with_new_priors, reversed_fits[form, "csg"])).rename_axis("Seed")
    for form in ("mean", "sampled")
}

# %% tags=["hide-input"]
sampled = replaced["sampled"]
show_table(
    sampled.assign(**{name: sampled[name].map(degrees) for name in ("Tilt of $s$", "Tilt of $v$")}),
    f"""Sampled CSG's factors, and its accuracy in the reversed domain under each new prior. The
    true mechanisms give {reversed_accuracy["independent"]:.3f} and
    {reversed_accuracy["test"]:.3f}.""",
)
worst = sampled["Tilt of $v$"].abs().idxmax()
say(f"""With an adapted prior, the median accuracy is {sampled["Adapted"].median():.3f} for these
    mechanisms, and {replaced["mean"]["Adapted"].median():.3f} for the mean form's. The $v$ furthest
    from the true one is that of seed {worst}, at {degrees(sampled["Tilt of $v$"][worst])}. There
    the independent prior scores {sampled["Independent"][worst]:.3f}, and the adapted one
    {sampled["Adapted"][worst]:.3f}.""")

# %% [markdown]
# The label picks out $s$, but nothing picks out $v$. Even with the prior fixed, a mirror image of the true $v$ fits exactly as well ({ref}`ex-csg-mirror`). An adapted prior does not mind, since it is fitted in whatever coordinates the model has. The independent prior does: it makes $s$ independent of the model's $v$, which need not be the snow.
#
# ## On real digits
#
# [Shifted MNIST](#mnist-trap) is this story with real images: the animal is a handwritten digit, and the snow is its position. The same seven models can be trained there, now with the library's default networks, which are the authors'. Both forms weight their terms as the authors do, since 784 pixels would drown one label, and the sampled form takes four draws.

# %%
short = dict(max_epochs=digit_epochs, steps_per_epoch=2 if profile == "quick" else None)
trials = grid("shifted_mnist", [Majority(), CE(**short)], digit_seeds)
for variant, samples in {"": 0, "sampled": 4}.items():
    csg, ind, da = (as_edited(kind(samples=samples, **short)) for kind in (CSG, CSGInd, CSGDA))
    trials += grid("shifted_mnist", [csg, ind], digit_seeds, variant=variant)
    for split in ("unshifted", "random_shift"):
        trials += grid("shifted_mnist", [da], digit_seeds, variant=variant, target=split)

records = run_study(trials, output / "records", device=device, fresh=True) if on_digits else []

# %% tags=["hide-input"]
if on_digits:
    results = to_frame(records)
    for message in (*digit_warnings, *describe_failures(records)):
        say(f"**Warning.** {message}")
    summary = summarise(pick(results, metric="accuracy"), ["variant", "method", "split"])
    names = {(form * (form == "sampled"), m.name): model_name(m.name, form) for form, m in methods}
    names = pd.Series({("", "majority"): "Majority class", **names}, name="Model")
    summary = names.rename_axis(["variant", "method"]).reset_index().merge(summary)
    summary["split"] = summary["split"].map(
        {"unshifted": "Centred", "random_shift": "Moved at random"}
    )
    show_table(
        lay_out(summary, list(map(with_interval, summary.to_dict("records"))), ["Model"], "split"),
        f"""Test accuracy on Shifted MNIST after {digit_epochs} of the authors' 100 epochs, with 95%
        intervals over {digit_seeds} seed{"s" * (digit_seeds > 1)}. Every seed is scored on the
        same images, so the intervals [leave out their sampling](#benchmarks-coverage).
        The rows are in `results.csv`.
        To remake them, run `papermill chapters/08_csg.ipynb out.ipynb -p dataset shifted_mnist`,
        with any other parameters that this run had; `max_epochs` sets the length.""",
    )
else:
    splits = {world.correlation: "iid", test_world.correlation: "ood"}
    results = pick(scores, correlation=list(splits))
    results = pd.DataFrame(
        {"dataset": dataset, "task": "", "method": results["method"], "mode": "standard"}
        | {"norm": "", "beta": 0.0, "seed": results["seed"]}
        | {"split": results["correlation"].map(splits), "metric": "accuracy"}
        | {"value": results["value"], "variant": results["form"].replace("mean", "")}
    )
    say("""This run left the digits out, so `results.csv` has the accuracies on our world. To train
        on the digits, run
        `papermill chapters/08_csg.ipynb out.ipynb -p dataset shifted_mnist`.""")
write_results(results, output)

# %% [markdown]
# A few epochs show that the method runs on real data, but cannot rank the variants. [Shifted MNIST](10_shifted_mnist.ipynb) has the full runs.
#
# First, [What CSG can guarantee](09_csg_theory.ipynb) turns what we saw in our world into theorems. It takes away what we gave for free, the true noise and an $s$ of the right size, and shows that identification needs both.
#
# ## Key ideas
#
# - CSG keeps the mechanisms, which carry over, apart from the prior, which does not. Inference uses the prior, so under noise even the true model leans on $v$.
# - The three objectives are one ELBO. Its encoder learns the test posterior, and is reweighted to serve in training.
# - On labelled rows, the test prior acts only through the weights of several shared draws. With one draw, or at the mean, it cancels, and the further the shift, the more draws it needs.
# - Whether a model has found $s$ is a question about its decoder. What it predicts is a question about its encoder.
# - Finding $s$ does not by itself improve a prediction. It allows the prior to be replaced.
#
# ## Exercises
#
# :::{exercise} The mirror image
# :label: ex-csg-mirror
#
# **Derive.** In our world, let $v' = 2 \rho s - v$. Show that $(s, v')$ has the same prior as $(s, v)$, and give a decoder with which it has the same $p(x, y)$. What is the tilt of $v'$, from $v$ towards $s$? If a model makes $s$ and $v'$ independent, what correlation does it expect between the animal and the snow?
#
# Have `mirror_image()` return that tilt and that correlation, for the $\rho$ below. Why is the answer bad news for CSG-ind?
# :::

# %% tags=["given"]
import numpy as np

from cari_book.csg import tilt
from cari_lib.book import Check, exercise_rng, say
from cari_lib.theory import GaussianCSG, unit_covariance

rho = round(exercise_rng(exercise_seed, "ex-csg-mirror").uniform(0.2, 0.8), 3)
say(f"Take $\\rho = {rho}$ (`rho`).")

# %% [markdown] tags=["solution"]
# :::{solution-start} ex-csg-mirror
# :class: dropdown
# :::
#
# The variance of $v'$ is $4\rho^2 - 4\rho^2 + 1 = 1$, and its covariance with $s$ is $2\rho - \rho = \rho$. The decoder $f_\theta(s, v') = (s,\, 2\rho s - v')$ gives back $(s, v)$, and the label's mechanism is untouched. The tilt is $-\arctan 2\rho$.
#
# If $s$ and $v'$ are independent, the snow $v = 2\rho s - v'$ has variance $1 + 4\rho^2$ and covariance $2\rho$ with $s$. The correlation is $2\rho / \sqrt{1 + 4\rho^2}$. For $0 < \rho < \sqrt{3}/2$ that is *more* than in training. So this CSG-ind goes on trusting the snow, and no training data can tell it from the true model.


# %% tags=["solution", "answer"]
def mirror_image() -> tuple[float, float]:
    """The tilt of v' in degrees, from -90 to 90, and the correlation that the model expects."""
    return -np.degrees(np.arctan(2 * rho)), 2 * rho / np.sqrt(1 + 4 * rho**2)


# %% tags=["solution"]
truth = GaussianCSG(world.prior, world.noise_variance, label_variance=0)
mirror = truth.recoded([[1, 0], [2 * world.correlation, -1]])
assert np.allclose(mirror.prior, truth.prior) and np.allclose(mirror.covariance, truth.covariance)
misled, right = (test_world.accuracy(m.independent().coefficients) for m in (mirror, truth))
say("The tilt is ${:.1f}$ degrees, and the correlation {:.3f}.".format(*mirror_image()))
say(f"""In the lesson's own world with the correlation reversed, the independent prior scores
    {misled:.3f} with the mirror image, and {right:.3f} with the true $v$.""")

# %% [markdown] tags=["solution"]
# :::{solution-end}
# :::

# %% tags=["check", "hide-input"]
with Check("ex-csg-mirror") as check:
    angle, expected = mirror_image()
    original = GaussianCSG(unit_covariance(rho), noise_variance=0, label_variance=1)
    mirrored = original.recoded([[1, 0], [2 * rho, -1]])
    of_s, of_v = mirrored.latent_map(original)[1]
    check.close(
        "the tilt",
        angle,
        tilt([of_v, of_s]),
        tolerance=0.05,
        hint="Divide the weight of s in v' by the weight of v.",
        mistakes={
            "Mind the sign: the weight of v is negative.": -tilt([of_v, of_s]),
            "That is in radians.": np.radians(tilt([of_v, of_s])),
            "That is the tilt from s towards v.": tilt([of_s, of_v]),
        },
    )
    scenes = mirrored.independent().input_covariance
    check.close(
        "the correlation",
        expected,
        scenes[0, 1] / np.sqrt(scenes[0, 0] * scenes[1, 1]),
        tolerance=1e-3,
        hint="Write v in terms of s and v', which are now independent with variance 1.",
        mistakes={
            "That is the covariance. The variance of v is no longer 1.": scenes[0, 1],
            "That is the correlation of s with v'. The snow is v.": 0,
        },
    )
    check.for_key("tilt and correlation", (angle, expected))

# %% [markdown]
# :::{exercise} Which posterior does one draw learn?
# :label: ex-csg-one-draw
#
# **Derive.** Fix the model and an input $x$. Average $\mathcal{L}_1$ over the draw, and over the label under the true $p(y \mid x)$. Which encoder maximises the result? Is it the training posterior $p(z \mid x)$?
# :::

# %% [markdown] tags=["solution"]
# :::{solution-start} ex-csg-one-draw
# :class: dropdown
# :::
#
# Write $c(s) = \sum_y p(y \mid x) \ln p(y \mid s)$. By part (a) of {prf:ref}`prop-csg-samples`, the average is
#
# $$
# \mathbb{E}_q \ln \frac{p(z)\, p(x \mid z)\, e^{c(s)}}{q(z \mid x)} .
# $$
#
# That is a constant minus the divergence from $q$ to the density proportional to $p(z \mid x)\, e^{c(s)}$, which is therefore the best encoder. The test prior plays no part.
#
# It is not quite the training posterior. The factor $e^{c(s)}$ is largest where $p(y \mid s)$ equals $p(y \mid x)$, so the encoder is drawn towards the values of $s$ that predict well on their own. One draw has to serve for either label.
#
# :::{solution-end}
# :::

# %% [markdown]
# :::{exercise} Predicting at the mean
# :label: ex-csg-overconfident
#
# **Code.** The theory predicts with $\mathbb{E}_q[p(y \mid s)]$, and our models with $p(y \mid \mu_s)$. In both, let the encoder be the true posterior of a world like ours, with the numbers below. Write `two_predictions(x)`, which returns their two probabilities of "wolf" for one input, to within 0.005. Use NumPy and SciPy alone.
#
# What are they at the input below? Do the two ever choose different classes? Which has the lower log-loss, and why?
# :::

# %% tags=["given"]
import numpy as np
from scipy import stats
from scipy.special import expit

from cari_lib.book import Check, exercise_rng, say

rng = exercise_rng(exercise_seed, "ex-csg-overconfident")
link, blur, slope = rng.uniform([0.4, 0.4, 3], [0.9, 1, 6]).round(2)
seen = rng.uniform([0.5, -0.5], [1.2, 0.5]).round(2)
say(f"""Take $\\rho = {link}$ (`link`), $\\sigma^2 = {blur}$ (`blur`) and
    $p(y = 1 \\mid s) = \\operatorname{{sigmoid}}({slope}\\, s)$ (`slope`). The input is
    $x = ({seen[0]}, {seen[1]})$ (`seen`).""")

# %% [markdown] tags=["solution"]
# :::{solution-start} ex-csg-overconfident
# :class: dropdown
# :::
#
# The posterior of $z$ is normal, with mean $A x$ and covariance $\sigma^2 A$, where $A = \Sigma\, (\Sigma + \sigma^2 \mathrm{Id})^{-1}$. We average over evenly spaced quantiles of $s$.
#
# The posterior of $s$ is symmetric about its mean, and the sigmoid about zero, so both predictions cross one half at the same place. But the average is the true $p(y \mid x)$, which has the least log-loss. The mean forgets how unsure we are of $s$, so it is overconfident.


# %% tags=["solution", "answer"]
def two_predictions(x: np.ndarray) -> tuple[float, float]:
    """The probability of y = 1 averaged over the posterior of s, and at that posterior's mean."""
    covariance = np.array([[1, link], [link, 1]])
    shrink = covariance @ np.linalg.inv(covariance + blur * np.eye(2))
    mean, std = shrink[0] @ x, np.sqrt(blur * shrink[0, 0])
    s = stats.norm.ppf((np.arange(2000) + 0.5) / 2000, mean, std)
    return expit(slope * s).mean(), expit(slope * mean)


# %% tags=["solution"]
say(
    "At this input the average is {:.3f}, and the mean gives {:.3f}.".format(*two_predictions(seen))
)

# %% [markdown] tags=["solution"]
# :::{solution-end}
# :::

# %% tags=["check", "hide-input"]
with Check("ex-csg-overconfident") as check:
    averaged, at_mean = two_predictions(seen)
    # Bayes' theorem by brute force, on a grid of scenes.
    scenes = np.mgrid[-6:6:121j, -6:6:121j].reshape(2, -1).T
    commonness = stats.multivariate_normal(cov=[[1, link], [link, 1]]).pdf(scenes)
    for point in (seen, np.array([-0.9, 0.2]), np.array([0.0, 1.5])):
        answer = two_predictions(point)
        masses = commonness * stats.multivariate_normal(point, blur).pdf(scenes)
        soft = np.average(expit(slope * scenes[:, 0]), weights=masses)
        hard = expit(slope * np.average(scenes[:, 0], weights=masses))
        check.close(
            f"the prediction at the mean, at x = {point},",
            answer[1],
            hard,
            tolerance=0.005,
            hint="The posterior mean of s uses both parts of x.",
            mistakes={"That is the average, which comes first.": soft},
        )
        check.close(
            f"the averaged prediction at x = {point}",
            answer[0],
            soft,
            tolerance=0.005,
            hint="Check the posterior's variance. If you sample, take a million draws.",
            mistakes={"Average the probabilities, and not the values of s.": hard},
        )
    check.for_key("averaged, and at the mean", (averaged, at_mean))

# %% [markdown]
# :::{exercise} More weight on the classifier
# :label: ex-csg-weight
#
# **Explore.** It is tempting to give the term $\ln \pi$ of the objective more weight. In the two-bit
# model `bits`, with the independent prior, let $y$ be binary, and maximise $\mathcal{L} + \ln \pi$ over the
# encoder, averaged under $p(y \mid x)$. Is the best encoder still the test posterior? Why?
# :::

# %% [markdown] tags=["solution"]
# :::{solution-start} ex-csg-weight
# :class: dropdown
# :::
#
# No. Summed over $y$, $\pi(y \mid x)$ gives $\mathbb{E}_q[w]$, which need not be 1. So $\ln \pi$ is
# not a classifier's log-likelihood, and the encoder can raise it by moving to where $w$ is large:
# where $s$ and $v$ agree, as they did in training.

# %% tags=["solution"]
from scipy.optimize import minimize
from scipy.special import softmax

uniform = np.full(4, 0.25)
labels = [bits.label_likelihood, 1 - bits.label_likelihood]
cases = [DiscreteCSG(bits.prior, bits.input_likelihood, label) for label in labels]
chances = softmax([case.log_evidence for case in cases])


def loss(logits: np.ndarray) -> float:
    q = softmax(logits)
    predictions = labels @ (q * bits.prior / uniform)
    return -chances @ ([case.bound(q, uniform) for case in cases] + np.log(predictions))


best = softmax(minimize(loss, np.zeros(4)).x)
assert best[[0, 3]].sum() > bits.posterior(uniform)[[0, 3]].sum() + 0.1
say(f"""The best encoder is {best.round(3).tolist()}. The test posterior is
    {bits.posterior(uniform).round(3).tolist()}.""")

# %% [markdown] tags=["solution"]
# :::{solution-end}
# :::

# %% tags=["remove-cell"]
assert bound_is_right and np.ptp(means.loc[1]) < 1e-12 and means.max(axis=None) < bits.log_evidence
assert (abs(means.loc[24] - bounds) < abs(means.loc[1] - bounds) / 10).all()
assert together < sharp.log_evidence < apart
assert reversed_accuracy["test"] > reversed_accuracy["independent"] > reversed_accuracy["training"]
assert best_tilt["training"] > best_tilt["independent"] == 0 > best_tilt["test"]
assert far[1].idxmin() == world.correlation > far[16].idxmin() > far[256].idxmin()
assert all(table[256].idxmin() == correlation for correlation, table in gap_tables.items())
assert tilt_of_rule["", "ce"] > 5
assert results["value"].between(0, 1).all() and set(results["dataset"]) == {dataset}

if as_published:
    torch.testing.assert_close(by_formula, by_model)
    same_loss = np.isclose(losses["CSG"], losses["CSG-ind"], atol=1e-4)
    assert same_loss.tolist() == [True, True, False, False] and stays_below["sampled"]
if as_published and world_epochs >= 10:
    # The mean form learns the training rule, and takes it for s.
    assert not stays_below["mean"] and replaced["mean"]["Tilt of $s$"].abs().median() > 10
    assert (abs(tilt_of_rule["mean"] - best_tilt["training"]) < 5).all()
    # The sampled form finds s, and its test prior acts, but too little to reach the test rule.
    assert sampled["Tilt of $s$"].abs().median() < 10
    assert level["sampled", "csg-ind"] > level["", "ce"] + 0.02
    assert tilt_of_rule["sampled", "csg-da"] > best_tilt["test"] + 5 and trained_gap < far[16].min()
    assert sampled["Adapted"].median() > test_world.accuracy(test_world.weights) - 0.01
