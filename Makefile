# A front for CMake. For example: make test BUILD=build-asan CMAKE_FLAGS=-DFERRY_SANITIZE=address
BUILD ?= build
JOBS ?= $(shell nproc)
TOOLS ?= $(CURDIR)/build-python
CONFIGURE = cmake -S . -B $(BUILD) --log-level=WARNING $(CMAKE_FLAGS)
COMPILE = cmake --build $(BUILD) --parallel $(JOBS)
MAKEFLAGS += --no-print-directory

.PHONY: all run test lint clean

all:
	@scripts/install-packages build
	$(CONFIGURE) -DFERRY_TESTS=OFF
	$(COMPILE)

run: all
	@scripts/run-bench $(BUILD)/gpuferry $(ARGS)

test:
	@scripts/install-packages build pocl test
	@scripts/python-tools $(TOOLS)
	$(CONFIGURE) -DFERRY_TESTS=ON -DFERRY_PYTHON=$(TOOLS)/bin/python
	$(COMPILE)
	cd $(BUILD) && ctest --parallel $(JOBS) --output-on-failure $(ARGS)

lint:
	@scripts/install-packages build pocl test lint
	@scripts/python-tools $(TOOLS)
	$(CONFIGURE) -DFERRY_TESTS=ON
	$(COMPILE) --target gpuferry
	scripts/abi check $(BUILD)/libgpuferry.so
	$(TOOLS)/bin/python -m ruff check --no-cache .
	$(TOOLS)/bin/python -m ruff format --no-cache --check .
	$(TOOLS)/bin/python -m mypy --cache-dir $(BUILD)/mypy
	scripts/lint $(BUILD) $(ARGS)

clean:
	rm -rf $(BUILD)
