PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PETSC := .petsc
OLDEST := .oldest
PACKAGES := .packages
INSTALL = $(BIN)/uv pip install --quiet --constraint constraints.txt

# Hundreds of processes import the same modules.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-oldest test-browser test-petsc test-installs test-all lint docs petsc benchmarks

demo: $(VENV)/.library
	$(BIN)/precondor solve data/examples/convection.mtx

test: $(VENV)/.dev $(VENV)/scikit-fem
	$(BIN)/pytest --numprocesses 2 --dist loadfile

# The library beside NumPy 1.26 and SciPy 1.13, without its extras, and the recipes inside their packages.
test-oldest: $(OLDEST)/.ready
	$(OLDEST)/bin/pytest --numprocesses 2 --dist loadfile --library -m 'not browser and not petsc'

# Needs chromium on the PATH.
test-browser: $(VENV)/.dev
	$(BIN)/pytest -m browser tests/test_page.py

# Needs micromamba on the PATH.
test-petsc: petsc
	$(PETSC)/bin/python -m pytest -m petsc tests/test_petsc*.py

# From a wheel, from a git URL, and by the Dockerfile's commands. It installs the last commit.
test-installs: $(BIN)/uv
	bash .ci/installs

test-all: test test-oldest test-browser test-petsc test-installs

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(VENV)/.dev
	$(BIN)/mkdocs build --strict --quiet

petsc: $(PETSC)/.ready

# Every figure of the manual, in about an hour. ARGS narrows it, as in ARGS='batches patched'.
benchmarks: $(VENV)/.dev $(PETSC)/.applications $(PACKAGES)/.ready
	$(BIN)/python -m benchmarks $(ARGS)

$(BIN)/uv:
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --constraint constraints.txt uv

$(VENV)/.library: pyproject.toml constraints.txt | $(BIN)/uv
	$(INSTALL) --python $(BIN)/python --editable .
	touch $@

# PyTorch comes through pip, so that a CPU build that pip is configured to find is taken.
$(VENV)/.dev: pyproject.toml constraints.txt | $(BIN)/uv
	$(BIN)/python -m pip install --quiet --no-compile --no-deps --constraint constraints.txt torch
	$(INSTALL) --python $(BIN)/python --editable '.[dev]'
	touch $@

# The last release of scikit-fem that comes with its tests.
$(VENV)/scikit-fem: | $(BIN)/uv
	$(BIN)/python -m pip download --quiet --no-deps --no-binary scikit-fem --dest $(VENV) scikit-fem==9.1.1
	mkdir $@ && tar --extract --strip-components 1 --directory $@ --file $(VENV)/scikit_fem-9.1.1.tar.gz

$(OLDEST)/.ready: pyproject.toml constraints-oldest.txt | $(BIN)/uv
	$(BIN)/uv venv --quiet --allow-existing --python $(BIN)/python $(OLDEST)
	$(BIN)/uv pip install --quiet --python $(OLDEST)/bin/python --constraint constraints-oldest.txt \
		--editable . fipy hypothesis ngsolve pandapower pyamg pytest pytest-timeout pytest-xdist scikit-fem
	touch $@

$(PACKAGES)/.ready: pyproject.toml | $(BIN)/uv
	$(BIN)/uv venv --quiet --allow-existing --python $(BIN)/python $(PACKAGES)
	$(BIN)/uv pip install --quiet --python $(PACKAGES)/bin/python --editable . \
		fipy lapy networkx pandapower 'pandas<3' pybaselines scikit-fem scikit-image scikit-learn simpeg
	touch $@

$(PETSC)/.ready: pyproject.toml constraints.txt | $(BIN)/uv
	micromamba create --quiet --yes --prefix $(abspath $(PETSC)) --channel conda-forge python=3.11 petsc4py mpi4py 'mumps-mpi=5.8'
	$(INSTALL) --python $(PETSC)/bin/python --editable '.[label]' pyamg pytest pytest-timeout
	touch $@

$(PETSC)/.applications: $(PETSC)/.ready
	micromamba install --quiet --yes --freeze-installed --prefix $(abspath $(PETSC)) --channel conda-forge 'scikit-sparse=0.4'
	$(PETSC)/bin/python -m pip install --quiet --no-compile --no-deps --constraint constraints.txt torch
	$(INSTALL) --python $(PETSC)/bin/python fipy mkl ngsolve pandapower rslab torch
	touch $@
