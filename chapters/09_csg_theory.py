# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # What CSG can guarantee
#
# In [CSG](08_csg.ipynb), a small model was trained on wolves in the snow and huskies on
# grass, and held against the truth. That world was a kind one. When can a model that has seen a single
# domain tell the animal from its background? And if it can, how much does that help?
#
# CSG comes with theorems on both questions {cite:p}`liu2021csg`. Here we set the optimiser aside, and
# suppose that a model fits its data perfectly. By the end you will be able to
#
# - say when a single training domain determines the factor that causes the label;
# - bound the error in a new domain;
# - say when an independent prior or unlabelled data reduce that error.
#
# Read [CSG](08_csg.ipynb) first. The statements need only calculus. The proofs use Fourier
# transforms, and two inequalities that we quote. Every number is computed on this page, in closed
# form or by quadrature, in a few seconds.
#
# :::{note}
# We work from the authors' conference poster, which states each theorem in a line or two and has no
# room for proofs. The precise statements and the proofs here are ours. Where we add an assumption,
# the full paper may well have it already: a counterexample here concerns a claim *as the poster
# states it*, and nothing more.
# :::

# %% tags=["parameters"]
profile = None
exercise_seed = 0  # draws the numbers in the exercises

# %% tags=["hide-input"]
from collections.abc import Callable

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from cari_lib.book import begin_chapter, say, show_figure, show_table, verdict
from cari_lib.book.style import BLUE, GREY, INK, ORANGE, SKY
from cari_lib.theory import GaussianCSG, fisher_divergence, scalar_shift, unit_covariance

profile = begin_chapter(profile)
outcomes, sources = {}, {}  # for the closing table


def put_to_test(claim: str, holds: bool, evidence: str, source: str = "this chapter") -> None:
    outcomes[claim], sources[claim] = verdict(claim, holds, evidence), source


# %% [markdown]
# ## The running example
#
# We keep [the world that we could solve](#csg-model): an animal $s$ and snow $v$, standard normal with
# correlation $\rho$ in training and $\tilde\rho$ at test time. Only the label changes. It is now a
# number, so that every quantity below has a closed form:
#
# $$
# \begin{aligned}
# x &= (s, v) + \varepsilon, \quad \varepsilon \sim \mathcal{N}(0, \sigma^2 \mathrm{Id}), \\
# y &= s + \text{Gaussian noise}.
# \end{aligned}
# $$

# %%
rho, noise = 0.8, 0.25
truth = GaussianCSG(unit_covariance(rho), noise_variance=noise, label_variance=0.1)
reversed_domain = truth.with_prior(unit_covariance(-rho))


# %% tags=["hide-input"]
def regression(model: GaussianCSG) -> str:
    return "{:z.3f}\\,x_1 {:+z.3f}\\,x_2".format(*model.coefficients)


say(f"""With $\\rho = {rho}$ and $\\sigma^2 = {noise}$, the best prediction in training is
    ${regression(truth)}$. Where the correlation is reversed it is
    ${regression(reversed_domain)}$.""")

# %% [markdown]
# The mechanisms are the same in both domains, and the best predictions differ. The theory is about
# that gap.
#
# ## Does fitting the data find the semantic factor?
#
# Suppose that training succeeds, and a learned model $(p_\theta, f_\theta, g_\theta)$ has exactly the
# true $p(x, y)$. From here on the input is $x = f(z) + \varepsilon$ with $f$ invertible, and
# $g(s) = \mathbb{E}[y \mid s]$ is the true counterpart of a head. A subscript $\theta$ marks what the
# model has learnt. For a class label, take $y$ one-hot, so that $g(s)$ lists the class
# probabilities. To keep the proofs short, we give $x$ the same dimension as $z$.
#
# The question is whether such a model [identifies the semantic factor](#csg-identification): whether
# $\Phi_s$, the semantic part of $\Phi = f_\theta^{-1} \circ f$, is free of $v$.
#
# As the poster states it, a model that fits the data does so, provided that the noise is additive,
# $f$ is invertible, $\ln p(s, v)$ is bounded, and the noise either tends to zero or has a
# *characteristic function* (the Fourier transform of its density) that is non-zero almost
# everywhere. The authors' idea is that a husky is
# *sometimes* seen in the snow, and a model that mixes snow into $s$ gets those pictures wrong.
#
# No density on all of $\mathbb{R}^d$ has a bounded logarithm, so we read that condition as "the prior
# is positive everywhere". Two more conditions have to be spelt out, and a small example shows
# the need for each.
#
# ### Two models that fit and do not identify
#
# First, a model can be wrong about how much of the input is noise. We fit the running example twice
# from its covariance alone: subtract the assumed noise from the covariance of $x$, regress $y$
# on what remains, and take that regression as $s$. One fit assumes the true noise. The other, the *impostor*, assumes
# less.
#
# A model's *leak* is how far $\Phi_s$ moves when $v$ moves by one unit. (It replaces
# [the tilt](#csg-identification), since a numerical label fixes the scale of $s$.) The claim under test is that a model with the true
# covariance has no leak.

# %%
fitted = GaussianCSG.fit(truth.covariance, noise_variance=noise)
impostor = GaussianCSG.fit(truth.covariance, noise_variance=0.05)

# %% tags=["hide-input"]
put_to_test(
    "Identifiability, if the noise may differ",
    not np.allclose(impostor.covariance, truth.covariance) or impostor.leak(truth) < 1e-9,
    "The impostor's semantic factor is ${:.1f}\\,s {:+.1f}\\,v$".format(
        *impostor.latent_map(truth)[0]
    )
    + f""", and its covariance of $(x, y)$ is within
    {abs(impostor.covariance - truth.covariance).max():.0e} of the true one.""",
    source="what-if",
)

# %% [markdown]
# The impostor takes some of the blur for real variety among scenes. Its own $s$ must then do part of the
# denoising, and denoising uses the snow. The poster names a single noise, and may well mean that both
# models share it; the example shows why that matters. [The mean form](#csg-shortfall), whose decoder
# undoes its encoder, acts like an impostor that assumes no noise at all.
#
# Second, $s$ can have room to spare. Let $s = (s_1, s_2)$, where the label reads $s_1$ only. Then
# $s_2$ and $v$ can change places, and no data will notice.

# %%
roomy = GaussianCSG(np.eye(3), noise, label_variance=0.1, readout=[1, 0])
swapped = roomy.recoded([[1, 0, 0], [0, 0, 1], [0, 1, 0]])

# %% tags=["hide-input"]
put_to_test(
    "Identifiability, as the poster states it",
    not np.allclose(swapped.covariance, roomy.covariance) or swapped.leak(roomy) < 1e-9,
    f"""The two models have the same noise, their covariances of $(x, y)$ differ by
    {abs(swapped.covariance - roomy.covariance).max():g}, and the leak is
    {swapped.leak(roomy):g}.""",
    source="poster",
)

