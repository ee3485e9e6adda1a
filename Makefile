# Needs Python 3.11 or 3.12, and make. Every target but `gpu` installs into .venv first.
# Each is run, since pyenv leaves a command on the path for a version that is not active.
PYTHON ?= $(shell for each in python3.11 python3.12 python3; do $$each -c '' 2>/dev/null && echo $$each && break; done)
BIN := .venv/bin
INSTALL := $(BIN)/uv pip install --quiet --python $(BIN)/python --compile-bytecode -c constraints.txt
INSTALLED := .venv/.installed

# The shell reads SOURCE from its environment, so that no file name is taken for a command.
export JEGAL_SOURCE := $(value SOURCE)

.PHONY: demo run test test-long gpu quick lint install tools stack stack-down compose image-check

demo: $(INSTALLED)
	$(BIN)/jegal demo $(ARGS)

run: $(INSTALLED)
	@test -n "$$JEGAL_SOURCE" || { echo "usage: make run SOURCE=folder-or-manifest [ARGS='--preset small']" >&2; exit 2; }
	$(BIN)/jegal run $(ARGS) -- "$$JEGAL_SOURCE"

test: $(INSTALLED)
	$(BIN)/pytest $(ARGS)

test-long: $(INSTALLED)
	$(BIN)/pytest -m "long or nodes" $(ARGS)

# Installs nothing. It takes the host's python3, which has its torch, unless PYTHON is given.
gpu:
	$(if $(filter file,$(origin PYTHON)),python3,$(PYTHON)) benchmarks/gpu.py $(ARGS)

quick: $(INSTALLED)
	OMP_NUM_THREADS=1 $(BIN)/pytest -m "not slow" -n logical --maxprocesses 4 --dist worksteal $(ARGS)

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

install: $(INSTALLED)

# The servers that `make stack` and the tests start. Needs micromamba.
tools: .tools/.installed

stack: $(INSTALLED)
	$(BIN)/python infra/stack.py up $(ARGS)

stack-down: $(INSTALLED)
	$(BIN)/python infra/stack.py down $(ARGS)

compose: infra/.env
	docker compose -f infra/compose.yaml up --build --wait

# Builds the image without Docker, and runs the jobs in it. See infra/check_image.py for its needs.
image-check: $(INSTALLED) tools
	$(BIN)/python -m infra.check_image $(ARGS)

infra/.env:
	umask 077 && infra/secrets.sh > $@

.tools/.installed: infra/tools.txt
	micromamba $(if $(wildcard .tools/conda-meta),install,create) -y -q -p ./.tools -c conda-forge -f $<
	touch $@

$(INSTALLED): pyproject.toml constraints.txt
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet uv
	$(INSTALL) -e '.[dev]'
	@# MediaPipe asks for the OpenCV build that needs libGL, which servers lack. Use the headless one.
	$(INSTALL) --no-deps --reinstall opencv-contrib-python-headless
	touch $@
