PYTHON ?= python3
OUT ?= runs/demo

BIN := .venv/bin
READY := .venv/.ready
PIP := $(BIN)/python -m pip install --quiet --constraint constraints.txt
TORCH := $(shell grep '^torch==' constraints.txt)

.PHONY: run test slow manual notebooks lint reference bench gpu-check

run: $(READY)
	$(BIN)/meanfield run $(STUDY) --out $(OUT)

test: $(READY)
	$(BIN)/python -m pytest --numprocesses 2 --dist loadfile

slow: $(READY)
	$(BIN)/python -m pytest --numprocesses 2 -m slow

manual: $(READY)
	$(BIN)/python -m pytest --numprocesses 2 -m manual tests/manual

notebooks: $(READY)
	$(BIN)/jupyter-execute notebooks/*.ipynb

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

reference: $(READY)
	$(BIN)/python -m docs.make_reference

bench: $(READY)
	$(BIN)/python -m benchmarks $(GROUPS)

# With the Python at hand, whose JAX knows the GPU. It installs nothing.
gpu-check:
	$(if $(wildcard $(READY)),$(BIN)/python,$(PYTHON)) -m benchmarks.gpu_check

# On Linux, torch's default build brings gigabytes of CUDA that are of no use without a GPU.
$(READY): pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or newer is needed. Name one, as in: make PYTHON=python3.12")'
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	@echo "Installing into .venv, which takes a few minutes the first time."
	@if [ "$$(uname -s)" = Linux ] && ! nvidia-smi >/dev/null 2>&1; then \
		$(PIP) --no-deps '$(TORCH)+cpu' 2>/dev/null || \
		echo "pip finds no CPU build of torch, and takes the default one, of several GB. See docs/development.md."; \
	fi
	$(PIP) --editable '.[local,api,ray,groups,dev]'
	$(BIN)/python -m compileall -q meanfield collect
	touch $@
