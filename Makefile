# Each target builds the environment that it needs.
PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/pip install --quiet --no-compile --constraint constraints.txt
# Bytecode is written at the first import instead, which skips most of torch.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: bench test lint kernels docs speed

bench: .venv/.subtick
	$(BIN)/subtick bench

test: .venv/.test
	$(MAKE) --jobs 2 --no-print-directory lint kernels
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile

lint: .venv/.test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Compiled once here, or else by each of pytest's processes.
kernels: .venv/.subtick
	$(BIN)/subtick bench --controllers mpca,mpc+ekf --suites lerobot --episodes 1 > /dev/null

docs: .venv/.subtick
	$(INSTALL) --editable '.[docs]'
	$(BIN)/zensical build --strict --clean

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
