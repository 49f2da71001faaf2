PYTHON ?= python3
BIN := .venv/bin

.PHONY: install figures check test lint bench wheel-test

install: .venv/.installed

.venv/.installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet -e .
	touch $@

.venv/.dev: .venv/.installed
	$(BIN)/python -m pip install --quiet -e ".[dev]"
	touch $@

figures: .venv/.installed
	$(BIN)/simstudy figures --out figures

check: .venv/.installed
	$(BIN)/simstudy check --out results/claims

test: .venv/.dev
	$(BIN)/python -m pytest -q -n 2 --dist worksteal

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/.dev
	$(BIN)/python -m benchmarks $(ONLY)

wheel-test: .venv/.dev
	bash .ci/wheel
