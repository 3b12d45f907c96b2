"""The diagram of CaRI's networks."""

import matplotlib.pyplot as plt
from matplotlib.figure import Figure

from cari_lib.book.style import BLUE, INK, ORANGE

# name: (x, y, text, colour); networks and losses are boxed, and values are bare.
NODES = {
    "x": (0, 1, "$x$", None),
    "encoder": (1.0, 2, "encoder\n$q(z \\mid x)$", BLUE),
    "z": (2.15, 2, "$z$", None),
    "attack": (3.15, 2, "PGD\nloss up", BLUE),
    "head": (4.45, 2, "head\n$g(y \\mid z')$", BLUE),
    "cross-entropy": (5.8, 2, "cross-\nentropy", INK),
    "kl": (1.0, 3.05, "KL to $r(z \\mid y)$", INK),
    "k": (1.0, 0, "intervention\n$t = k(x)$", ORANGE),
    "z bar": (2.15, 1, "$\\bar z = z + t$", None),
    "help": (3.15, 0, "PGD\nloss down", ORANGE),
    "critic": (4.45, 0, "critic\n$\\bar g(y \\mid \\bar z')$", ORANGE),
    "club": (5.8, 0, "CLUB", INK),
    "penalty": (1.0, -1.05, "$(t^2 - b)^2$", INK),
}
PATHS = (
    ("x", "encoder", "z", "attack", "head", "cross-entropy"),
    ("x", "k", "z bar", "help", "critic", "club"),
    ("z", "z bar"),
    ("encoder", "kl"),
    ("k", "penalty"),
)


def draw_architecture() -> Figure:
    figure, ax = plt.subplots(figsize=(6.8, 3.3))
    boxes = {}
    for name, (x, y, text, colour) in NODES.items():
        fill = (colour, 0.15) if colour in (BLUE, ORANGE) else "white"
        box = {"boxstyle": "round,pad=0.4", "facecolor": fill, "edgecolor": colour or "white"}
        boxes[name] = ax.text(x, y, text, ha="center", va="center", bbox=box).get_bbox_patch()
    for path in PATHS:
        for tail, tip in zip(path, path[1:], strict=False):
            arrow = {"arrowstyle": "-|>", "color": INK, "patchA": boxes[tail], "patchB": boxes[tip]}
            ax.annotate("", NODES[tip][:2], NODES[tail][:2], arrowprops=arrow)
    ax.text(4.45, 2.75, "positive term", color=BLUE, ha="center")
    ax.text(4.45, -0.85, "negative term", color=INK, ha="center")
    ax.set(xlim=(-0.2, 6.3), ylim=(-1.4, 3.4))
    ax.axis("off")
    return figure
