"""Small tables for the tests of the report."""

import numpy as np
import pandas as pd

from cari_lib.tabular.reading import numbered_table
from cari_lib.tabular.reading.options import Options
from cari_lib.tabular.report.problem import pose_problem

ROWS = 180
AWKWARD = ["=1+1", "<b>a|b</b> $x_$", r"_\alpha & *50%* `c` [d](e)"]
QUICK = {"seeds": 2, "max_epochs": 2, "radii": [], "parents": False, "progress": False}


def make_table(**columns):
    rng = np.random.default_rng(0)
    a, b, noise = rng.uniform(-1, 1, (3, ROWS))
    label = np.where(a + noise / 2 > 0, "yes", "no")
    table = pd.DataFrame({"a": a, "b": b, "site": np.resize(list("xyz"), ROWS), "y": label})
    return table.assign(**columns)


def pose(
    table, environment="site", drop=(), keep=(), label_case=None, group=None, time=None, **reading
):
    cells = numbered_table(table, Options(**reading), drop)
    return pose_problem(cells, "y", environment, drop, keep, label_case, group, time)


def yes(table):
    return table["y"] == "yes"
