"""Outputs that read the same in a notebook and in the HTML book."""

import base64
import html
import inspect
import io
import re
import textwrap
from collections.abc import Callable, Sequence
from typing import Any

import matplotlib.pyplot as plt
import pandas as pd
from IPython.display import Markdown, display
from matplotlib.figure import Figure

DOTS_PER_INCH = 160

SHOW_FRAME = (
    "const frames = this.closest('.slider-figure').querySelectorAll('img');"
    "frames.forEach((frame, place) => frame.hidden = place != this.value);"
    "this.nextElementSibling.value = this.ariaValueText = frames[this.value].dataset.value;"
)


def say(text: str) -> None:
    """Show Markdown that was computed, so that the prose follows the numbers."""
    display(Markdown(inspect.cleandoc(text)))


def verdict(claim: str, holds: bool, evidence: str) -> bool:
    """Announce the outcome of a check, and return it for the chapter's closing asserts."""
    say(f"> **{claim}: {'passes' if holds else 'fails'} the check.** {_one_line(evidence)}")
    return bool(holds)


def show_source(*definitions: Any) -> None:
    """Show functions or classes as the library has them."""
    source = "\n\n".join(textwrap.dedent(inspect.getsource(item)) for item in definitions)
    display(Markdown(f"````python\n{source.rstrip()}\n````"))


def show_figure(figure: Figure, caption: str, *, alt: str) -> None:
    """Show a figure. The caption states its finding; `alt` describes it to a screen reader."""
    png, tag = _picture(figure, alt)
    # Only the HTML form can carry alternative text into the book.
    display({"text/html": f"{tag}>", "image/png": png}, raw=True)
    say(f"**Figure.** {_one_line(caption)}")


def show_slider(
    draw: Callable[[float], Figure],
    values: Sequence[float],
    caption: str,
    *,
    name: str,
    start: float,
    alt: str,
) -> None:
    """Show `draw(value)` under a slider over `values`, all drawn now, so that it needs no kernel.

    On paper and without JavaScript, the figure for `start` stands alone. So each figure should
    name its own value, and the caption should hold for that one.
    """
    first = list(values).index(start)
    pictures = [_picture(draw(value), f"{alt} {name}: {value:g}.") for value in values]
    frames = "".join(
        f'{tag} data-value="{value:g}"{"" if place == first else " hidden"}>'
        for place, (value, (_, tag)) in enumerate(zip(values, pictures, strict=True))
    )
    control = (
        f'<input type="range" min="0" max="{len(values) - 1}" value="{first}" '
        f'aria-valuetext="{start:g}" autocomplete="off" oninput="{SHOW_FRAME}">'
    )
    label = f"<label>{html.escape(name)} {control} <output>{start:g}</output></label>"
    page = f'<div class="slider-figure">{label}<div>{frames}</div></div>'
    display({"text/html": page, "image/png": pictures[first][0]}, raw=True)
    say(f"**Figure.** {_one_line(caption)}")


def _picture(figure: Figure, alt: str) -> tuple[str, str]:
    """The figure as a PNG in base 64, and as an `img` tag that is still open."""
    image = io.BytesIO()
    figure.savefig(image, format="png", dpi=DOTS_PER_INCH, facecolor="white")
    plt.close(figure)
    png, width = base64.b64encode(image.getvalue()).decode(), round(100 * figure.get_figwidth())
    alt = html.escape(_one_line(alt))
    return png, f'<img src="data:image/png;base64,{png}" width="{width}" alt="{alt}"'


def show_table(table: pd.DataFrame, caption: str = "", *, digits: int = 3) -> None:
    """Show a table whose cells are Markdown, with its index if that has a name."""
    if any(name is not None for name in table.index.names):
        table = table.reset_index()

    def line(cells: Any) -> str:
        return "| " + " | ".join(_cell_text(cell, digits) for cell in cells) + " |"

    rule = ["--:" if pd.api.types.is_numeric_dtype(kind) else ":--" for kind in table.dtypes]
    lines = [line(table.columns), line(rule), *map(line, table.itertuples(index=False))]
    say("\n".join(lines) + (f"\n\n**Table.** {_one_line(caption)}" if caption else ""))


def _cell_text(cell: Any, digits: int) -> str:
    if isinstance(cell, float):
        return "–" if pd.isna(cell) else f"{cell:z.{digits}f}".replace("-", "−")
    return str(cell).replace("|", r"\|")


def _one_line(text: str) -> str:
    return re.sub(r"\s+", " ", text, flags=re.ASCII).strip()  # no-break spaces stay
