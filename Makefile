PYTHON ?= python3
BIN := .venv/bin
KERNELS := $(wildcard src/netwright/csrc/*.[ch])

.PHONY: demo test test-oracle lint install

demo: install
	$(BIN)/python examples/demo.py demo

test: install
	$(BIN)/pytest -q

test-oracle: install
	$(BIN)/pytest -q -m oracle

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
