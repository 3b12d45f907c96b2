# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # What the representation holds

# %% tags=["parameters"]
dataset = None
profile = None
seeds = None
device = "auto"
output_dir = "outputs/07_representations"
workers = 0
scheduler = None
fresh = False
records_dir = None

# %%
from cari_lib.book import begin_chapter
from cari_lib.book.experiments import prepare_output, remake_studies, write_results
from cari_lib.results import headline_rows
from cari_lib.studies.cari_paper import CHAPTER_STUDIES

profile = begin_chapter(profile)
output = prepare_output(output_dir)
how = {"device": device, "workers": workers, "scheduler": scheduler, "fresh": fresh}
if profile == "paper":
    records = remake_studies(
        CHAPTER_STUDIES["07_representations"], dataset, seeds, records_dir, **how
    )
    write_results(headline_rows(records), output)
