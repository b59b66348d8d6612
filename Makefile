# `make demo` and `make test` each set up all that they need, in .venv.
PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/installed
BUILD_INPUTS := pyproject.toml constraints.txt CMakeLists.txt \
	$(wildcard configs/* data_manifests/* langsplat_st/raster/kernels/*.h langsplat_st/raster/kernels/cpu/*)

.PHONY: demo test lint install gpu-check

demo: $(INSTALLED)
	$(BIN)/langsplat-st demo $(ARGS)

test: $(INSTALLED)
	$(BIN)/pytest $(ARGS)

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

install: $(INSTALLED)

$(INSTALLED): $(BUILD_INPUTS)
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or newer is needed: make PYTHON=python3.11")'
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --constraint constraints.txt --editable '.[dev]'
	touch $@

# Installs and compiles nothing of ours: $(PYTHON) needs only torch, numpy, pytest, cuda-bindings and gsplat.
gpu-check:
	$(PYTHON) -c 'import sys, torch; sys.exit(not torch.cuda.is_available() and "torch sees no CUDA GPU")'
	$(PYTHON) -m pytest tests/raster -m gpu; tests=$$?; $(PYTHON) -m benchmarks.raster cuda && exit $$tests
