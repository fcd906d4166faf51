PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check -c constraints.txt
ROOT_BIN ?= $(abspath .root/bin)

.PHONY: demo install install-test install-root test lint test-root benchmark clean

demo: install
	$(BIN)/hepsel demo -o demo

install: .venv/.installed
install-test: .venv/.installed-test
install-root: $(ROOT_BIN)/root

test: lint
	$(BIN)/pytest -n 2 --dist loadfile -m "not root"

lint: .venv/.installed-test
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

test-root: .venv/.installed-test $(ROOT_BIN)/root
	HEPSEL_ROOT_BIN=$(ROOT_BIN) $(BIN)/pytest -m root

# dspeed needs a newer h5py than TensorFlow asks for, so it is installed without the constraints.
benchmark: .venv/.installed-test
	$(BIN)/python -m pip install --quiet "dspeed>=2.4" deflate
	$(BIN)/python benchmarks/run.py

clean:
	rm -rf .venv .root demo

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) -e .
	$(BIN)/python -m compileall -q hepsel plugins
	touch $@

.venv/.installed-test: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) -e ".[test]"
	$(BIN)/python -m compileall -q hepsel plugins
	touch $@ .venv/.installed

$(abspath .root/bin)/root:
	micromamba create --yes --quiet --prefix $(abspath .root) --channel conda-forge root_base
