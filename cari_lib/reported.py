"""The numbers that the CaRI paper publishes."""

import pandas as pd

from cari_lib.paths import DATA_DIR

__all__ = ["load_reported"]


def load_reported() -> pd.DataFrame:
    """The CaRI paper's Tables 1 to 3, one row a cell, under this library's names.

    The columns are `dataset`, `method`, `mode`, `norm` ("2" or "inf"), `beta`, `split`, `metric`,
    `value`, `std` (from Table 3, else NaN) and `table` (1 or 2). Metrics keep the paper's labels.
    """
    return pd.read_csv(DATA_DIR / "reported" / "cari.csv", dtype={"norm": str})
