# A thin front for CMake and Ninja. On Debian, each target installs the packages that it lacks.
PREFIX ?= /usr/local
CMAKE_FLAGS ?=
NINJA_FLAGS ?=
PYTEST_FLAGS ?=
FILES ?=
TARGETS ?=

# Debian's own, because its pytest is not visible from a virtual environment.
PYTHON := /usr/bin/python3
NEED := scripts/need-packages.sh
ENGINES := tests/conformance/engines.sh
CONFIGURE := cmake -S . -G Ninja $(if $(shell command -v ccache),-DCMAKE_CXX_COMPILER_LAUNCHER=ccache)
# clang instruments code in half of g++'s time, and has libFuzzer.
SANITIZED := -DCMAKE_CXX_COMPILER=clang++-16 -DCORDON_SANITIZE=ON -DCMAKE_UNITY_BUILD=ON
export CCACHE_SLOPPINESS := pch_defines,time_macros

.PHONY: all install package demo test test-unit test-e2e test-smoke test-conformance test-lab test-full test-fresh \
	sanitize fuzz soak bench lint format clean configure-tests agents
# Ninja does the parallel work, and two runs of it or of apt would collide.
.NOTPARALLEL:

all:
	@$(NEED) build
	@test -f build/build.ninja -a -z '$(CMAKE_FLAGS)' || \
		$(CONFIGURE) -B build -DCORDON_TESTS=OFF $(CMAKE_FLAGS)
	@ninja -C build $(NINJA_FLAGS)

install: all
	umask 022 && DESTDIR='$(DESTDIR)' cmake --install build --prefix '$(PREFIX)'

package: all
	@$(NEED) package
	umask 022 && cpack --config build/CPackConfig.cmake

demo: all
	@$(NEED) demo
	@scripts/demo.sh

test: test-unit test-e2e

test-full: agents test test-conformance sanitize test-lab

agents:
	@$(NEED) e2e
	@scripts/need-agents.sh all

configure-tests:
	@$(NEED) build unit
	@$(CONFIGURE) -B build -DCORDON_TESTS=ON $(CMAKE_FLAGS) >/dev/null

test-unit: configure-tests
	@ninja -C build $(NINJA_FLAGS) unit-tests gateway-tests
	build/tools/unit-tests --gtest_brief=1
	build/tools/gateway-tests --gtest_brief=1

test-e2e: all
	@$(NEED) unit e2e package
	@scripts/need-agents.sh codex
	@scripts/need-clients.sh
	@ninja -C build $(NINJA_FLAGS) weak-programs
	$(PYTHON) -m pytest tests/e2e -n 2 $(PYTEST_FLAGS)

test-smoke: all
	@$(NEED) e2e engines
	@scripts/need-kernel.sh
	@scripts/need-remote.sh
	@scripts/need-clients.sh
	$(ENGINES) $(PYTHON) -m pytest tests/conformance -n 3 -rs -m smoke $(PYTEST_FLAGS)

test-conformance: all
	@$(NEED) e2e engines
	@scripts/need-gvisor.sh
	@scripts/need-kernel.sh
	@scripts/need-remote.sh
	@scripts/need-clients.sh
	CORDON_TEST_PATIENCE=300 ENGINES_RUNSC=build/engines/runsc \
		$(ENGINES) $(PYTHON) -m pytest tests/conformance -n 3 -rs $(PYTEST_FLAGS)

test-lab: all
	@$(NEED) unit e2e lab
	@scripts/need-kernel.sh
	$(PYTHON) -m pytest tests/lab $(PYTEST_FLAGS)

test-fresh:
	@$(NEED) fresh
	tests/fresh/debian.sh

sanitize: all
	@$(NEED) unit e2e sanitize
	@$(CONFIGURE) -B build/sanitized $(SANITIZED) -DCMAKE_BUILD_TYPE=Debug -DCMAKE_CXX_FLAGS_DEBUG=-g1 \
		$(CMAKE_FLAGS) >/dev/null
	@ninja -C build/sanitized $(NINJA_FLAGS) unit-tests gateway-tests cordon-gateway
	build/sanitized/tools/unit-tests --gtest_brief=1
	build/sanitized/tools/gateway-tests --gtest_brief=1
	CORDON_TEST_GATEWAY=build/sanitized/libexec/cordon/cordon-gateway $(PYTHON) -m pytest -n 2 \
		tests/e2e/test_network*.py tests/e2e/test_gateway.py -k 'not root' $(PYTEST_FLAGS)

fuzz: all
	@$(NEED) sanitize
	@$(CONFIGURE) -B build/fuzz $(SANITIZED) -DCORDON_FUZZ=ON -DCORDON_TESTS=OFF $(CMAKE_FLAGS) >/dev/null
	@ninja -C build/fuzz $(NINJA_FLAGS) fuzzer
	scripts/fuzz.sh $(TARGETS)

soak: all
	@$(NEED) e2e
	PYTHONPATH=tests/e2e $(PYTHON) tests/soak/soak.py $(RUNS)

bench: all
	@$(NEED) bench
	$(PYTHON) bench/bench.py
	@$(NEED) engines
	@scripts/need-gvisor.sh
	@scripts/need-kernel.sh
	ENGINES_RUNSC=build/engines/runsc $(ENGINES) $(PYTHON) bench/backends.py
	$(PYTHON) bench/machines.py
	@$(NEED) e2e
	@scripts/need-remote.sh
	$(ENGINES) $(PYTHON) bench/remote.py
	@scripts/need-clients.sh
	$(ENGINES) $(PYTHON) bench/serve.py
	@scripts/need-agents.sh codex srt
	$(ENGINES) $(PYTHON) bench/peers.py

# clang-tidy reads the compiler's flags from the build directory, those of the tests too.
lint: configure-tests
	@$(NEED) lint
	$(PYTHON) -m pytest --quiet scripts
	scripts/lint.sh $(FILES)

format:
	@$(NEED) lint
	scripts/lint.sh --format $(FILES)

clean:
	rm -rf build
