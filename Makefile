PYTHON ?= python3
BIN := .venv/bin
# .python-version is for Heroku. In this folder pyenv would obey it too, and refuse to start any other Python.
SYSTEM_PYTHON := $(if $(findstring /,$(PYTHON)),,cd .. &&) $(PYTHON)
NO_PEERS := not platforms and not models and not mcp_peers

.PHONY: run demo test test-browser test-operations lint test-platforms test-models test-mcp n8n-node chaos bench wheels

run: .venv/installed
	@exec $(BIN)/stopline serve

demo: .venv/installed
	@exec $(BIN)/stopline demo

# The tests start hundreds of processes, which is why the code is compiled first. They often wait, so three fit two cores.
test: .venv/installed-dev
	@$(BIN)/python -m compileall -q approval connectors jobs stopline webhooks -x node_modules
	@rm -rf .coverage-data && mkdir .coverage-data
	MEASURE_INTO="$(CURDIR)/.coverage-data" PYTHONPATH="$(CURDIR)/tests/support/measured" $(BIN)/pytest -q -n 3 --dist loadfile --no-loadscope-reorder \
	  --ignore tests/operations --ignore tests/chaos/test_slices.py -m "not browser and $(NO_PEERS)"
	@$(BIN)/coverage combine --quiet && $(BIN)/coverage report

test-browser: .venv/installed-dev
	@$(BIN)/python -m compileall -q approval connectors jobs stopline webhooks -x node_modules
	$(BIN)/pytest -q -n 3 --dist loadfile --ignore tests/operations -m "browser and $(NO_PEERS)"

test-operations: .venv/installed-dev
	@$(BIN)/python -m compileall -q approval connectors jobs stopline webhooks -x node_modules
	$(BIN)/pytest -q -n 3 --dist loadfile tests/chaos/test_slices.py tests/operations

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

test-platforms: .venv/installed-dev
	tests/platforms/install-n8n.sh
	$(BIN)/pytest -q -m platforms

test-models: .venv/installed-dev
	tests/models/install-llama.sh $(BIN)/python
	$(BIN)/pytest -q -m models tests/models

test-mcp: .venv/installed-dev
	tests/mcp_peers/install.sh
	$(BIN)/pytest -q -m mcp_peers tests/mcp_peers

# The n8n node's build is committed, so that Stopline can hand it out where there is no Node.js.
n8n-node: .venv/installed
	$(BIN)/python -m tests.platforms.n8n_package

chaos: .venv/installed-dev
	$(BIN)/python -m tests.chaos $(ARGS)

bench: .venv/installed-dev
	$(BIN)/python -m benchmarks $(ARGS)

wheels: .venv/installed
	$(BIN)/python -m tests.wheels

$(BIN)/python:
	@$(SYSTEM_PYTHON) -c 'import sys; sys.exit(0 if sys.version_info >= (3, 11) else "Stopline needs Python 3.11 or newer. Name one with: make PYTHON=python3.12")'
	$(SYSTEM_PYTHON) -m venv "$(CURDIR)/.venv"

.venv/installed: pyproject.toml | $(BIN)/python
	@echo "Installing Stopline into .venv. This takes about a minute, once."
	@$(BIN)/pip install --quiet --disable-pip-version-check --prefer-binary --editable .
	@touch $@

.venv/installed-dev: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --disable-pip-version-check --prefer-binary --editable '.[dev]'
	@touch $@ .venv/installed
