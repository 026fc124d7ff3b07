PYTHON ?= python3
BIN := .venv/bin
PIP_INSTALL := -m pip install --quiet --disable-pip-version-check
SITE_READY := .venv/site-ready
READY := .venv/ready

.PHONY: site test lint notebooks keywords bench coverage

site: $(SITE_READY)
	$(BIN)/evalreport build

test: $(READY)
	$(BIN)/pytest -n auto --dist loadfile $(PYTEST_OPTIONS)

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Stores fresh outputs in the book's notebooks, which are what nbval compares against.
notebooks: $(READY)
	$(BIN)/python tools/refresh_notebooks.py

keywords: $(READY)
	$(BIN)/python tools/write_keywords.py

bench: $(READY) .venv-peers/ready .venv-peers-3.14/ready
	$(BIN)/python -m benchmarks.speed
	$(BIN)/python -m benchmarks.votes speed
	$(BIN)/python -m benchmarks.slice_discovery speed

coverage: $(READY) .venv-peers/ready .venv-peers-3.14/ready
	$(BIN)/python -m benchmarks.false_ships
	$(BIN)/python -m benchmarks.skewed_costs
	$(BIN)/python -m benchmarks.selection
	$(BIN)/python -m benchmarks.differences
	$(BIN)/python -m benchmarks.unpaired
	$(BIN)/python -m benchmarks.stopping
	$(BIN)/python -m benchmarks.trends
	$(BIN)/python -m benchmarks.slice_discovery
	$(BIN)/python -m benchmarks.plan_power
	$(BIN)/python -m benchmarks.coverage_measures
	$(BIN)/python -m benchmarks.judge_labels .venv-peers-3.14/bin/python
	$(BIN)/python -m benchmarks.votes coverage

# The lock is a constraints file here, so that each target installs only what it needs.
$(SITE_READY): requirements.txt pyproject.toml
	@echo "Installing evalreport into .venv"
	@$(PYTHON) -m venv --clear .venv
	@$(BIN)/python $(PIP_INSTALL) --constraint requirements.txt --editable .
	@$(BIN)/python -m compileall -q evalreport
	@touch $@

$(READY): $(SITE_READY)
	@echo "Installing the test and lint tools into .venv"
	@$(BIN)/python $(PIP_INSTALL) --requirement requirements.txt
	@touch $@

.venv-peers/ready: benchmarks/peers.txt
	$(PYTHON) -m venv --clear .venv-peers
	.venv-peers/bin/python $(PIP_INSTALL) --requirement $<
	touch $@

# arena-rank pins a NumPy release that has no wheel for Python 3.15.
.venv-peers-3.14/ready: benchmarks/peers-3.14.txt
	python3.14 -m venv --clear .venv-peers-3.14
	.venv-peers-3.14/bin/python $(PIP_INSTALL) --requirement $<
	touch $@
