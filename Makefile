PYTHON ?= python3
BIN := .venv/bin
KERNELS := $(wildcard src/netwright/csrc/*.[ch])
# Whole files go to each worker, because a file's tests share what they train.
PYTEST_OPTIONS ?= -q -n 2 --dist loadfile
# `make lock` keeps this release. A new one changes the speeds that the manual gives, and is a large download.
TORCH := torch==2.13.0

.PHONY: demo test test-oracle test-newest test-oldest lint install lock

demo: install
	$(BIN)/python examples/demo.py demo

test: install
	$(BIN)/pytest $(PYTEST_OPTIONS)

test-oracle: install
	$(BIN)/pytest -q -m oracle

test-newest test-oldest: test-%: install
	$(BIN)/python .ci/other_versions.py $* $(PYTEST_OPTIONS)

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

install: .venv/installed

.venv/installed: pyproject.toml setup.py constraints.txt $(KERNELS)
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	$(BIN)/python -m compileall -q src
	touch $@

# Pins every package, for all platforms. Add UPGRADE=--upgrade to move the pins that still fit, too.
lock:
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	test -x $(BIN)/uv || $(BIN)/pip install --quiet uv
	echo '$(TORCH)' | $(BIN)/uv pip compile pyproject.toml - --extra dev --universal --python-version 3.11 $(UPGRADE) \
		--quiet --no-annotate --custom-compile-command 'make lock' --output-file constraints.txt
