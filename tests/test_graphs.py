import numpy as np
import pytest
from matplotlib.colors import same_color, to_rgb
from matplotlib.figure import Figure

from cari_lib.book.graphs import draw_graph
from cari_lib.book.style import INK, ORANGE

POSITIONS = {"pa": (0, 0), "Y": (1, 0), "dc": (2, 0), "X_1": (1, 1)}
EDGES = [("pa", "Y"), ("Y", "dc"), ("pa", "dc"), ("dc", "X_1")]


def draw(edges=EDGES, **options):
    """The axes, and the nodes and arrows by name. Rendering fails on a label that is bad maths."""
    figure = Figure()
    ax = figure.subplots()
    draw_graph(ax, POSITIONS, edges, **options)
    figure.draw_without_rendering()
    return ax, {patch.get_gid(): patch for patch in ax.patches}


def test_observed_nodes_are_shaded_and_latent_ones_open():
    _, patches = draw(latent=["pa"])
    assert same_color(patches["pa"].get_facecolor(), "white")
    assert max(to_rgb(patches["Y"].get_facecolor())) < 0.9


def test_the_accent_marks_a_shifted_node_and_the_arrows_it_keeps():
    _, patches = draw(shifted=["dc"], cut=[("Y", "dc")])
    accented = {
        name for name, patch in patches.items() if same_color(patch.get_edgecolor(), ORANGE)
    }
    assert accented == {"dc", "pa->dc"}
    assert patches["Y->dc"].get_linestyle() == ":"
    assert same_color(patches["dc->X_1"].get_edgecolor(), INK)


def test_an_arrow_runs_from_the_rim_of_its_cause_to_the_rim_of_its_effect():
    _, patches = draw()
    radius = patches["Y"].radius
    xs = patches["pa->Y"].get_path().vertices[:-1, 0]  # the last vertex only closes the head
    assert xs[0] == pytest.approx(radius, abs=0.04)
    assert xs.max() == pytest.approx(1 - radius, abs=0.04)


def test_a_bent_arrow_curves_to_its_right_and_stays_in_view():
    ax, patches = draw(bends={("pa", "dc"): 0.8})
    curves = list(patches["pa->dc"].get_path().iter_bezier())
    lowest = min(curve(np.linspace(0, 1, 50))[:, 1].min() for curve, _ in curves)
    assert ax.get_ylim()[0] < lowest < -0.7


def test_names_are_set_as_maths_unless_a_label_is_given():
    ax, _ = draw(labels={"dc": "cough"})
    assert [text.get_text() for text in ax.texts] == [r"$\mathrm{pa}$", "$Y$", "cough", "$X_1$"]


@pytest.mark.parametrize(
    "options",
    [
        {"edges": [("pa", "Z")]},
        {"cut": [("Z", "Y")]},
        {"latent": ["Z"]},
        {"shifted": ["Z"]},
        {"labels": {"Z": "z"}},
    ],
)
def test_an_unknown_node_is_refused_with_the_choices(options):
    with pytest.raises(ValueError, match="unknown node 'Z'; choose from pa, Y, dc, X_1"):
        draw(**options)


def test_bending_an_absent_arrow_is_refused():
    with pytest.raises(ValueError, match=r"unknown edge \('Y', 'pa'\)"):
        draw(bends={("Y", "pa"): 0.3})
