# A front for CMake. For example: make test BUILD=build-asan CMAKE_FLAGS=-DFERRY_SANITIZE=address
BUILD ?= build
JOBS ?= $(shell nproc)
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
	$(CONFIGURE) -DFERRY_TESTS=ON
	$(COMPILE)
	cd $(BUILD) && ctest --parallel $(JOBS) --output-on-failure $(ARGS)

lint:
	@scripts/install-packages build pocl test lint
	$(CONFIGURE) -DFERRY_TESTS=ON
	scripts/lint $(BUILD) $(ARGS)

clean:
	rm -rf $(BUILD)
