PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin
OLDEST ?= .venv-oldest
CORE_TESTS = kernels solvers marginals interop structure annotators files masks saved_files saved_classifiers display

.PHONY: demo lab test test-slow test-browser test-oldest lint docs notebooks

demo: $(VENV)/base
	$(BIN)/pyramids demo

lab: $(VENV)/lab
	$(BIN)/jupyter lab notebooks

test: $(VENV)/test
	$(BIN)/pytest -n 2 -m 'not slow'

# The notebooks, worker processes, Dask and the real DINOv2 network.
test-slow: $(VENV)/test
	$(BIN)/pytest -n 2 -m slow

# The explorer, driven with the mouse through JupyterLab. Needs chromium on the PATH.
test-browser: $(VENV)/browser-test
	$(BIN)/pytest tests/browser

# The core tests with each dependency at its lower bound, and with every index in a kernel checked.
test-oldest: $(OLDEST)/test
	NUMBA_BOUNDSCHECK=1 $(OLDEST)/bin/pytest -n 2 $(CORE_TESTS:%=tests/test_%.py)

lint: $(VENV)/test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(VENV)/base
	$(BIN)/python docs/build_api.py

notebooks: $(VENV)/test
	$(BIN)/jupyter execute --inplace notebooks/*.ipynb

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

$(VENV)/base: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	touch $@

$(VENV)/lab $(VENV)/browser-test: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable '.[$(@F)]'
	touch $@

$(VENV)/test: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable '.[test,lint]'
	touch $@ $(VENV)/base

$(OLDEST)/test: pyproject.toml .ci/lower_bounds.py
	$(PYTHON) -m venv $(OLDEST)
	$(OLDEST)/bin/python .ci/lower_bounds.py > $(OLDEST)/bounds.txt
	$(OLDEST)/bin/pip install --quiet --no-compile --constraint $(OLDEST)/bounds.txt --editable '.[test]'
	touch $@
