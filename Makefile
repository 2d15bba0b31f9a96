PYTHON ?= python3
BIN := .venv/bin

.PHONY: setup demo test tutorials

setup: .venv/installed

# torch goes first, so that no other package's range pulls in a different build of it.
.venv/installed: pyproject.toml constraints.txt $(wildcard pyro_bnstruct/compiled/*.[ch])
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt torch==2.13.0
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[dev]"
	touch $@

demo: setup
	$(BIN)/python tutorials/demo.py

test: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2

tutorials: setup
	$(BIN)/jupyter-execute --inplace tutorials/*.ipynb
