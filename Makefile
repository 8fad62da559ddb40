PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin

.PHONY: run test test-unit lint

run: .venv/.run
	$(BIN)/ncf run

# Each module runs in one worker, so its fixtures are built once. The `long_running` modules start first.
test: .venv/.test
	$(BIN)/pytest -n 3 --dist loadfile --no-loadscope-reorder

# The tests that run no pipeline and need no server.
test-unit: .venv/.test
	$(BIN)/pytest tests/unit tests/contract

lint: .venv/.lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

.venv/.run: pyproject.toml constraints.txt
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet -c constraints.txt -e .
	touch $@

# An extra of pyproject.toml: test, lint or benchmark.
.venv/.%: .venv/.run
	$(BIN)/pip install --quiet -c constraints.txt -e ".[$*]"
	touch $@