# %% [markdown]
# The swap uses only the symmetry of the prior. So it also works for a prior that is uniform on a cube,
# which meets the poster's condition to the letter: its logarithm is bounded on its support.
#
# A proof of identification has two steps, and each example breaks one. We *remove the noise*, to learn the
# expected label of each noiseless image: that needs both models to remove the same noise. Then we
# *read $s$ off the expected label*: that needs different values of $s$ to give different labels.
#
# ### The theorem
#
# :::{prf:theorem} Semantic identifiability
# :label: thm-csg-identifiability
#
# Let the true model and a learned one both have latent factors in $\mathbb{R}^d$, and the same
# $p(x, y)$, with $\mathbb{E}\lVert y \rVert < \infty$. Assume that
#
# 1. in each, $x = f(z) + \varepsilon$, where $f$ is a continuous bijection of $\mathbb{R}^d$ with a
#    continuous inverse, and $\varepsilon$ is independent of $(z, y)$;
# 2. $\varepsilon$ has the same distribution in both, and its characteristic function is non-zero
#    almost everywhere (as for Gaussian noise, or none);
# 3. the true prior has a positive density, and $g$ and $g_\theta$ are continuous.
#
# Then $\Phi$ carries the true prior to the learned one, and for every $(s, v)$
#
# $$
# g_\theta(\Phi_s(s, v)) = g(s).
# $$ (eq-csg-same-label)
#
# If, in addition,
#
# 4. $g_\theta$ is injective,
#
# then $\Phi_s(s, v)$ does not depend on $v$.
# :::
#
# :::{admonition} Proof
# :class: dropdown
#
# Write $u = f(z)$ for the noiseless input, $P$ for its distribution, and $G(u)$ for $g$ applied to
# the semantic part of $f^{-1}(u)$. Then $G$ is continuous, and $G(u) = \mathbb{E}[y \mid u]$ is
# integrable. Define $P_\theta$ and $G_\theta$ likewise.
#
# **Remove the noise.** Let $\chi(\omega) = \mathbb{E}[e^{i \omega^\top \varepsilon}]$. Since
# $\varepsilon$ is independent of $(u, y)$,
#
# $$
# \begin{aligned}
# \mathbb{E}[e^{i \omega^\top x}] &= \chi(\omega) \int e^{i \omega^\top u}\, dP, \\
# \mathbb{E}[y\, e^{i \omega^\top x}] &= \chi(\omega) \int e^{i \omega^\top u}\, G\, dP .
# \end{aligned}
# $$
#
# The left sides depend only on $p(x, y)$, and by assumption 2 the models share $\chi$. So they share
# both integrals wherever $\chi \ne 0$. That set is dense and the integrals are continuous in
# $\omega$, so they share them everywhere. A finite signed measure is determined by its Fourier
# transform. Hence $P = P_\theta$, and $G\, dP = G_\theta\, dP$ in each coordinate of $y$.
#
# The first equality says that $f(z)$ is distributed as the learned model's noiseless input. Applying
# $f_\theta^{-1}$ shows that $\Phi(z)$ has the learned prior. The second says that $G = G_\theta$
# outside a set of $P$-probability zero.
#
# **Extend to every point.** The set where $G \ne G_\theta$ is open, since both are continuous. Its
# preimage under $f$ is open too, and has prior probability zero. By assumption 3 it is empty. So
# $G_\theta(f(z)) = G(f(z))$ for every $z$, which is {eq}`eq-csg-same-label`.
#
# **Read off $s$.** For any $v$ and $v'$, {eq}`eq-csg-same-label` gives
# $g_\theta(\Phi_s(s, v)) = g_\theta(\Phi_s(s, v'))$. By assumption 4 the two arguments are equal.
# :::
#
# To check it, we draw linear models with random priors and mixing matrices, and fit each from its
# covariance and its noise variance alone.

# %%
rng = np.random.default_rng(0)


def random_prior() -> np.ndarray:
    return np.cov(rng.normal(size=(4, 8)))


models = [
    GaussianCSG(random_prior(), rng.uniform(0.05, 1), 0.1, mixing=rng.normal(size=(4, 4)))
    for _ in range(100)
]
fits = [GaussianCSG.fit(model.covariance, model.noise_variance) for model in models]
worst_leak = max(fit.leak(model) for fit, model in zip(fits, models, strict=True))

# %% tags=["hide-input"]
put_to_test(
    "Identifiability, with shared noise and injective $g_\\theta$",
    worst_leak < 1e-6,
    f"The largest leak in {len(models)} random models is {worst_leak:.0e}.",
)

# %% [markdown]
# Assumption 4 is about the *learned* model. If the true $g$ is injective too, {eq}`eq-csg-same-label`
# shows that nothing is lost either: the learned $s$ is a one-to-one recoding of the true one.
#
# For a classifier, injectivity is a lot to ask. The probabilities of $K$ classes have $K - 1$ degrees of
# freedom, and no continuous map into fewer dimensions is injective. With two classes, the theorem
# covers only a one-dimensional $s$. Fortunately the results on prediction below do not need
# assumption 4.
#
# ### When the noise is only small
#
# The poster's other route lets the noise tend to zero. The theorem covers the limit itself, where
# neither model has any noise. We follow the approach to that limit in the running example only, where a
# mistake about a small noise is a small mistake.
#
# :::{prf:proposition} The leak under a mistaken noise
# :label: prop-csg-leak
#
# Assume that
#
# 1. the true model is the running example, with $\lvert\rho\rvert < 1$;
# 2. the learned model is linear and Gaussian, with $g_\theta(s) = s$ and the true $p(x, y)$;
# 3. its noise has covariance $(\sigma^2 - \eta)\, \mathrm{Id}$, where $0 \le \eta \le \sigma^2$.
#
# Then its leak is
#
# $$
# \frac{\eta\, \lvert\rho\rvert}{(1 + \eta)^2 - \rho^2}
# \le \frac{\sigma^2 \lvert\rho\rvert}{1 - \rho^2}.
# $$
# :::
#
# :::{admonition} Proof
# :class: dropdown
#
# Let $\Sigma$ be the true prior's covariance. To match the covariance of $x$, the learned noiseless
# input $u$ must have covariance $\Sigma + \eta\, \mathrm{Id}$. The learned $s$ is a linear function
# $k^\top u$, and since $f$ is the identity, $\Phi_s(s, v) = k_1 s + k_2 v$. To match the covariance
# of $x$ with $y$, we need
#
# $$
# \begin{pmatrix} 1 + \eta & \rho \\ \rho & 1 + \eta \end{pmatrix} k
# = \begin{pmatrix} 1 \\ \rho \end{pmatrix}.
# $$
#
# By Cramer's rule, $k_2 = \eta \rho / ((1 + \eta)^2 - \rho^2)$. For the inequality, use
# $\eta \le \sigma^2$ in the numerator and $\eta \ge 0$ in the denominator.
# :::

