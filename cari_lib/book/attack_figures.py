"""The drawings of the chapter on attacks."""

from collections.abc import Sequence

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import torch
import torch.nn.functional as F
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Circle, Rectangle

from cari_lib.book.style import BLUE, GREY, INK, RED
from cari_lib.book.tables import NORM_NAMES
from cari_lib.robustness import Bracket
from cari_lib.robustness.certificate import enclose


def draw_balls(
    normal: np.ndarray, margin: float, beta: float, worst: Sequence[np.ndarray]
) -> Figure:
    """A code at the origin, a linear head with weights `normal`, and each ball's worst point."""
    figure, axes = plt.subplots(1, 2, figsize=(6.4, 3.3), layout="none")
    figure.subplots_adjust(left=0.01, right=0.99, bottom=0.01, top=0.86, wspace=0.05)
    across = np.array([-2.6, 1.8])
    shapes = Circle((0, 0), beta), Rectangle((-beta, -beta), 2 * beta, 2 * beta)

    def line_of(change: float) -> np.ndarray:
        return (change - normal[0] * across) / normal[1]

    for ax, norm, shape, tip in zip(axes, NORM_NAMES.values(), shapes, worst, strict=True):
        ax.fill_between(across, line_of(-margin), -9, color=RED, alpha=0.1, linewidth=0)
        ax.plot(across, line_of(-margin), color=RED)
        ax.plot(across, line_of(normal @ tip), color=GREY, linestyle="--", linewidth=1)
        shape.set(facecolor=(BLUE, 0.15), edgecolor=BLUE)
        ax.add_patch(shape)
        for end, colour in [(tip, INK), (0.35 * normal, GREY)]:
            arrow = {"arrowstyle": "-|>", "color": colour, "shrinkA": 0}
            ax.annotate("", end, (0, 0), arrowprops=arrow)
        ax.plot([0, tip[0]], [0, tip[1]], "o", color=INK, markersize=4)
        for text, place in [
            ("$z$", (-0.1, 0.15)),
            ("$z'$", tip - (0.42, 0.12)),
            ("$a$", (0.5, 0.45)),
        ]:
            ax.text(*place, text, fontsize=12)
        ax.text(-2.5, -2.0, "predicts 0", color=RED)
        ax.text(0.5, 1.65, "predicts 1")
        left = f"{margin + normal @ tip:.2f}"
        ax.set_title(f"{norm}, $\\beta = {beta:g}$\nworst margin ${left}$")
        ax.set(xlim=across, ylim=(-2.1, 1.9), aspect="equal")
        ax.set_axis_off()
    return figure


def draw_bands() -> Figure:
    figure, axes = plt.subplots(1, 3, figsize=(6.4, 2.3), sharey=True)
    everywhere = torch.linspace(-3, 2, 200).double()
    for ax, ends in zip(axes, [(-2.5, 1.5), (-1.3, 0.3), (0.2, 1.5)], strict=True):
        v = torch.linspace(*ends, 2).double()
        band = enclose("elu", *v)
        line = band.slope * v + band.offset
        ax.plot(everywhere, F.elu(everywhere), color=INK, linewidth=1.2)
        ax.fill_between(v, line - band.error, line + band.error, color=BLUE, alpha=0.25, lw=0)
        ax.plot(v, line, "--", color=BLUE)
        ax.set(title=f"$e = {band.error:.2f}$", xlabel="$v$")
    axes[0].set_ylabel("$f(v)$")
    return figure


def draw_curve(ax: Axes, curve: list[Bracket], metric: str, colour: str, label: str) -> float:
    """The band between attack and certificate, against the radius. Returns its greatest width."""
    scores = pd.DataFrame([each.scores() for each in curve], [each.attack.beta for each in curve])
    low, high = scores[f"adv_certified_{metric}"], scores[f"adv_{metric}"]
    ax.plot(high, "o-", color=colour, label=label, markersize=3)
    ax.plot(low, "--", color=colour, linewidth=1)
    ax.fill_between(scores.index, low, high, color=colour, alpha=0.2, lw=0)
    return (high - low).max()
