PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test experiment benchmark

demo: $(VENV)/.has-jshort
	$(BIN)/jshort demo

test: $(VENV)/.has-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/pyright --pythonpath $(BIN)/python
	$(BIN)/pytest -n auto

experiment: $(VENV)/.has-experiments
	$(BIN)/python -m experiments $(CONFIG)

benchmark: $(VENV)/.has-experiments $(VENV)/.has-benchmarks
	$(BIN)/python -m experiments $(or $(CONFIG),$(wildcard configs/speed_*.toml))

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.has-jshort: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

$(VENV)/.has-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	touch $@
