PYTHON ?= python3
BIN := .venv/bin
SITE := 'import sysconfig; print(sysconfig.get_path("purelib"))'

.PHONY: demo test test-slow test-nautilus lint install install-dev

# Each demo writes a folder of its own, because a run is never overwritten.
demo: install
	$(BIN)/isv-agent train --out "runs/demo-$$(date +%Y%m%d-%H%M%S)" --train.folds=2 --train.seeds=1 --train.steps=500k

test: .venv/.installed-test
	OMP_NUM_THREADS=1 $(BIN)/python -m pytest -m "not slow" -n auto --maxprocesses 4 --dist loadfile

test-slow: install-dev
	$(BIN)/python -m pytest -m "slow and not gpu and not nautilus"

# NautilusTrader needs an older pandas. It gets an environment of its own, which sees the rest of .venv.
test-nautilus: install-dev
	$(BIN)/python -m venv .venv/nautilus
	$(BIN)/python -c $(SITE) > "$$(.venv/nautilus/bin/python -c $(SITE))/outer.pth"
	.venv/nautilus/bin/pip install nautilus_trader==1.221.0
	.venv/nautilus/bin/python -c 'import examples.nautilus_strategy'
	.venv/nautilus/bin/python -m pytest -m nautilus tests/examples

lint: install-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

install: .venv/.installed

install-dev: .venv/.installed-dev

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or later is needed: try make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install -e .
	@touch $@

.venv/.installed-%: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install -e ".[$*]"
	@touch $@ .venv/.installed
