# Each target sets up what it needs in VENV, at the versions in constraints.txt.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PIP := $(BIN)/python -m pip install --quiet --no-compile --root-user-action=ignore
INSTALL := $(PIP) --constraint $(VENV)/pins.txt
PYTEST := $(BIN)/pytest --quiet --numprocesses=2 --dist=loadgroup

# pip compiles nothing, so Python must keep the bytecode of what is imported.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo laws prove test lint pytest test-3.14 test-oldest bench

demo: $(VENV)/has-demo
	$(BIN)/python examples/train_digits.py

laws: $(VENV)/has-laws
	$(BIN)/pytest --quiet proofs_as_tests $(ARGS)

# The one target that needs Lean.
prove: $(VENV)/has-laws
	@command -v lean >/dev/null && command -v lake >/dev/null || { \
		echo "make prove needs lean and lake of $$(cat proofs_as_tests/lean/lean-toolchain) on the PATH."; \
		echo "Install elan, or lean4 from conda-forge; docs/lean.md has the commands."; exit 1; }
	cd proofs_as_tests/lean && lake build
	$(BIN)/pytest --quiet proofs_as_tests/against_lean proofs_as_tests/test_lean_*.py $(ARGS)

test: lint pytest

lint: $(VENV)/has-test
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy --strict
	$(BIN)/pyright --pythonpath $(BIN)/python
	$(BIN)/lint-imports --no-logo

# PyTorch's tests fork workers, so they run apart from the tests that start JAX's threads.
pytest: $(VENV)/has-test
	$(PYTEST) --ignore=tests/pytorch $(ARGS)
	$(PYTEST) tests/pytorch $(ARGS)

test-3.14:
	$(MAKE) pytest VENV=.venv-3.14

test-oldest:
	$(MAKE) pytest .venv-oldest/too-old VENV=.venv-oldest ARGS='$(NOT_AT_THE_FLOORS)'
	PYTHONPATH=.venv-oldest/too-old .venv-oldest/bin/pytest --quiet tests/too_old.py

# The examples and the tests of scale are slow, and Zarr 2 cannot open what Zarr 3 pickled.
NOT_AT_THE_FLOORS := --ignore=tests/test_examples.py --ignore=tests/test_scale.py \
	-k "not (test_a_rarer_stored_pickle and zarr)"

bench: $(VENV)/has-bench
	$(BIN)/python -m benchmarks $(ARGS)

$(VENV)/has-%: $(VENV)/ready
	$(INSTALL) --group $*
	touch $@

$(VENV)/too-old: $(VENV)/ready
	rm -rf $@
	$(PIP) --no-deps --group too-old --target $@

# In .venv-NAME, a version in constraints-NAME.txt outranks that in constraints.txt.
PINS := $(wildcard $(VENV:.venv-%=constraints-%).txt) constraints.txt

$(VENV)/ready: pyproject.toml $(PINS) | $(BIN)/python
	awk -F== '!pinned[$$1]++' $(PINS) > $(VENV)/pins.txt
	$(INSTALL) pip
	$(INSTALL) --build-constraint $(VENV)/pins.txt --editable .
	touch $@

%/bin/python:
	$(PYTHON) -m venv $*

# conda-forge has the other Python, and builds of PyTorch without CUDA's several GB.
CONDA := micromamba create --yes --quiet --override-channels --channel conda-forge

.venv-3.14/bin/python:
	$(CONDA) --prefix ./.venv-3.14 pip python=3.14 'pytorch=2.10.0=cpu_generic*'

.venv-oldest/bin/python:
	$(CONDA) --prefix ./.venv-oldest pip python=3.11 'pytorch=2.6.0=cpu_generic*'

.PRECIOUS: %/bin/python
