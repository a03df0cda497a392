PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-floors lint clean

# torch is named first so that the tested release is the one installed. numpy is named last because
# mistral-common, which one test needs, would hold it below the release that users get.
.venv/ready: pyproject.toml
	test -d .venv || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet torch==2.13.0
	$(BIN)/pip install --quiet --editable ".[dev]"
	$(BIN)/pip install --quiet --upgrade --no-warn-conflicts numpy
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

# Each dependency at the oldest release that pyproject.toml admits. If PYTHON has torch's, it is not downloaded again.
test-floors:
	$(PYTHON) -m venv --clear --system-site-packages build/floors
	sed -nE 's/^(.* = \[| +)"([a-z0-9.]+)(\[[a-z]+\])?>=([0-9.]+).*/\2==\4/p' pyproject.toml > build/floors/pins.txt
	build/floors/bin/pip install --quiet --constraint build/floors/pins.txt --editable ".[dev]"
	build/floors/bin/python -m pytest $(TESTS)

clean:
	rm -rf .venv build lightning_logs
