# `make demo` and `make test` each set up all that they need, in .venv.
PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/installed
HEADSET := .venv/node_modules/iwer
BUILD_INPUTS := pyproject.toml constraints.txt CMakeLists.txt \
	$(wildcard configs/* data_manifests/* langsplat_st/raster/kernels/*.h langsplat_st/raster/kernels/cpu/*)

# The pinned torch has no CUDA on Arm Linux, so a machine of that kind with an NVIDIA GPU gets the newest.
ARM_WITH_GPU := $(and $(filter aarch64,$(shell uname -m)),$(shell command -v nvidia-smi))
PINS := $(if $(ARM_WITH_GPU),,--constraint constraints.txt)

.PHONY: demo test lint docs install gpu-check

demo: $(INSTALLED)
	$(BIN)/langsplat-st demo $(ARGS)

# Most tests keep only one core busy, so two run at once.
test: $(INSTALLED) $(if $(shell command -v npm),$(HEADSET))
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder $(ARGS)

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

docs: $(INSTALLED)
	$(BIN)/mkdocs build --strict --quiet

install: $(INSTALLED)

$(INSTALLED): $(BUILD_INPUTS)
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or newer is needed: make PYTHON=python3.11")'
	@test "$$(uname -sm)" != 'Darwin x86_64' || { echo 'Intel Macs are not supported: torch has no builds for them.'; exit 1; }
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install $(PINS) --editable '.[dev]'
	touch $@

# An emulator of WebXR, for one test.
$(HEADSET): | $(INSTALLED)
	npm install --prefix .venv --no-save --no-audit --no-fund --ignore-scripts iwer@2.5.0

# The GPU's tests and times, in ten minutes. It installs nothing, and uses .venv unless PYTHON is given.
GPU_PYTHON := $(if $(and $(filter file,$(origin PYTHON)),$(wildcard $(INSTALLED))),$(BIN)/python,$(PYTHON))

gpu-check:
	$(GPU_PYTHON) -m benchmarks.gpu_check
