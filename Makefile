# Every target sets up what it needs in .venv. Only Python 3.11 or later, git and make are assumed.

PYTHON ?= $(shell for python in python3 python3.13 python3.12 python3.11 python3.14 python; do \
	$$python -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null \
	&& echo $$python && break; done)
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt --editable
JOBS ?= auto
FIRST ?= 0
COUNT ?= 2000

# Most tests start Python processes, and without bytecode each takes about three times as long.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test twin lint benchmark constraints

demo: .venv/.demo
	@PATH="$(CURDIR)/$(BIN):$$PATH" scaffold demo
	@echo "To repeat these commands, first run: . $(BIN)/activate"

test: .venv/.dev
	@$(BIN)/python -m compileall -q scaffolder
	$(BIN)/pytest --numprocesses $(JOBS) --dist worksteal

# Random apps, each held against a plain run.
twin: .venv/.dev
	cd tests && ../$(BIN)/python -m twin --first $(FIRST) --count $(COUNT) --jobs $(JOBS)

lint: .venv/.dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache --no-logo

# The peers get an environment of their own, so that tests do not depend on them.
benchmark: .venv-bench/.ready
	.venv-bench/bin/python benchmarks/side_by_side.py $(addprefix --promptfoo ,$(PROMPTFOO))
	.venv-bench/bin/python benchmarks/stages.py
	.venv-bench/bin/python benchmarks/dollars.py
	.venv-bench/bin/python benchmarks/commands.py
	.venv-bench/bin/python benchmarks/recording.py
	.venv-bench/bin/python benchmarks/environments.py
	.venv-bench/bin/python benchmarks/node_app.py $(PROMPTFOO)

# Pins what pyproject.toml newly needs. Delete constraints.txt's lines to upgrade them.
constraints: .venv/.dev
	$(BIN)/uv pip compile pyproject.toml --quiet --all-extras --universal --python-version 3.11 \
		--no-header --no-annotate --output-file constraints.txt

$(BIN)/pip:
	$(or $(PYTHON),$(error Python 3.11 or later was not found: run `make PYTHON=PATH`)) -m venv .venv

.venv-bench/.ready: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/python -m venv .venv-bench
	.venv-bench/bin/pip install --quiet --constraint constraints.txt --editable '.[bench]'
	@touch $@

.venv/.demo: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) '.[demo]'
	@touch $@

.venv/.dev: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) '.[demo,dev,mipro]'
	@touch $@ .venv/.demo
