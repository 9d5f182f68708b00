PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/pip install --quiet --constraint constraints.txt --editable

.PHONY: demo test lint docs

demo: .venv/core
	$(BIN)/python main.py --params params/exp1.py
	$(BIN)/python main.py --infer --params params/exp1.py

test: .venv/all
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile

lint: .venv/all build/src/newbob
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports --no-cache
	cd build/src && ../../$(BIN)/mypy --config-file ../../pyproject.toml -m newbob -m newbob.main \
		$(foreach package,params models data utils benchmarks examples,-p newbob.$(package))

docs: .venv/core
	$(BIN)/python docs/make_settings.py

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and \
		"newbob needs Python 3.11 or newer, as in: make demo PYTHON=python3.11")'
	$(PYTHON) -m venv .venv

.venv/core: setup.py constraints.txt | $(BIN)/pip
	$(INSTALL) .
	touch $@

.venv/all: setup.py constraints.txt | $(BIN)/pip
	$(INSTALL) ".[all,dev]"
	touch $@ .venv/core

# mypy and editors cannot see through the editable install, so they get a folder called newbob.
build/src/newbob:
	mkdir -p build/src
	ln -s ../.. $@
