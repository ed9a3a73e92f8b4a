PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check --no-compile -c constraints.txt
NODE_EXAMPLE := examples/node-agent
# Without npm, the tests that need Node are skipped.
NODE_PACKAGES := $(if $(shell command -v npm),$(NODE_EXAMPLE)/node_modules/.stamp)

# Bytecode is written on first use. Without it, each start of the command takes twice as long.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test lint constraints

demo: .venv/demo.stamp
	$(BIN)/python examples/demo.py

test: .venv/dev.stamp $(NODE_PACKAGES)
	$(BIN)/pytest -n auto -q

lint: .venv/dev.stamp
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict src
	$(BIN)/lint-imports

# Pins what the environment holds now. Run it after changing a dependency.
constraints:
	$(BIN)/python -m pip list --format=freeze --exclude-editable --exclude pip --exclude setuptools > constraints.txt

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/demo.stamp: Makefile pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) -e . openai
	touch $@

.venv/dev.stamp: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) -e '.[dev]'
	touch $@

$(NODE_EXAMPLE)/node_modules/.stamp: $(NODE_EXAMPLE)/package.json
	cd $(NODE_EXAMPLE) && npm install --silent --no-audit --no-fund --ignore-scripts
	touch $@
