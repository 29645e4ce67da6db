PYTHON ?= python3
# LIGHT=1 leaves out torch and transformers, and with them the local route.
EXTRAS := $(if $(LIGHT),,[local])
INSTALLED := .venv/.installed$(if $(LIGHT),-light)
BIN := .venv/bin

.PHONY: run install test bench

run: $(INSTALLED)
	$(BIN)/lineup serve $(ARGS)

install: $(INSTALLED)

test: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports
	$(BIN)/mypy
	$(BIN)/pytest -n 2 --dist loadfile $(ARGS)

bench: .venv/.installed-dev
	$(BIN)/python -m tests.benchmarks $(ARGS)

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Lineup needs Python 3.11 or newer: make PYTHON=python3.13 ...")'
	$(PYTHON) -m venv .venv

$(INSTALLED): pyproject.toml | $(BIN)/python
	@echo "Installing into .venv. Lineup's libraries are a download of about 55 MB."
	@$(if $(LIGHT),,echo "The local route adds torch: about 200 MB as a CPU build, or 3 GB with CUDA, which Linux gets by default. For a light install without it: make run LIGHT=1")
	$(BIN)/pip install --quiet --editable '.$(EXTRAS)'
	@touch $@

.venv/.installed-dev: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable '.[local,dev]'
	@touch $@ .venv/.installed .venv/.installed-light