# %%
missed = np.array([0.2, 0.02, 0.002])
leaks = [GaussianCSG.fit(truth.covariance, noise - eta).leak(truth) for eta in missed]

# %% tags=["hide-input"]
put_to_test(
    "The leak under a mistaken noise",
    np.allclose(leaks, missed * rho / ((1 + missed) ** 2 - rho**2))
    and max(leaks) <= noise * rho / (1 - rho**2),
    "At $\\eta$ = {}, {} and {} the fits leak {:.4f}, {:.4f} and {:.4f}.".format(*missed, *leaks),
)

# %% [markdown]
# For a fixed $\rho$, the leak vanishes with the noise. But for a fixed $\eta > 0$, it tends to
# $1 / (2 + \eta)$ as $\lvert\rho\rvert \to 1$: about a half, however small the mistake. The rarer the
# huskies in the snow, the better we must know the noise.
#
# ### What identification does not say
#
# {prf:ref}`thm-csg-identifiability` assumes that the world *is* a CSG, in which nothing in $x$ is an effect of the label.
# The data cannot confirm that: see {prf:ref}`thm-no-free-causes`. Let a parent
# cause the label and the label a descendant, $\mathrm{pa} \to y \to \mathrm{dc}$, each adding unit
# noise. A CSG fits $x = (\mathrm{pa}, \mathrm{dc})$ all the same, by taking the effect for part of the
# cause.

# %%
chain = np.array([[1, 0, 0], [1, 1, 1], [1, 1, 0]])  # pa, dc and y as sums of three noises
misled = GaussianCSG.fit(chain @ chain.T, noise_variance=0)
misled_weights = np.linalg.inv(misled.mixing)[0]

# %% tags=["hide-input"]
say(f"""The fit has exactly the true covariance of $(x, y)$. Its "cause" of the label is
    $s = {misled_weights[0]:.1f}\\,\\mathrm{{pa}} + {misled_weights[1]:.1f}\\,\\mathrm{{dc}}$.""")

# %% [markdown]
# ## The error in a new domain
#
# A model with the true $p(x, y)$ predicts with the training regression $\mathbb{E}[y \mid x]$. The
# best prediction in the test domain is $\tilde{\mathbb{E}}[y \mid x]$. We measure the distance as
#
# $$
# \mathrm{Err} = \mathbb{E}_{\tilde p(x)}
# \big\lVert \mathbb{E}[y \mid x] - \tilde{\mathbb{E}}[y \mid x] \big\rVert^2 ,
# $$
#
# which is the squared loss that we suffer beyond the unavoidable.
#
# Without noise, $x$ would reveal $z$, the prior would play no part, and the error would be zero. With
# a little noise, inference starts at $f^{-1}(x)$ and moves uphill on the log prior, by a step of
# order $\sigma^2$. For example, if $f$ is the identity and the noise Gaussian, the log posterior is
# $\ln p(z) - \lVert x - z \rVert^2 / 2\sigma^2$ plus a constant. Its gradient is zero where
#
# $$
# z = x + \sigma^2\, \nabla \ln p(z).
# $$
#
# Two priors therefore disagree by about $\sigma^2$ times the difference of their *slopes*. The mean
# square of that difference is the **Fisher divergence**,
#
# $$
# D_F(\tilde p \,\Vert\, p) = \mathbb{E}_{\tilde p}
# \big\lVert \nabla \ln \tilde p - \nabla \ln p \big\rVert^2 .
# $$
#
# This is the authors' insight. As the poster states it, their out-of-distribution (OOD)
# generalisation theorem says that a CSG which identifies the semantic factor has
#
# $$
# \mathrm{Err} \le C\, \sigma^4\, D_F(\tilde p \,\Vert\, p).
# $$
#
# ### A shift that slopes cannot see
#
# The poster does not say what $C$ depends on, or whether the noise must be small. The argument
# above suggests a $C$ set by the slopes of $f$ and $g$ alone, and $C = 1$ when $x = s + \varepsilon$
# and $y = s$. Let us try that with two clusters of $s$, equally common in training and nine to one at
# test time. We need no $v$.


# %%
def two_clusters(right_share: float, centre: float = 3.0) -> Callable:
    """The log density, up to a constant, of two clusters with variance 1/4."""
    return lambda s: np.logaddexp(
        np.log(1 - right_share) - 2 * (s + centre) ** 2,
        np.log(right_share) - 2 * (s - centre) ** 2,
    )


clusters = {
    centre: scalar_shift(two_clusters(0.5, centre), two_clusters(0.9, centre), 4.0, points=2001)
    for centre in (1, 2, 3, 4)
}

# %% tags=["hide-input"]
needed = {centre: shift.error / shift.leading_bound for centre, shift in clusters.items()}


def in_tens(value: float) -> str:
    mantissa, power = f"{value:.1e}".split("e")
    return f"${mantissa} \\times 10^{{{int(power)}}}$"


rows = [
    (f"$\\pm {centre}$", f"{shift.error:.3f}", *map(in_tens, (shift.leading_bound, needed[centre])))
    for centre, shift in clusters.items()
]
show_table(
    pd.DataFrame(rows, columns=["Centres", "Err", "$\\sigma^4 D_F$", "$C$ needed"]),
    """The further apart the clusters, the larger the constant that the bound would need. Every row
    has the same mechanisms, with noise of variance 4.""",
)
put_to_test(
    "The OOD bound, with a constant set by the slopes alone",
    max(needed.values()) <= 1,
    f"""With centres at $\\pm 3$ the error is {clusters[3].error:.3f}, which is {needed[3]:,.0f}
    times $\\sigma^4 D_F$.""",
    source="what-if",
)

