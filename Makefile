PYTHON ?= python3
CONSTRAINTS := constraints.txt
# A .venv that somebody else made is left as it is.
VENV := $(if $(wildcard .venv),$(if $(wildcard .venv/started .venv/installed),.venv,_build/venv),.venv)
BIN := $(VENV)/bin
BUILD := $(BIN)/python -m tools.build_book
WITH_SLOW := $(filter 1,$(SLOW))
KEEP_OUTPUTS := $(if $(filter 1,$(REUSE)),--reuse)
export PATH := $(abspath $(BIN)):$(PATH)

NOTEBOOK_TESTS := $(patsubst chapters/%.ipynb,nbval-%,$(wildcard chapters/*.ipynb))

.PHONY: install book pdf course fetch test reproduce notebooks
.PHONY: unit-tests quick-book lint page-tests quick-pdf grading-tests $(NOTEBOOK_TESTS)

book: $(VENV)/installed
	$(BUILD) html $(KEEP_OUTPUTS)

pdf: $(VENV)/installed
	$(BUILD) pdf $(KEEP_OUTPUTS)

course: $(VENV)/installed
	$(BIN)/python -m tools.course $(if $(STUDENTS),--students "$(STUDENTS)") \
		$(if $(COURSE),--output "$(COURSE)")

fetch: $(VENV)/installed
	$(BIN)/python -c "from cari_lib import load_dataset as load; load('coat'); load('shifted_mnist')"

# Two jobs at a time, with one thread each. The longest come first.
test: $(VENV)/installed
	CARI_PROFILE=quick OMP_NUM_THREADS=1 $(MAKE) --no-print-directory --jobs 2 \
		$(if $(WITH_SLOW),grading-tests) unit-tests quick-book lint $(NOTEBOOK_TESTS) \
		$(if $(WITH_SLOW),page-tests quick-pdf)

unit-tests:
	$(BIN)/pytest tests --ignore tests/test_pages.py --ignore tests/test_grading.py \
		$(if $(WITH_SLOW),,-m "not slow")

quick-book:
	$(BUILD) html --output _build/quick --jobs 1

lint:
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# The build runs the same notebooks, and would write the same files.
$(NOTEBOOK_TESTS): nbval-%: quick-book
	$(BIN)/pytest --quiet --nbval-lax --nbval-current-env chapters/$*.ipynb

page-tests: quick-book
	$(BIN)/pytest tests/test_pages.py

quick-pdf: quick-book
	$(BUILD) pdf --output _build/quick --reuse

grading-tests:
	$(BIN)/pytest tests/test_grading.py

reproduce: $(VENV)/installed
	$(BIN)/python tools/reproduce.py \
		$(if $(CHAPTER),--chapter "$(CHAPTER)") $(if $(DATASET),--dataset "$(DATASET)") \
		$(if $(FRESH),--fresh "$(FRESH)") $(if $(DEVICE),--device "$(DEVICE)") \
		$(if $(WORKERS),--workers "$(WORKERS)") $(if $(SCHEDULER),--scheduler "$(SCHEDULER)") \
		$(if $(RECORDS),--records "$(RECORDS)")
	$(BUILD) html

notebooks: $(VENV)/installed
	$(BIN)/python -m tools.sync_notebooks

install: $(VENV)/installed

$(VENV)/installed: pyproject.toml $(CONSTRAINTS)
	@$(PYTHON) -c "import sys; sys.version_info >= (3, 11) or sys.exit('$(PYTHON) is older than 3.11. Name a newer one, as in: make PYTHON=python3.13')"
	mkdir -p $(VENV) && touch $(VENV)/started
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --constraint $(CONSTRAINTS) --editable ".[book,cluster,course,images,tables,test]"
	touch $@
