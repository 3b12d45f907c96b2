"""Claims as the scorecard's tables."""

from collections import Counter
from collections.abc import Sequence

import pandas as pd

from cari_lib.book import Claim, listed

VERDICTS = ("reproduced", "partly", "not reproduced", "not testable here")
SIDES = {1: "for", 0: "unclear", -1: "against"}


def tally(claims: Sequence[Claim]) -> str:
    """Such as "2 reproduced and 1 not reproduced"."""
    counts = Counter(claim.verdict for claim in claims)
    return listed(
        f"{counts[verdict]} {verdict.replace('partly', 'partly reproduced')}"
        for verdict in VERDICTS
        if verdict in counts
    )


def for_page(claims: Sequence[Claim]) -> pd.DataFrame:
    """Two columns of Markdown, since long cells in more would not fit a phone or a sheet of A4."""

    def row(claim: Claim) -> dict[str, str]:
        counts = Counter(claim.signs)
        checks = ", ".join(f"{counts[s]}\u00a0{side}" for s, side in SIDES.items() if s in counts)
        verdict = f"**{claim.verdict.capitalize()}**" + (f" ({checks})" if checks else "")
        result = f" *Result:* {claim.figure}." if claim.signs else ""
        return {
            "Verdict and claim": f"{verdict}: [{claim.statement}]({claim.page})",
            "Test and result": f"{claim.test[:1].upper()}{claim.test[1:]}.{result}",
        }

    return pd.DataFrame(map(row, claims))


def for_export(claims: Sequence[Claim]) -> pd.DataFrame:
    def row(claim: Claim) -> dict[str, str]:
        counts = " / ".join(str(list(claim.signs).count(sign)) for sign in SIDES)
        return {
            "Claim": claim.statement,
            "Verdict": claim.verdict,
            "Test": claim.test,
            "Our figure": claim.figure,
            "For / unclear / against": counts if claim.signs else "–",
        }

    return pd.DataFrame(map(row, claims))