# %% [markdown]
# Inside a cluster the two log priors differ by a constant, so their slopes agree. They disagree only
# in the valley, where almost no data lie, and the Fisher divergence is tiny. Yet a noisy input could
# have come from either cluster, and then their shares matter a great deal.
#
# A larger $C$ would not help. As the centres move apart, the divergence dies away like the tail of a
# cluster, and the error only like the much wider tail of a cluster plus noise.
#
# The step that breaks is "inference moves a little way uphill". It is true when the posterior is one
# narrow bump. In a valley the log prior curves upwards, and if it does so faster than the noise's log
# density curves down, the posterior can split in two. So we must limit that curvature.
#
# Call its largest value $\kappa$, which is negative for a Gaussian prior. The noise curves down by
# $1 / \sigma^2$, so the posterior is one bump if $\kappa \sigma^2 < 1$. Another distribution whose
# slopes are close to such a bump's must lie close to it, and so give a similar prediction. That is the
# whole proof.
#
# ### The theorem
#
# A function is *Lipschitz* with constant $B$ if it stretches no distance by more than that factor.
#
# :::{prf:theorem} OOD generalisation
# :label: thm-csg-ood
#
# Let two domains share $f$, $g$ and the noise, and have priors $p$ and $\tilde p$ on $\mathbb{R}^d$.
# Each predicts with its own posterior mean of $g(s)$. Assume that
#
# 1. $x = f(z) + \varepsilon$, where $\varepsilon \sim \mathcal{N}(0, \sigma^2 \mathrm{Id})$ is
#    independent of $(z, y)$, and $\sigma > 0$;
# 2. $f$ is a bijection of $\mathbb{R}^d$, both $f$ and $f^{-1}$ are continuously differentiable,
#    $f^{-1}$ is Lipschitz with constant $B$, and $g$ is Lipschitz with constant $B_g$;
# 3. $p$ and $\tilde p$ are positive and continuously differentiable;
# 4. under $p$, the log density of $u = f(z)$ is twice continuously differentiable, no eigenvalue of
#    its Hessian exceeds $\kappa$ anywhere, and $\kappa \sigma^2 < 1$.
#
# Then
#
# $$
# \mathrm{Err} \le \frac{B_g^2\, B^4}{(1 - \kappa \sigma^2)^2}\;
# \sigma^4\, D_F(\tilde p \,\Vert\, p).
# $$
# :::
#
# :::{admonition} Proof
# :class: dropdown
#
# We use two classical inequalities. Let $\mu$ be a density on $\mathbb{R}^d$ such that the Hessian of
# $-\ln \mu$ is at least $\alpha\, \mathrm{Id}$ everywhere, with $\alpha > 0$. Let $\nu$ be a density
# with finite second moments, such that $\nu / \mu$ is positive and continuously differentiable.
# Talagrand's transport inequality (in Otto and Villani's form) and the logarithmic Sobolev inequality
# (by the Bakry–Émery criterion) say that
#
# $$
# \begin{aligned}
# W_2^2(\nu, \mu) &\le \frac{2}{\alpha}\, \mathrm{KL}(\nu \,\Vert\, \mu), \\
# \mathrm{KL}(\nu \,\Vert\, \mu) &\le \frac{1}{2 \alpha}\,
# \mathbb{E}_\nu \Big\lVert \nabla \ln \frac{\nu}{\mu} \Big\rVert^2 .
# \end{aligned}
# $$
#
# Here $W_2^2$ is the smallest $\mathbb{E}\lVert U - \tilde U \rVert^2$ over all joint distributions
# with $U \sim \mu$ and $\tilde U \sim \nu$.
#
# **The training posterior is one bump.** Fix $x$. Let $p_u$ and $\tilde p_u$ be the densities of $u$
# in the two domains, and let $\mu$ and $\nu$ be its posteriors:
#
# $$
# \begin{aligned}
# \mu(u) &\propto p_u(u)\, e^{-\lVert x - u \rVert^2 / 2\sigma^2}, \\
# \nu(u) &\propto \tilde p_u(u)\, e^{-\lVert x - u \rVert^2 / 2\sigma^2}.
# \end{aligned}
# $$
#
# The Gaussian factor times $\lVert u \rVert^2$ is bounded, so both have finite second moments, and the
# Lipschitz $g$ has a mean under each. By assumption 4, the Hessian of $-\ln \mu$ is at least
# $\alpha\, \mathrm{Id}$, with $\alpha = (1 - \kappa \sigma^2) / \sigma^2 > 0$.
#
# **The posteriors differ as the priors do.** In $\nu / \mu$ the Gaussian factor cancels, and so does
# the Jacobian determinant of $f^{-1}$. What remains is a constant times $\tilde p(z) / p(z)$ at
# $z = f^{-1}(u)$, which is positive and continuously differentiable. The Jacobian of $f^{-1}$ has
# operator norm at most $B$, so by the chain rule
#
# $$
# \Big\lVert \nabla_u \ln \frac{\nu}{\mu} \Big\rVert
# \le B\, \Big\lVert \nabla_z \ln \frac{\tilde p}{p} \Big\rVert .
# $$
#
# **Close posteriors give close predictions.** Let $G(u)$ be $g$ applied to the semantic part of
# $f^{-1}(u)$. It is Lipschitz with constant $B_g B$, and the two predictions are $\mathbb{E}_\mu G$
# and $\mathbb{E}_\nu G$. For any joint distribution of $U \sim \mu$ and $\tilde U \sim \nu$, Jensen's
# inequality bounds $\lVert \mathbb{E}[G(U) - G(\tilde U)] \rVert^2$ by
# $B_g^2 B^2\, \mathbb{E}\lVert U - \tilde U \rVert^2$. Take the best such distribution, and apply the
# two inequalities and the last display:
#
# $$
# \begin{aligned}
# &\lVert \mathbb{E}_\mu G - \mathbb{E}_\nu G \rVert^2 \le B_g^2 B^2\, W_2^2(\nu, \mu) \\
# &\qquad \le \frac{B_g^2 B^4}{\alpha^2}\,
# \mathbb{E}_\nu \Big\lVert \nabla_z \ln \frac{\tilde p}{p} \Big\rVert^2 .
# \end{aligned}
# $$
#
# **Average over $x$.** Drawing $x$ from the test domain and then $z$ from its test posterior is
# drawing $z$ from $\tilde p$. So the last expectation averages to $D_F(\tilde p \,\Vert\, p)$. Finally,
# $1 / \alpha^2 = \sigma^4 / (1 - \kappa \sigma^2)^2$.
# :::
#
# Under these assumptions the poster's inequality is true, with a constant that depends on the
# training prior. If $f(z)$ has a concave log density, as a Gaussian does, we may take $\kappa = 0$,
# and $C = B_g^2 B^4$ works at every noise level. For any other prior of bounded curvature, that is the
# limit of $C$ as the noise vanishes. The theorem's constant cannot be improved in general
# ({ref}`ex-csg-sharp`).

# %%
noises = np.geomspace(1e-3, 10, 25)
sweeps = {
    "Gaussian prior": [GaussianCSG(truth.prior, n, 0.1).shift(np.eye(2)) for n in noises],
    "Two clusters": [
        scalar_shift(two_clusters(0.5), two_clusters(0.9), n, reach=7) for n in noises
    ],
}
shifts = [model.shift(random_prior()) for model in models]
shifts += [shift for sweep in sweeps.values() for shift in sweep if np.isfinite(shift.bound)]
tightest = max(shift.error / shift.bound for shift in shifts)

# %% tags=["hide-input"]
put_to_test(
    "The OOD bound, with the curvature condition",
    tightest <= 1,
    f"""In {len(shifts)} cases that meet the assumptions (the random models, and the sweeps
    drawn below) the error is at most {tightest:.2f} times the bound.""",
)

# %% tags=["hide-input"]
figure, axes = plt.subplots(1, 2, figsize=(6.4, 3.3))
noise_limit = 1 / sweeps["Two clusters"][0].curvature
for ax, (title, sweep) in zip(axes, sweeps.items(), strict=True):
    ax.loglog(noises, [s.error for s in sweep], color=BLUE, linewidth=2.5, label="error")
    ax.loglog(noises, [s.bound for s in sweep], "--", color=ORANGE, label="the theorem's bound")
    ax.loglog(noises, [s.leading_bound for s in sweep], ":", color=INK, label="$\\sigma^4 D_F$")
    ax.set(title=title, xlabel="noise variance $\\sigma^2$", xlim=noises[[0, -1]])
