PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test test-docker test-install soak lint

demo: $(VENV)/.installed
	$(BIN)/netsim run quickstart

test: $(VENV)/.installed
	$(BIN)/pytest -m "not docker and not install" --numprocesses auto --maxprocesses 8 --dist worksteal

test-docker: $(VENV)/.installed
	$(BIN)/pytest -m docker

test-install: $(VENV)/.installed
	$(BIN)/pytest -m install

soak: $(VENV)/.installed
	NETSIM_SOAK=1000 $(BIN)/pytest -q tests/faults/test_soak.py

lint: $(VENV)/.installed
	$(BIN)/pip install --quiet -e ".[lint]"
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet -e ".[test]"
	touch $@
