"""The CSG poster's claims about photographs. Frozen features can test its ranking only."""

from pathlib import Path

from cari_book.photographs.rankings import PAGE, RANKINGS, ranking_claim
from cari_book.photographs.results import NAMES
from cari_lib.book import Claim, pick
from cari_lib.studies.results import load_results


def photograph_claims(folder: str | Path | None = None) -> list[Claim]:
    rows = pick(load_results("photographs", folder), variant="", split="ood", metric="accuracy")
    claims = []
    for dataset, name in NAMES.items():
        if len(own := pick(rows, dataset=dataset)):
            claims += [ranking_claim(text, own, dataset, pairs) for text, pairs in RANKINGS.items()]
        else:
            statement = f"CSG-ind and CSG-DA lead on {name}"
            claims.append(
                Claim(statement, PAGE, "needs the images, and no runs on them are stored")
            )
    return [
        *claims,
        Claim(
            "The accuracies on photographs, with a fine-tuned ResNet-50",
            PAGE,
            "needs a GPU; the chapter's `finetune` trains such models",
        ),
        Claim(
            "CSG relies on the object more than its rivals do (the visualisation)",
            PAGE,
            "the poster gives no score; the chapter draws LIME for images chosen by rule",
        ),
    ]