axes[1].axvspan(noise_limit, noises[-1], color=GREY, alpha=0.15, linewidth=0)
axes[1].text(0.95, 0.06, "$\\kappa\\sigma^2 \\geq 1$", ha="right", transform=axes[1].transAxes)
axes[0].set_ylabel("Err")
figure.legend(*axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=3)
show_figure(
    figure,
    f"""While the noise is small, CSG's error grows as $\\sigma^4$. Left: the running example,
    tested at $\\tilde\\rho = 0$; the bound holds at every noise level. Right: clusters at $\\pm 3$.
    The theorem stops at about $\\sigma^2 = {noise_limit:.3f}$, and in the shaded region the error
    climbs far above $\\sigma^4 D_F$.""",
    alt="""Two log-log plots of error against noise variance. For the Gaussian prior the error
    runs just under its bound. For two clusters it follows the dotted line at first, then rises
    many orders of magnitude above it.""",
)

# %% [markdown]
# Notice that the theorem never uses identification. Read in the true model's coordinates, it bounds
# the error of any predictor that learns the training regression exactly, whether or not that predictor
# has latent factors. (In other coordinates $B$, $B_g$ and $D_F$ change, and the error does not.)
#
# What a CSG adds is a prior that can be *replaced* while the mechanisms stay. The next two sections
# replace it.
#
# ## Is the independent prior safer?
#
# If we know nothing about the test domain, it seems wise to forget the link between animal and snow.
# {prf:ref}`thm-csg-ood` applies to any prior that meets its assumptions, so CSG-ind's bound has
# $D_F(\tilde p \,\Vert\, p^\perp)$ where CSG's has $D_F(\tilde p \,\Vert\, p)$. Like the poster,
# we compare the two with one constant $C$. For Gaussian priors and a linear $f$, $\kappa = 0$ serves
# both.
#
# As the poster states it, $p^\perp$ has the larger support, hence the smaller divergence, hence the
# smaller bound. The smallest counterexample is no shift at all: if $\tilde p = p$, CSG's bound is
# zero and CSG-ind's is not. A mild shift behaves in the same way.

# %%
independent = truth.independent()
mild, mild_ind = (model.shift(unit_covariance(0.7)) for model in (truth, independent))

# %% tags=["hide-input"]
put_to_test(
    "The independent prior has the smaller bound, as the poster states it",
    mild_ind.fisher_divergence <= mild.fisher_divergence,
    f"""When the correlation falls from {rho} to 0.7, the divergence is
    {mild.fisher_divergence:.3f} for CSG and {mild_ind.fisher_divergence:.3f} for CSG-ind. The
    errors are {mild.error:.4f} and {mild_ind.error:.4f}.""",
    source="poster",
)

# %% [markdown]
# The argument does cover a real case. If the test domain holds scenes that $p$ rules out and
# $p^\perp$ allows, CSG has no bound at all, while CSG-ind may have one.
#
# The step that breaks is from support to divergence in general. The divergence compares slopes where
# the test data lie, and support anywhere else earns nothing. Here, indeed, both priors are positive
# everywhere. The independent prior is only *wider*, which helps with scenes that were rare in
# training and hurts with those that were common. It is insurance, and for Gaussians we can say exactly
# when it pays.
#
# :::{prf:theorem} When the independent prior has the smaller bound
# :label: thm-csg-independent
#
# Assume that
#
# 1. $p = \mathcal{N}(0, \Sigma)$ with $\Sigma$ positive definite, and $s$ and $v$ are dependent
#    under it;
# 2. $\tilde p$ is a non-degenerate Gaussian with the same marginals of $s$ and of $v$, and $\tau$
#    times their training cross-covariance.
#
# Let $D_0 = D_F(p^\perp \,\Vert\, p)$ and $D_1 = D_F(p \,\Vert\, p^\perp)$. Both are positive, and
#
# $$
# \begin{aligned}
# &D_F(\tilde p \,\Vert\, p) - D_F(\tilde p \,\Vert\, p^\perp) \\
# &\qquad = (1 - \tau)\, D_0 - \tau D_1 .
# \end{aligned}
# $$
#
# So $p^\perp$ has the smaller divergence exactly when $\tau < D_0 / (D_0 + D_1)$. In the running
# example $\tau = \tilde\rho / \rho$, and the threshold is $(1 + \rho^2) / 2$.
# :::
#
# :::{admonition} Proof
# :class: dropdown
#
# The gradient of the log density of $\mathcal{N}(0, \Sigma)$ is $-\Sigma^{-1} z$. So, with
# $\tilde\Sigma$ the test covariance, $D_F(\tilde p \,\Vert\, p)$ is the mean under $\tilde p$ of
# $\lVert (\Sigma^{-1} - \tilde\Sigma^{-1}) z \rVert^2$. It is positive unless
# $\tilde\Sigma = \Sigma$, and it expands to
#
# $$
# \operatorname{tr}(\Sigma^{-2} \tilde\Sigma) - 2 \operatorname{tr} \Sigma^{-1}
# + \operatorname{tr} \tilde\Sigma^{-1}.
# $$
#
# The same holds for $p^\perp$, whose covariance $\Sigma_\perp$ is $\Sigma$ with its cross blocks set
# to zero. By assumption 1, $\Sigma_\perp \ne \Sigma$, so $D_0$ and $D_1$ are positive.
#
# In the difference of the two divergences, $\operatorname{tr} \tilde\Sigma^{-1}$ cancels. What
# remains is an affine function of $\tilde\Sigma = \Sigma_\perp + \tau (\Sigma - \Sigma_\perp)$, and
# so of $\tau$. At $\tau = 0$ we have $\tilde p = p^\perp$, and the difference is $D_0$. At $\tau = 1$
# we have $\tilde p = p$, and it is $-D_1$. Two values determine an affine function.
#
# In the running example $\Sigma$ has eigenvalues $1 \pm \rho$ and $\Sigma_\perp = \mathrm{Id}$. The
# expansion gives
#
# $$
# \begin{aligned}
# D_0 &= 2 \rho^2 (1 + \rho^2) / (1 - \rho^2)^2, \\
# D_1 &= 2 \rho^2 / (1 - \rho^2),
# \end{aligned}
# $$
#
# so that $D_0 / (D_0 + D_1) = (1 + \rho^2) / 2$.
# :::
#
# So the authors' advice is sound in a precise sense. In the running example, the independent prior has
# the smaller bound whenever at most half of the correlation survives. And since the difference is
# affine in $\tau$, it wins on average if the correlation is as likely to be reversed as to be kept.

