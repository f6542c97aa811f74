# Each target sets up what it needs in .venv, at the versions in constraints.txt.
PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt
PYTEST := $(BIN)/pytest --quiet --numprocesses=2 --dist=loadgroup

.PHONY: demo laws prove test bench

demo: .venv/has-demo
	$(BIN)/python examples/train_digits.py

laws: .venv/has-laws
	$(BIN)/pytest --quiet proofs_as_tests $(ARGS)

# The one target that needs Lean.
prove: .venv/has-laws
	@command -v lean >/dev/null && command -v lake >/dev/null || { \
		echo "make prove needs lean and lake of $$(cat proofs_as_tests/lean/lean-toolchain) on the PATH."; \
		echo "Install elan, or lean4 from conda-forge; docs/lean.md has the commands."; exit 1; }
	cd proofs_as_tests/lean && lake build
	$(BIN)/pytest --quiet proofs_as_tests/against_lean proofs_as_tests/test_lean_*.py $(ARGS)

# PyTorch's tests fork workers, so they run apart from the tests that start JAX's threads.
test: .venv/has-test
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy --strict
	$(BIN)/pyright
	$(BIN)/lint-imports --no-logo
	$(PYTEST) --ignore=tests/pytorch
	$(PYTEST) tests/pytorch

bench: .venv/has-bench
	$(BIN)/python -m benchmarks $(ARGS)

.venv/ready: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(INSTALL) pip
	$(INSTALL) --build-constraint constraints.txt --editable .
	touch $@

.venv/has-%: .venv/ready
	$(INSTALL) --group $*
	touch $@
