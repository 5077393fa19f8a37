PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
RUNNABLE := $(VENV)/.runnable
READY := $(VENV)/.ready
INSTALL := $(BIN)/python -m pip install -q

.PHONY: demo test test-long lint format screenshots bench lock

demo: $(RUNNABLE)
	@$(BIN)/tf-memory demo

test: $(READY)
	$(BIN)/pytest -q -n auto $(ONLY)

test-long: $(READY)
	TF_MEMORY_LONG_TESTS=1 $(BIN)/pytest -q -n auto --timeout 0 tests/faults \
		tests/library/backends/postgres/test_plans.py

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: $(READY)
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .

screenshots: $(READY)
	$(BIN)/python -m scripts.screenshots

bench: $(READY)
	$(INSTALL) -r benchmarks/requirements.txt
	$(BIN)/python -m benchmarks $(ONLY)

# Needs uv.
lock:
	uv pip compile -q --universal --python-version 3.11 --no-header --no-annotate \
		--all-extras --group dev pyproject.toml -o requirements.txt

$(RUNNABLE): pyproject.toml requirements.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and \
		"Python 3.11 or newer is needed. Name one with: make PYTHON=python3.11")'
	@echo "Setting up $(VENV), which takes about 20 seconds, once"
	@$(PYTHON) -m venv $(VENV)
	@$(INSTALL) -c requirements.txt hatchling editables
	@$(INSTALL) -c requirements.txt --no-build-isolation -e .
	@touch $@

$(READY): $(RUNNABLE)
	@echo "Installing the tools for tests"
	@$(INSTALL) -r requirements.txt
	@touch $@
