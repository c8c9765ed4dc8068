PYTHON ?= python3
NODES ?= 3
SLOW_SCENARIOS := lifecycle roles switches
BIN := $(CURDIR)/.venv/bin
export PATH := $(BIN):$(PATH)
unexport PYTHONDONTWRITEBYTECODE  # or every playbook run compiles the plugins again

# Runs a command, then stops the lab whatever the outcome.
with_lab = $(BIN)/python -m lab check && { $(1); status=$$?; $(BIN)/python -m lab down; exit $$status; }

.PHONY: demo test test-slow lint test-unit test-lab setup lock docs lab-up lab-down
.NOTPARALLEL:

demo: setup
	$(BIN)/python -m lab demo $(NODES)

test: lint test-unit test-lab

lint: setup
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	ANSIBLE_INVENTORY=inventories/kubernetes $(BIN)/ansible-lint

test-unit: setup .venv/bundle
	$(BIN)/pytest -q tests/unit tests/monitoring tests/browser

test-lab: setup
	$(call with_lab,$(BIN)/molecule test --all $(SLOW_SCENARIOS:%=-e %) && $(BIN)/pytest -v --durations=5 tests/integration)

test-slow: setup
	$(call with_lab,$(BIN)/molecule test $(SLOW_SCENARIOS:%=-s %) && $(BIN)/pytest -v tests/slow)
	$(call with_lab,LAB_KUBERNETES=1.33.4 $(BIN)/pytest -v tests/integration/test_cluster_stack.py)
	$(call with_lab,LAB_KUBERNETES=1.32.3 $(BIN)/pytest -v tests/integration/test_cluster_stack.py)

setup: .venv/.installed

.venv/.installed: requirements-dev.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or newer is needed: set PYTHON=")'
	$(PYTHON) -m venv .venv || { apt-get update && apt-get install --yes python3-venv && $(PYTHON) -m venv .venv; }
	$(BIN)/pip install --quiet "$$(grep '^uv==' requirements-dev.txt)"
	$(BIN)/uv pip sync --quiet --compile-bytecode --python .venv requirements-dev.txt
	touch $@

# awx.awx and kubernetes.core, for the tests and benchmarks that name them. They stay off every other run's path.
.venv/bundle: .venv/.installed
	$(BIN)/uv pip install --quiet --no-deps --python .venv --target $@ ansible==12.0.0
	touch $@

lock: setup
	$(BIN)/uv pip compile --quiet --universal --python-version 3.11 --no-annotate --custom-compile-command 'make lock' \
		--group dev --output-file requirements-dev.txt pyproject.toml

docs: setup
	PYTHONPATH=collections $(BIN)/python docs/reference.py > docs/variables.md

lab-up: setup
	$(BIN)/python -m lab up $(NODES)

lab-down: setup
	$(BIN)/python -m lab down
