PYTHON ?= python3
BIN := .venv/bin
IMAGE ?= queueworker:0.1.0
# A docker client with no engine behind it builds nothing.
BUILDER ?= $(shell for each in docker podman buildah; do $$each info >/dev/null 2>&1 && echo $$each && break; done)

# pip compiles nothing, as most of what it installs is never imported. The rest is compiled at its first use.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test pytest quick servers image nodes soak bench recovery lint pins docs

demo: .venv/installed
	$(BIN)/queueworker demo $(ARGS)

test: lint pytest

# There are more workers than cores, because many tests wait for a lease or a timeout.
pytest: servers
	$(BIN)/pytest -n 5 $(ARGS)

quick: lint
	$(BIN)/pytest -n 2 -m 'not server' $(ARGS)

servers: .venv/installed
	@$(BIN)/python -c 'from queueworker.sandbox.programs import program; program("etcd")'

image:
	$(or $(BUILDER),$(error Nothing here can build an image: start docker, or install podman or buildah)) build --tag $(IMAGE) $(ARGS) .

nodes: servers
	$(BIN)/python -m tests.nodes $(ARGS)

# Memory is measured as the image has it.
soak bench: export MALLOC_ARENA_MAX ?= 2

soak: .venv/installed
	$(BIN)/python -m tests.faults.soak $(ARGS)

docs: .venv/installed
	$(BIN)/python -m tests.docs.reference

bench: .venv/installed
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[bench]'
	$(BIN)/python -m tests.benchmarks.speed $(ARGS)
	$(BIN)/python -m tests.benchmarks.agents
	$(BIN)/python -m tests.benchmarks.drains
	$(BIN)/python -m tests.benchmarks.night --nodes 500 --visits 250 --seconds 5
	$(BIN)/python -m tests.benchmarks.night
	$(BIN)/python -m tests.benchmarks.history
	for nodes in 500 5000; do $(BIN)/python -m tests.benchmarks.forecast $$nodes || exit; done

recovery: .venv/installed
	$(BIN)/python -m tests.benchmarks.recovery

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Rewrites constraints.txt from what is installed in .venv.
pins:
	$(BIN)/pip freeze --exclude-editable > constraints.txt

.venv/installed: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Python 3.11 or later is needed: try make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --no-compile --constraint constraints.txt --editable '.[sandbox,dev]'
	@touch $@
