"""This book's own claims about `find_parents`, checked on a few simulated data sets."""

from scipy.stats import binomtest

from cari_lib.book import Claim, holds
from cari_lib.discovery.simulation import MECHANISMS, measure, simulate, simulate_twin

PAGE = "12_finding_causes.ipynb"
SEEDS = 6


def discovery_claims() -> list[Claim]:
    """These need no stored records. The chapter repeats the first on more data sets."""
    moved = measure(
        simulate(10_000 * (k + 1) + seed, mechanism)
        for k, mechanism in enumerate(MECHANISMS)
        for seed in range(SEEDS)
    )
    false, exact, total = int(moved["false"].sum()), int(moved["exact"].sum()), len(moved)
    too_many = binomtest(false, total, 0.05, alternative="greater").pvalue < 0.05
    twins = measure(map(simulate_twin, range(SEEDS)))
    return [
        Claim(
            "Environments that move every parent reveal the parents",
            PAGE,
            f"`find_parents` on {total} random models: false parents within the 5% level, and "
            "the exact set in 80%",
            f"false in {false}, exact in {exact}",
            holds(not too_many, exact >= 0.8 * total),
        ),
        Claim(
            "Where the data cannot tell, no parent is named",
            PAGE,
            f"`find_parents` on {len(twins)} samples of the four-bit twin",
            f"nothing named in {twins['nothing'].sum()}",
            holds(twins["nothing"].all()),
        ),
    ]
