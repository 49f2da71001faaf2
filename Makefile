# Without PYTHON=…, an existing .venv keeps its interpreter.
PYTHON ?= $(if $(wildcard .venv/.installed),.venv/bin/python,python3)
BIN := .venv/bin
IDENTITY := import sys; print(sys.base_prefix, sys.version)
SUPPORTED := import sys; sys.exit(not (3, 11) <= sys.version_info < (3, 15))

.PHONY: install figures check test lint docs bench wheel-test FORCE

install: .venv/.installed

# Rewritten, with a new .venv, only when the interpreter is another one.
.venv/.python: FORCE
	@$(PYTHON) -c '$(SUPPORTED)' 2>/dev/null || { \
		echo "simstudy needs Python 3.11 to 3.14, and $(PYTHON) gives: $$($(PYTHON) --version 2>&1)" >&2; \
		echo "Name another, as in: make PYTHON=python3.12" >&2; exit 1; }
	@if [ "$$($(PYTHON) -c '$(IDENTITY)')" != "$$($(BIN)/python -c '$(IDENTITY)' 2>/dev/null)" ]; then \
		echo "Building .venv with $(PYTHON)"; $(PYTHON) -m venv --clear .venv && touch $@; \
	elif [ ! -e $@ ]; then $(BIN)/python -m pip --version >/dev/null 2>&1 || $(PYTHON) -m venv .venv && touch $@; fi

.venv/.installed: pyproject.toml .venv/.python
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

docs: .venv/.dev
	NO_MKDOCS_2_WARNING=1 $(BIN)/python -m mkdocs build

bench: .venv/.dev
	$(BIN)/python -m benchmarks $(ONLY)

wheel-test: .venv/.dev
	bash .ci/wheel
