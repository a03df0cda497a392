PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint clean

# torch is named first so that the tested release is the one installed.
.venv/ready: pyproject.toml
	test -d .venv || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet torch==2.13.0
	$(BIN)/pip install --quiet --editable ".[dev]"
	touch $@

demo: .venv/ready
	$(BIN)/litfeed fit --config configs/chat.yaml

lint: .venv/ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache --no-logo

test: lint
	$(BIN)/pytest --numprocesses 2 --dist worksteal

clean:
	rm -rf .venv lightning_logs
