"""One look for every figure. The colours are safe for colour-blind readers."""

import seaborn as sns

__all__ = ["BLUE", "GREEN", "GREY", "INK", "ORANGE", "PURPLE", "RED", "ROLE_COLOURS", "SKY"]

BLUE, ORANGE, GREEN, RED = "#0072B2", "#E69F00", "#009E73", "#D55E00"
PURPLE, SKY, GREY, INK = "#CC79A7", "#56B4E9", "#8A8A8A", "#222222"

ROLE_COLOURS = {"pa": BLUE, "nd": GREY, "dc": RED}

# Each method keeps its name, colour and marker throughout the book.
METHOD_STYLES = {
    "majority": ("Majority class", GREY, "x"),
    "logistic": ("Logistic regression", GREY, "P"),
    "base": ("Base", INK, "s"),
    "ib": ("IB", GREEN, "^"),
    "r-cvae": ("r-CVAE", ORANGE, "D"),
    "cari": ("CaRI", BLUE, "o"),
}


def use_style() -> None:
    sns.set_theme(
        style="ticks",
        palette=[BLUE, ORANGE, GREEN, RED, PURPLE, SKY, GREY],
        font_scale=0.9,
        rc={
            "figure.figsize": (6.4, 3.6),
            "figure.constrained_layout.use": True,
            "axes.spines.top": False,
            "axes.spines.right": False,
            "legend.frameon": False,
        },
    )