# %%
correlations = np.linspace(-0.9, 0.9, 181)
curves = {
    name: pd.DataFrame([model.shift(unit_covariance(r)) for r in correlations])
    for name, model in {"CSG": truth, "CSG-ind": independent}.items()
}
advantage = curves["CSG"] - curves["CSG-ind"]
d0, d1 = fisher_divergence(np.eye(2), truth.prior), fisher_divergence(truth.prior, np.eye(2))
tau, threshold = correlations / rho, rho * (1 + rho**2) / 2

# %% tags=["hide-input"]
put_to_test(
    "The independent prior has the smaller bound, below the threshold",
    np.allclose(advantage.fisher_divergence, (1 - tau) * d0 - tau * d1)
    and np.array_equal(advantage.fisher_divergence > 0, correlations < threshold),
    f"""The theorem puts the crossing at $\\tilde\\rho = {threshold:.3f}$. On a grid of step 0.01,
    CSG-ind last wins at {correlations[advantage.fisher_divergence > 0].max():.2f}.""",
)

# %% tags=["hide-input"]
figure, axes = plt.subplots(1, 2, figsize=(6.4, 3.3))
crossings = {}
for ax, (column, label) in zip(
    axes, {"fisher_divergence": "Fisher divergence", "error": "Err"}.items(), strict=True
):
    crossings[column] = np.interp(0, -advantage[column], correlations)
    ax.plot(correlations, curves["CSG"][column], color=BLUE, label="CSG")
    ax.plot(correlations, curves["CSG-ind"][column], "-.", color=SKY, label="CSG-ind")
    ax.axvspan(crossings[column], 0.9, color=GREY, alpha=0.15, linewidth=0, label="CSG is better")
    ax.axvline(rho, color=INK, linestyle=":", label="training $\\rho$")
    ax.set(xlabel="test correlation $\\tilde\\rho$", ylabel=label, xlim=(-0.9, 0.9))
figure.legend(*axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=4)
show_figure(
    figure,
    f"""The independent prior loses a little near the training domain, and gains a lot far from it.
    It has the smaller divergence for $\\tilde\\rho < {crossings["fisher_divergence"]:.3f}$, and the
    smaller error for $\\tilde\\rho < {crossings["error"]:.3f}$. Between the two, the smaller bound
    goes with the larger error.""",
    alt="""Fisher divergence and error against the test correlation. CSG's curves fall to zero at
    the training correlation. CSG-ind's are shallow bowls around zero, and lie below CSG's except
    near the training correlation.""",
)

# %% [markdown]
# ### Independent of which $v$?
#
# There is a catch, which [we met in training](#csg-shortfall). {prf:ref}`thm-csg-identifiability`
# keeps $v$ out of the learned $s$. It does not keep $s$ out of the learned $v$. A fixed prior left
# two choices of $v$, and a learned one leaves infinitely many. A model may describe the background as
# "more snow than is usual for this animal", $v - \rho s$. It fits as well, and it identifies $s$. But
# its factors are independent already, so making them independent changes nothing.

# %%
residual = truth.recoded([[1, 0], [-rho, 1]])

# %% tags=["hide-input"]
put_to_test(
    "Identifying $s$ determines what CSG-ind predicts",
    residual.leak(truth) > 1e-9
    or np.allclose(residual.independent().coefficients, independent.coefficients),
    f"""With $v$, CSG-ind predicts ${regression(independent)}$. With $v - \\rho s$ the leak is
    {residual.leak(truth):g}, and it predicts ${regression(residual.independent())}$. Plain CSG
    predicts ${regression(truth)}$.""",
    source="what-if",
)

# %% [markdown]
# The poster does not claim otherwise. But what CSG-ind gains in practice depends on which $v$ the
# architecture and the optimiser happen to choose, and the training data do not decide that.
#
# ## Adapting with unlabelled data
#
# With inputs from the test domain, we need not guess its prior. Freeze the mechanisms, and fit a new
# prior until the model reproduces the test inputs. As the poster states it, a model that identifies
# the semantic factor then finds the test prior, in its own coordinates, and predicts exactly right,
# although no test label was seen. What the proof needs from identification is the shared noise and
# {eq}`eq-csg-same-label`, so we assume just enough for those.
#
# :::{prf:theorem} Domain adaptation
# :label: thm-csg-adaptation
#
# Assume that
#
# 1. the learned model has the true training $p(x, y)$, and assumptions 1 to 3 of
#    {prf:ref}`thm-csg-identifiability` hold;
# 2. the test domain has the true mechanisms and any prior $\tilde p$ under which
#    $\mathbb{E}\lVert y \rVert < \infty$;
# 3. the learned mechanisms, with a new prior $\tilde p_\theta$, give the true test distribution
#    of $x$.
#
# Then $\Phi$ carries $\tilde p$ to $\tilde p_\theta$. The adapted model's prediction, the mean of
# $g_\theta(s)$ given $x$, equals $\tilde{\mathbb{E}}[y \mid x]$ for almost every test input.
# :::
#
# :::{admonition} Proof
# :class: dropdown
#
# Let $\tilde P$ and $\tilde P_\theta$ be the distributions of the noiseless input $u$ in the test
# domain and in the adapted model. The two give one distribution of $x$, so their characteristic
# functions agree after multiplication by that of the shared noise. That factor is non-zero on a dense
# set, and characteristic functions are continuous, so $\tilde P = \tilde P_\theta$. Applying
# $f_\theta^{-1}$ shows that $\Phi$ carries $\tilde p$ to $\tilde p_\theta$.
#
# The noise is independent of $u$, so the pair $(u, x)$ also has one distribution in both models.
# As the noise is independent of $(u, y)$, the true prediction is the mean of $G(u)$ given $x$, where
# $G(u)$ is $g$ applied to the semantic part of $f^{-1}(u)$. The adapted model's is the mean of
# $G_\theta(u)$ given $x$. By {eq}`eq-csg-same-label`, $G_\theta = G$ at *every* point, including
# those that were rare in training. The two conditional means are therefore equal almost surely.
# :::
#
# The choice of $v$ no longer matters, because the new prior is fitted in whatever coordinates the
# model has. We adapt each of the random fits to a random test domain. Then we try the impostor, which has
# the wrong noise.

# %%
tests = [model.with_prior(random_prior()) for model in models]
before, after, priors_agree = [], [], []
for fit, test in zip(fits, tests, strict=True):
    refit, phi = fit.adapted(test.input_covariance), fit.latent_map(test)
    before.append(fit.error(test))
    after.append(refit.error(test))
    priors_agree.append(np.allclose(refit.prior, phi @ test.prior @ phi.T))

# %% tags=["hide-input"]
put_to_test(
    "Domain adaptation, with shared noise",
    max(after) < 1e-12 and all(priors_agree),
    f"""In {sum(priors_agree)} of {len(tests)} random models, $\\Phi$ carries the test prior to the
    adapted one. The median error before adapting is {np.median(before):.3f}, and the largest
    afterwards is {max(after):.0e}.""",
    source="poster",
)

