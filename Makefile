# Every target sets up what it needs in .venv. Only Python 3.11+ and make are assumed.
PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/uv pip install --quiet --python $(BIN)/python --compile-bytecode
# More workers than a small machine has cores, since tests often wait.
PYTEST := $(BIN)/pytest --quiet -rs --numprocesses 3 --dist loadfile
# Or each process that a test or a benchmark starts would compile our source again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test stress lint bench requirements

demo: .venv/installed
	$(BIN)/tinsmith demo $(ARGS)

test: .venv/installed-test
	$(PYTEST) -m "not stress" $(ARGS)

stress: .venv/installed-test
	$(PYTEST) -m stress $(ARGS)

lint: .venv/installed-lint
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/deno lint
	$(BIN)/deno fmt --check
	$(BIN)/deno check sandbox/tinsmith_sandbox/runner/main.js
	$(BIN)/deno check --config .ci/deno.browser.json server/tinsmith/web/static/*.js

bench: .venv/installed-test .venv/installed-bench
	$(BIN)/python -m bench $(ARGS)

# Keeps the pins that still fit. ARGS=--upgrade moves them all.
requirements: | $(BIN)/uv
	$(BIN)/uv pip compile --quiet pyproject.toml --extra otel --group build --universal --python-version 3.11 \
		--generate-hashes --no-annotate --custom-compile-command "make requirements" --output-file requirements.txt $(ARGS)

$(BIN)/uv:
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --disable-pip-version-check uv

.venv/installed: pyproject.toml | $(BIN)/uv
	$(INSTALL) --editable .
	@touch $@

.venv/installed-%: .venv/installed
	$(INSTALL) --editable ".[otel]" --group $*
	@touch $@
