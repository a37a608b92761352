# One command for each chore. Each installs what it needs: Debian's packages, and Python's in .venv.

define HELP
make demo     build, then run the examples in the simulator
make setup    build, and leave Tegula with its test dependencies in .venv
make test     run the lit, unit and Python tests; with DEVICE=cuda, on the GPU
make lint     check the format, and run clang-tidy, ruff and mypy
make format   rewrite the sources in the project's format
make sanitize run the lit and unit tests under ASan and UBSan
make fuzz     fuzz each parser for DURATION seconds
make wheel    leave a manylinux wheel in dist/, for PYTHON (python3 by default)
make clean    remove what these have built
endef

PYTHON ?= python3
JOBS ?= $(shell nproc)
DURATION ?= 60
# Read when build/ is first made. Wheels have none.
ASSERTIONS ?= ON
export PYTHON

BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check
# Installs the Python sources in place, with no list of them to go stale when one moves.
# The native module comes from build/.
PIP_EDITABLE := $(PIP) --config-settings wheel.cmake=false \
  --config-settings editable.mode=inplace --editable
CXX_SOURCES = $(shell find cmake examples include lib python test tools -name '*.cpp' -o -name '*.[ch]')

.PHONY: help build demo setup test test-lit test-unit test-python lint format sanitize fuzz wheel clean
.NOTPARALLEL:

help:
	@:$(info $(HELP))

.venv/.basic: pyproject.toml third_party/install-debian.sh
	third_party/install-debian.sh build
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(PIP) --upgrade pip 'pybind11>=3.0,<4'
	$(PIP_EDITABLE) .
	touch $@

.venv/.complete: .venv/.basic
	third_party/install-debian.sh all
	$(PIP_EDITABLE) '.[dev]'
	touch $@

CONFIGURE = cmake -S . -G Ninja -DPython_EXECUTABLE="$(CURDIR)/$(BIN)/python" \
  -DTEGULA_ASSERTIONS=$(ASSERTIONS)

build/build.ninja: | .venv/.basic
	$(CONFIGURE) -B build

build: .venv/.basic build/build.ninja
	ninja -C build -j $(JOBS)

demo: build
	for example in softmax matmul attention; do $(BIN)/python examples/$$example.py || exit; done

setup: .venv/.complete build

test: test-lit test-unit test-python

test-lit: setup
	$(BIN)/lit --succinct --verbose -j $(JOBS) build/test/lit

test-unit: setup
	ninja -C build -j $(JOBS) unit-tests
	ctest --test-dir build -j $(JOBS) --output-on-failure

test-python: setup
	$(BIN)/python -m pytest --quiet -n $(JOBS) --dist worksteal
ifneq ($(DEVICE),cuda)
	$(BIN)/python -m pytest --quiet -n $(JOBS) --dist worksteal \
	  test/witnesses test/simulator test/explain
	TEGULA_TARGET=gfx942 $(BIN)/python -m pytest --quiet -n $(JOBS) --dist worksteal \
	  test/python/language test/python/cases test/python/random_kernels
endif
	$(BIN)/python -m pytest --quiet -n $(JOBS) test/driver

lint: setup
	$(BIN)/ruff format --check
	$(BIN)/ruff check
	$(BIN)/mypy
	@echo clang-format && clang-format-22 --dry-run --Werror $(CXX_SOURCES)
	@echo clang-tidy && printf '%s\n' $(filter %.cpp,$(CXX_SOURCES)) | \
	  xargs -n 1 -P $(JOBS) clang-tidy-22 --quiet -p build

format: .venv/.complete
	$(BIN)/ruff check --fix-only --quiet
	$(BIN)/ruff format
	@clang-format-22 -i $(CXX_SOURCES)

# LLVM's own archives are not instrumented, which the options of ASan allow for.
SANITIZED := build/sanitized
SANITIZERS := -fsanitize=address,undefined,fuzzer-no-link -fno-sanitize=vptr -fno-sanitize-recover=all
sanitize fuzz: export ASAN_OPTIONS := allow_user_poisoning=0:detect_container_overflow=0

$(SANITIZED)/build.ninja: | .venv/.complete
	$(CONFIGURE) -B $(SANITIZED) -DCMAKE_CXX_FLAGS_RELEASE="-DNDEBUG -gline-tables-only $(SANITIZERS)"

sanitize: $(SANITIZED)/build.ninja
	ninja -C $(SANITIZED) -j $(JOBS) tegula-opt unit-tests
	$(BIN)/lit --succinct --verbose -j $(JOBS) $(SANITIZED)/test/lit
	ctest --test-dir $(SANITIZED) -j $(JOBS) --output-on-failure

FUZZ = mkdir -p $(SANITIZED)/$(1) && $(SANITIZED)/bin/$(1) -max_total_time=$(DURATION) \
  -artifact_prefix=$(SANITIZED)/ $(SANITIZED)/$(1) $(2)

fuzz: build $(SANITIZED)/build.ninja
	ninja -C $(SANITIZED) -j $(JOBS) PlanFuzzer IRFuzzer
	$(call FUZZ,PlanFuzzer,test/fuzz/plans)
	$(call FUZZ,IRFuzzer,test/lit)
	$(PIP) atheris
	$(BIN)/python test/fuzz/python_parsers.py -max_total_time=$(DURATION) -artifact_prefix=$(SANITIZED)/

WHEEL_TOOLS := build/wheel-tools

$(WHEEL_TOOLS)/bin/auditwheel:
	$(PYTHON) -m venv $(WHEEL_TOOLS)
	$(WHEEL_TOOLS)/bin/python -m pip install --quiet --disable-pip-version-check auditwheel patchelf

# auditwheel fails if the module asks for more than the tag promises.
wheel:
	third_party/install-debian.sh build
	$(MAKE) $(WHEEL_TOOLS)/bin/auditwheel
	rm -rf build/unchecked
	$(PYTHON) -m pip wheel --no-deps --wheel-dir build/unchecked .
	PATH="$(CURDIR)/$(WHEEL_TOOLS)/bin:$$PATH" auditwheel repair --plat manylinux_2_34_x86_64 \
	  --only-plat --wheel-dir dist build/unchecked/*.whl

clean:
	rm -rf build dist .venv python/tegula/_native.*.so python/tegula/sdk