# %%
adapted, adapted_impostor = (
    m.adapted(reversed_domain.input_covariance) for m in (fitted, impostor)
)

# %% tags=["hide-input"]
put_to_test(
    "Domain adaptation, if the noise may differ",
    adapted_impostor.error(reversed_domain) < 1e-12,
    f"""With the correlation reversed, the best prediction is ${regression(reversed_domain)}$. The
    fit with the true noise adapts to ${regression(adapted)}$, and the impostor to
    ${regression(adapted_impostor)}$.""",
    source="what-if",
)

# %% [markdown]
# The impostor matches the labelled training data and the unlabelled test data perfectly, and still reads
# the snow the wrong way round. Nothing that it can observe would warn it.
#
# That impostor leaks $v$ into $s$, so the poster promises nothing for it. But having no leak is not enough.
# By {prf:ref}`prop-csg-leak`, an impostor trained at $\rho = 0$ has none, yet the wrong noise misleads it.

# %%
uncorrelated = truth.with_prior(np.eye(2))
sealed_impostor = GaussianCSG.fit(uncorrelated.covariance, impostor.noise_variance)
sealed_error = sealed_impostor.adapted(reversed_domain.input_covariance).error(reversed_domain)

# %% tags=["hide-input"]
say(
    f"Its leak is {sealed_impostor.leak(uncorrelated):g}, and its adapted error {sealed_error:.3f}."
)

# %% [markdown]
# Real images meet few of these assumptions. [Shifted MNIST](10_shifted_mnist.ipynb) measures what the
# method does there.
#
# ## What holds

# %% tags=["hide-input"]
show_table(
    pd.DataFrame(
        [
            (claim, sources[claim], "passes" if holds else "**fails**")
            for claim, holds in outcomes.items()
        ],
        columns=["Claim", "Source", "Check"],
    ),
    """Every check on this page. A pass agrees with a proof above, and does not replace it. A
    failure is a counterexample. A *what-if* is no claim of the authors: it drops an assumption, or
    tries the simplest reading, to see what is needed.""",
)

# %% [markdown]
# ## Key ideas
#
# - One domain identifies $s$ if every scene can occur, the noise is known, and the label tells all
#   values of the model's $s$ apart. It does not identify $v$, nor show that the world is a CSG.
# - The error in a new domain is at most of order $\sigma^4 D_F$, as long as the noise is too small to
#   bridge the valleys of the prior.
# - The independent prior is insurance against large shifts. A prior fitted to unlabelled test inputs
#   is exact, if the mechanisms are right.
#
# ## Exercises
#
# :::{exercise} The bound is attained
# :label: ex-csg-sharp
#
# **Derive.** Let $x = s + \varepsilon$ and $y = s$, with $s \sim \mathcal{N}(0, c)$ in training and
# $s \sim \mathcal{N}(\mu, c)$ at test time. Find $\mathrm{Err}$, $D_F$ and the smallest $\kappa$
# that {prf:ref}`thm-csg-ood` allows. Show that its bound then holds with equality at every noise level.
#
# Have `ingredients()` return the three for the numbers below.
# :::

# %% tags=["given"]
from cari_lib.book import Check, exercise_rng, say
from cari_lib.theory import scalar_shift

rng = exercise_rng(exercise_seed, "ex-csg-sharp")
variance, offset, blur = rng.uniform([1.3, 1.2, 0.4], [2.5, 3, 0.9]).round(2)
say(f"""Take $c = {variance}$ (`variance`), $\\mu = {offset}$ (`offset`) and $\\sigma^2 = {blur}$
    (`blur`).""")

# %% [markdown] tags=["solution"]
# :::{solution-start} ex-csg-sharp
# :class: dropdown
# :::
#
# The test posterior has mean $(c\,x + \sigma^2 \mu) / (c + \sigma^2)$, and the training posterior has
# the same with $\mu = 0$. They differ by a constant, so
# $\mathrm{Err} = \sigma^4 \mu^2 / (c + \sigma^2)^2$. The slopes of the log priors differ by $\mu / c$,
# so $D_F = \mu^2 / c^2$. With $B = B_g = 1$ and $\kappa = -1 / c$, the bound equals the error.


# %% tags=["solution", "answer"]
def ingredients() -> tuple[float, float, float]:
    """The error, the Fisher divergence, and the curvature kappa."""
    return (blur * offset / (variance + blur)) ** 2, (offset / variance) ** 2, -1 / variance


# %% [markdown] tags=["solution"]
# :::{solution-end}
# :::

# %% tags=["check", "hide-input"]
with Check("ex-csg-sharp") as check:
    error, divergence, curvature = ingredients()
    measured = scalar_shift(
        lambda s: -(s**2) / (2 * variance),
        lambda s: -((s - offset) ** 2) / (2 * variance),
        noise_variance=blur,
        reach=16,
    )
    check.close(
        "the error",
        error,
        measured.error,
        tolerance=1e-3,
        hint="Subtract the two posterior means of s, and square the difference.",
        mistakes={"That is the bound with a curvature of 0.": measured.leading_bound},
    )
    check.close(
        "the divergence",
        divergence,
        measured.fisher_divergence,
        tolerance=1e-3,
        hint="Subtract the slopes of the two log priors, and square the difference.",
    )
    check.close(
        "the curvature",
        curvature,
        measured.curvature,
        tolerance=1e-3,
        hint="Differentiate the log of the training prior twice.",
        mistakes={"Mind the sign: a Gaussian's log density curves down.": -measured.curvature},
    )
    check.for_key("error, divergence and curvature", (error, divergence, curvature))

# %% [markdown]
# :::{exercise} No husky in the snow
# :label: ex-csg-no-overlap
#
# **Derive.** Set $\rho = 1$ in the running example, so that $v = s$ in all training data. Find a model
# with the same noise, an injective $g_\theta$ and the true $p(x, y)$, whose semantic factor is the
# true $v$. Which step of the proof of {prf:ref}`thm-csg-identifiability` fails?
# :::

# %% [markdown] tags=["solution"]
# :::{solution-start} ex-csg-no-overlap
# :class: dropdown
# :::
#
# Keep the prior and $g$, and let $f_\theta(s, v) = (v, s)$. On the line $v = s$ this equals $f$, so
# $p(x, y)$ is unchanged. But $\Phi(s, v) = (v, s)$.
#
# Removing the noise still works, and shows that $G(u) = u_1$ and $G_\theta(u) = u_2$ agree with
# probability 1. The extension to every point fails: they differ off the line, on an open set that the
# prior never visits. This is the case that the poster's bounded log prior is there to exclude.
#
# :::{solution-end}
# :::

