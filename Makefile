# `make bench` and `make test` each build the environment that they need.
PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/pip install --quiet --constraint constraints.txt

.PHONY: bench test speed

bench: .venv/.subtick
	$(BIN)/subtick bench

test: .venv/.test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile

speed: .venv/.subtick
	$(INSTALL) --editable '.[peers]'
	$(BIN)/python benchmarks/speed.py

.venv/.subtick: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(INSTALL) --editable .
	touch $@

.venv/.test: .venv/.subtick
	$(INSTALL) --editable '.[test,ray]'
	touch $@

-include lerobot.mk
