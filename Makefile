PYTHON ?= python3
NODES ?= 3
SLOW_SCENARIOS := lifecycle roles switches
# Those that download nothing. The others fetch pip from Ansible's own servers.
SANITY_TESTS := action-plugin-docs compile empty-init ignores line-endings no-assert no-get-exception \
	no-illegal-filenames no-smart-quotes replace-urlopen shebang symlinks use-argspec-type-path use-compat-six
BIN := $(CURDIR)/.venv/bin
NEWEST := $(CURDIR)/.newest/venv/bin
export PATH := $(BIN):$(PATH)
unexport PYTHONDONTWRITEBYTECODE  # or every playbook run compiles the plugins again

# Runs a command, then stops the lab whatever the outcome.
with_lab = $(BIN)/python -m lab check && { $(1); status=$$?; $(BIN)/python -m lab down; exit $$status; }
# The lab mostly needs one core, so targets that need no lab run beside it. Their output comes last.
side_by_side = $(MAKE) $(2) > .venv/beside.log 2>&1 & trap "kill $$!" INT TERM; $(MAKE) $(1); status=$$?; \
	wait $$! || status=1; cat .venv/beside.log; exit $$status
# Linux shares the processors by session first, so nice alone would not make a command give way to the lab's nodes.
in_idle_time = setsid sh -c 'echo 19 > /proc/self/autogroup; exec nice -n 19 $(1)' & trap "kill -TERM -$$!" TERM; wait $$!
# Runs a script, and replaces a file with its output only if it succeeds.
generate = PYTHONPATH=collections $(BIN)/python $(1) > .venv/generated && mv .venv/generated $(2)

.PHONY: demo bench check-upstream lint lint-collection setup setup-newest lock docs lab-up lab-down
.PHONY: test test-unit test-lab test-slow test-slow-unit test-slow-lab test-newest test-newest-unit test-newest-lab
.NOTPARALLEL:

demo: setup
	$(BIN)/python -m lab demo $(NODES)

test: setup .venv/bundle
	$(call side_by_side,lint test-lab,test-unit)

lint: setup lint-collection
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	PYTHONPATH=collections $(BIN)/lint-imports --no-cache --no-logo
	ANSIBLE_INVENTORY=inventories/kubernetes $(BIN)/ansible-lint

# On an installed copy outside the checkout, where ansible-test would ask git for the files.
lint-collection: setup
	export ANSIBLE_COLLECTIONS_PATH=$$(mktemp -d) && trap 'rm -rf "$$ANSIBLE_COLLECTIONS_PATH"' EXIT && exec </dev/null && \
	$(BIN)/ansible-galaxy collection install --no-deps . >/dev/null && \
	cd "$$ANSIBLE_COLLECTIONS_PATH/ansible_collections/gpufleet/stack" && \
	$(BIN)/antsibull-docs lint-collection-docs --plugin-docs --skip-rstcheck . && \
	$(BIN)/ansible-test sanity --python $$($(BIN)/python -c 'import sysconfig; print(sysconfig.get_python_version())') \
		$(SANITY_TESTS:%=--test %)

test-unit: setup .venv/bundle
	$(BIN)/pytest -q tests/unit tests/simulation tests/monitoring tests/browser

test-lab: setup
	$(call with_lab,$(BIN)/molecule test --all $(SLOW_SCENARIOS:%=-e %) && $(BIN)/pytest -v --durations=5 tests/integration)

test-slow: setup setup-newest .venv/bundle
	$(call side_by_side,--assume-old=setup-newest test-slow-lab,--assume-old=setup-newest test-slow-unit)

test-slow-unit: setup .venv/bundle test-newest-unit
	$(BIN)/pytest -q tests/slow/without_lab
	$(call in_idle_time,env SEEDS=50000 $(BIN)/pytest -q tests/simulation)

test-slow-lab: setup .venv/bundle test-newest-lab
	$(call with_lab,$(BIN)/molecule test $(SLOW_SCENARIOS:%=-s %))
	$(call with_lab,$(BIN)/pytest -v --durations=10 tests/slow --ignore tests/slow/without_lab)
	$(call with_lab,LAB_KUBERNETES=1.33.4 $(BIN)/pytest -v tests/integration/test_cluster_stack.py)
	$(call with_lab,LAB_KUBERNETES=1.32.3 $(BIN)/pytest -v tests/integration/test_cluster_stack.py)

test-newest: test-newest-unit test-newest-lab

test-newest-%: export PATH := $(NEWEST):$(PATH)
test-newest-unit: setup-newest .venv/bundle
	$(NEWEST)/pytest -q tests/unit

test-newest-lab: setup-newest
	$(call with_lab,$(NEWEST)/molecule test -s default)

bench: setup .venv/bundle
	$(call with_lab,PYTHONPATH=collections $(BIN)/python -m lab.bench $(OPTIONS))

# The one target that contacts NVIDIA. OPTIONS=--help says how to point it at a mirror.
check-upstream: setup
	PYTHONPATH=collections $(BIN)/python -m upstream $(OPTIONS)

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

# The locked tools around whichever ansible-core is the newest today. That needs a newer Python than Debian has.
setup-newest: .newest/overrides.txt
	$(BIN)/uv pip install --quiet --compile-bytecode --python .newest/venv --requirements requirements-dev.txt \
		--overrides $< --upgrade-package ansible-core
	$(NEWEST)/ansible --version </dev/null | head -n 1

.newest/overrides.txt: | .venv/.installed
	$(BIN)/python -m lab.conda .newest/python 'python 3.13.*'
	$(BIN)/uv venv --quiet --clear --python .newest/python/bin/python .newest/venv
	printf '%s\n' ansible-core > $@

lock: setup
	$(BIN)/uv pip compile --quiet --universal --python-version 3.11 --no-annotate --custom-compile-command 'make lock' \
		--group dev --output-file requirements-dev.txt pyproject.toml

docs: setup
	$(call generate,docs/attributes.py,plugins/plugin_utils/_model/variables.py)
	$(call generate,docs/reference.py,docs/variables.md)

lab-up: setup
	$(BIN)/python -m lab up $(NODES)

lab-down: setup
	$(BIN)/python -m lab down