# %% [markdown]
# :::{exercise} The safest prior
# :label: ex-csg-safest
#
# **Code.** In the running example you may predict with any correlation, and the test correlation will
# then be chosen from a known range to hurt you most. With NumPy alone, write
# `error_of(believed, actual)`, which returns $\mathrm{Err}$, and `safest(low, high)`, which returns the
# correlation with the smallest worst error, to within 0.01.
#
# For the noise and the range below, what is `error_of(lowest, highest)`, and which correlation is
# safest? Why is it not the middle of the range? When is it the independent prior?
# :::

# %% tags=["given"]
import numpy as np

from cari_lib.book import Check, exercise_rng, say
from cari_lib.theory import GaussianCSG, unit_covariance

rng = exercise_rng(exercise_seed, "ex-csg-safest")
haze, lowest, highest = rng.uniform([0.1, -0.4, 0.75], [0.35, 0.1, 0.9]).round(2)
say(f"""Take $\\sigma^2 = {haze}$ (`haze`). The test correlation lies between ${lowest:z}$
    (`lowest`) and ${highest}$ (`highest`).""")

# %% [markdown] tags=["solution"]
# :::{solution-start} ex-csg-safest
# :class: dropdown
# :::
#
# Both predictions are linear in $x$, so the error is a quadratic form in the difference of their
# weights. Tabulate it, and minimise the largest entry of each row.
#
# The weight of the snow changes fastest where the correlation is strong. A mistake costs more at that
# end of the range, and the safest choice leans towards it. If the range is symmetric about zero, so is
# the problem: independence is the right guess when the sign is unknown.


# %% tags=["solution", "answer"]
def error_of(believed: float, actual: float) -> float:
    """Err at the noise `haze`, if we predict with one correlation and the test has the other."""
    priors = [np.array([[1, r], [r, 1]]) for r in (believed, actual)]
    used, best = (np.linalg.solve(prior + haze * np.eye(2), prior[0]) for prior in priors)
    return (used - best) @ (priors[1] + haze * np.eye(2)) @ (used - best)


def safest(low: float, high: float) -> float:
    """The correlation to predict with, if the test's may be anything from `low` to `high`."""
    worst = {
        choice: max(error_of(choice, actual) for actual in np.linspace(low, high, 5))
        for choice in np.linspace(low, high, 201)
    }
    return min(worst, key=worst.get)


# %% tags=["solution"]
say(f"""`error_of(lowest, highest)` is {error_of(lowest, highest):.4f}. The safest correlation is
    ${safest(lowest, highest):.2f}$, and the middle of the range is ${(lowest + highest) / 2:.2f}$.
    Between $-0.8$ and $0.8$ the safest is ${safest(-0.8, 0.8):z.2f}$.""")

# %% [markdown] tags=["solution"]
# :::{solution-end}
# :::

# %% tags=["check", "hide-input"]
with Check("ex-csg-safest") as check:
    far_error, choice = error_of(lowest, highest), safest(lowest, highest)

    def model_at(correlation: float) -> GaussianCSG:
        return GaussianCSG(unit_covariance(correlation), haze, label_variance=0.1)

    for believed, actual in ((lowest, highest), (0.8, -0.5)):
        check.close(
            f"error_of({believed}, {actual})",
            error_of(believed, actual),
            model_at(believed).error(model_at(actual)),
            hint="Average the squared gap between the two predictions over noisy test inputs.",
            mistakes={
                "The inputs come from the actual domain, not the believed one.": (
                    model_at(actual).error(model_at(believed))
                )
            },
        )
    for low, high in ((lowest, highest), (-0.9, 0.0), (-0.7, 0.7)):
        answer, call = safest(low, high), f"safest({low}, {high})"
        check.that(answer is not None and low <= answer <= high, f"{call} is outside the range.")
        # The worst error has one valley, so it must rise on both sides of a right answer.
        for side, word in ((-1, "lower"), (1, "higher")):
            near, further = (
                max(model_at(answer + side * step).error(model_at(end)) for end in (low, high))
                for step in (0.011, 0.012)
            )
            check.that(
                near < further,
                f"{call} gave {answer:.3f}, but a {word} correlation has a smaller worst error.",
            )
    check.for_key("error_of(lowest, highest)", far_error)
    check.for_key("safest correlation, to within 0.01", choice)

# %% [markdown]
# :::{exercise} How well must the noise be known?
# :label: ex-csg-noise
#
# **Explore.** Fit the running example with assumed noise variances from 0 to 0.3, and adapt each fit to
# the reversed domain. Follow its leak, and its error before and after adapting. Could the training
# data have chosen the noise? What does adapting do for a model that assumes none?
# :::

# %% [markdown] tags=["solution"]
# :::{solution-start} ex-csg-noise
# :class: dropdown
# :::

# %% tags=["solution"]
guesses = {n: GaussianCSG.fit(truth.covariance, n) for n in np.linspace(0, 0.3, 7)}
by_noise = pd.DataFrame(
    {
        "Assumed noise": f"{assumed:.2f}",
        "Leak": guess.leak(truth),
        "Err before": guess.error(reversed_domain),
        "Err after": guess.adapted(reversed_domain.input_covariance).error(reversed_domain),
    }
    for assumed, guess in guesses.items()
)
assert all(np.allclose(guess.covariance, truth.covariance) for guess in guesses.values())
assert np.isclose(by_noise["Err before"][0], by_noise["Err after"][0])
show_table(by_noise, f"Adapting is exact only at the true noise variance, {noise}.")

# %% [markdown] tags=["solution"]
# Every one of these models has the true $p(x, y)$, so the training data cannot choose among them, and
# all have the same error before adapting. A model that assumes no noise reads $z$ straight off $x$. Its
# prior plays no part in that, so replacing the prior changes nothing.
#
# :::{solution-end}
# :::

# %% tags=["remove-cell"]
assert {claim for claim, holds in outcomes.items() if not holds} == {
    "Identifiability, if the noise may differ",
    "Identifiability, as the poster states it",
    "The OOD bound, with a constant set by the slopes alone",
    "The independent prior has the smaller bound, as the poster states it",
    "Identifying $s$ determines what CSG-ind predicts",
    "Domain adaptation, if the noise may differ",
}
assert truth.coefficients[1] > 0 > reversed_domain.coefficients[1]
assert np.allclose(misled.covariance, chain @ chain.T) and np.allclose(misled_weights, 0.5)
assert np.all(np.diff(list(needed.values())) > 0)
for sweep in sweeps.values():
    assert abs(np.log(sweep[1].error / sweep[0].error) / np.log(noises[1] / noises[0]) - 2) < 0.1
assert 0 < crossings["error"] < crossings["fisher_divergence"] < rho
assert np.allclose(residual.independent().coefficients, truth.coefficients)
assert np.median(before) > 1e-3 and adapted.error(reversed_domain) < 1e-12
assert np.allclose(adapted_impostor.input_covariance, reversed_domain.input_covariance)
assert adapted_impostor.coefficients[1] > 0
assert sealed_impostor.leak(uncorrelated) < 1e-12 and sealed_error > 1e-3
