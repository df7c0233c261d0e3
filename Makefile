PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# Further requirements, such as PIN="jax==0.10.1 jaxlib==0.10.1".
PIN ?=

.PHONY: demo test minimum experiment benchmark gpu api

demo: $(VENV)/.has-jshort
	$(BIN)/jshort demo

test: $(VENV)/.has-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/pyright --pythonpath $(BIN)/python
	$(BIN)/lint-imports
	OMP_NUM_THREADS=1 XLA_FLAGS=--xla_cpu_parallel_codegen_split_count=1 \
		$(BIN)/pytest -n auto --maxprocesses 8 --dist loadfile

# One fit of each interface, on the least version of every dependency that pyproject.toml declares.
minimum:
	$(MAKE) .venv-minimum/.has-jshort VENV=.venv-minimum \
		PIN="pytest hypothesis $(shell sed -En '/^dependencies/,/^]/s/^ *"([a-z-]+)>=([0-9.]+).*/\1==\2/p' pyproject.toml)"
	.venv-minimum/bin/pytest tests/test_interfaces.py

experiment: $(VENV)/.has-experiments $(if $(findstring reviews,$(CONFIG)),$(VENV)/.has-embeddings)
	$(BIN)/python -m experiments $(CONFIG)

benchmark: $(VENV)/.has-experiments $(VENV)/.has-benchmarks
	$(BIN)/python -m experiments $(or $(CONFIG),$(wildcard configs/speed_*.toml))

gpu: $(VENV)/.has-cuda $(VENV)/.has-dev
	XLA_PYTHON_CLIENT_PREALLOCATE=false $(BIN)/pytest -n 4 --dist loadfile
	$(MAKE) benchmark CONFIG="$(wildcard configs/gpu_*.toml)"

api: $(VENV)/.has-jshort
	$(BIN)/python -m docs.reference

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.has-jshort: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable . $(PIN)
	touch $@

$(VENV)/.has-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[$*]" $(PIN)
	touch $@
