"""Causal graphs, drawn in one convention throughout the book."""

from collections.abc import Collection, Mapping

from matplotlib.axes import Axes
from matplotlib.patches import Circle, FancyArrowPatch

from cari_lib.book.style import GREY, INK, ORANGE
from cari_lib.helpers.checks import check_choice

__all__ = ["draw_graph"]

Edge = tuple[str, str]

ACCENT, SHADE = ORANGE, "#DCDCDC"
RADIUS = 0.26
MARGIN = RADIUS + 0.08


def draw_graph(
    ax: Axes,
    positions: Mapping[str, tuple[float, float]],
    edges: Collection[Edge],
    *,
    latent: Collection[str] = (),
    shifted: Collection[str] = (),
    cut: Collection[Edge] = (),
    labels: Mapping[str, str] | None = None,
    bends: Mapping[Edge, float] | None = None,
    title: str = "",
) -> None:
    """Draw a node at each position, about one unit apart, and an arrow for each (cause, effect).

    Nodes are shaded unless `latent`. A `shifted` node, whose mechanism was intervened on, has its
    rim and incoming arrows in the accent colour. Arrows in `cut` were removed: dotted lines.
    A name is set as maths, upright if it is a word, unless `labels` gives other text for it.
    `bends` curves an arrow to its right, or to its left if negative; 0.3 is a gentle curve.
    """
    labels, bends = labels or {}, bends or {}
    arrows = list(dict.fromkeys([*edges, *cut]))
    for name in [*(end for edge in arrows for end in edge), *latent, *shifted, *labels]:
        check_choice("node", name, positions)
    for edge in bends:
        check_choice("edge", edge, arrows)

    nodes = {}
    for name, position in positions.items():
        nodes[name] = Circle(
            position,
            RADIUS,
            facecolor="white" if name in latent else SHADE,
            edgecolor=ACCENT if name in shifted else INK,
            linewidth=2.4 if name in shifted else 1.1,
            gid=name,
        )
        ax.add_patch(nodes[name])
        text = labels.get(name, _as_maths(name))
        ax.text(*position, text, ha="center", va="center_baseline", color=INK, fontsize=11)

    for cause, effect in arrows:
        removed = (cause, effect) in cut
        arrow = FancyArrowPatch(
            positions[cause],
            positions[effect],
            patchA=nodes[cause],
            patchB=nodes[effect],
            arrowstyle="-" if removed else "-|>",
            mutation_scale=13,
            connectionstyle=f"arc3,rad={bends.get((cause, effect), 0.0)}",
            color=GREY if removed else ACCENT if effect in shifted else INK,
            linestyle=":" if removed else "-",
            linewidth=1.2,
            gid=f"{cause}->{effect}",
        )
        ax.add_patch(arrow)

    xs, ys = zip(
        *positions.values(), *(_apex(positions, *item) for item in bends.items()), strict=True
    )
    ax.set_xlim(min(xs) - MARGIN, max(xs) + MARGIN)
    ax.set_ylim(min(ys) - MARGIN, max(ys) + MARGIN)
    ax.set_aspect("equal")
    ax.set_title(title)
    ax.set_axis_off()


def _as_maths(name: str) -> str:
    return rf"$\mathrm{{{name}}}$" if len(name) > 1 and name.isalpha() else f"${name}$"


def _apex(
    positions: Mapping[str, tuple[float, float]], edge: Edge, bend: float
) -> tuple[float, float]:
    """The middle of a curved arrow, which the axes must include."""
    (x0, y0), (x1, y1) = positions[edge[0]], positions[edge[1]]
    return (x0 + x1 + bend * (y1 - y0)) / 2, (y0 + y1 - bend * (x1 - x0)) / 2
