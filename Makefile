# A thin front for CMake and Ninja. With apt, each target installs the packages that it lacks.
PREFIX ?= /usr/local
CMAKE_FLAGS ?=
NINJA_FLAGS ?=
PYTEST_FLAGS ?=
FILES ?=
TARGETS ?=
RELEASES ?= bookworm trixie

# Debian's own, because its pytest is not visible from a virtual environment.
PYTHON := /usr/bin/python3
NEED := scripts/need-packages.sh
ENGINES := tests/conformance/engines.sh
CONFIGURE := cmake -S . -G Ninja $(if $(shell command -v ccache),-DCMAKE_CXX_COMPILER_LAUNCHER=ccache)
# clang instruments code in half of g++'s time, and has libFuzzer.
SANITIZED := -B build/sanitized -DCMAKE_CXX_COMPILER=clang++-19 -DCORDON_SANITIZE=ON
export CCACHE_SLOPPINESS := pch_defines,time_macros

.PHONY: all install package demo test test-unit test-e2e test-smoke test-conformance test-lab test-full test-fresh \
	sanitize fuzz soak bench lint format clean configure-tests configure-sanitized agents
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

# The unit tests are one long compilation, so the other cores build what test-e2e needs.
test: BUILT_BESIDE := all weak-programs
test: test-unit test-e2e

test-full: export CORDON_TEST_EXHAUSTIVE := 1
test-full: agents test test-conformance sanitize test-lab

agents:
	@$(NEED) e2e
	@scripts/need-agents.sh all

configure-tests:
	@$(NEED) build unit
	@$(CONFIGURE) -B build -DCORDON_TESTS=ON $(CMAKE_FLAGS) >/dev/null

test-unit: configure-tests
	@ninja -C build $(NINJA_FLAGS) unit-tests gateway-tests $(BUILT_BESIDE)
	build/tools/unit-tests --gtest_brief=1
	build/tools/gateway-tests --gtest_brief=1

# Many tests wait for a timer or a server, so there are more workers than cores.
test-e2e: all
	@$(NEED) unit e2e package
	@scripts/need-agents.sh codex
	@scripts/need-clients.sh
	@scripts/need-web.sh all
	@ninja -C build $(NINJA_FLAGS) weak-programs
	$(PYTHON) -m pytest tests/e2e -n 6 $(PYTEST_FLAGS)

test-smoke: all
	@$(NEED) e2e engines
	@scripts/need-kernel.sh
	@scripts/need-remote.sh
	@scripts/need-clients.sh
	$(ENGINES) $(PYTHON) -m pytest tests/conformance -n 3 -rs -m smoke $(PYTEST_FLAGS)

test-conformance: all
	@$(NEED) e2e engines
	@scripts/need-cpython-tests.sh
	@scripts/need-gvisor.sh
	@scripts/need-kernel.sh
	@scripts/need-remote.sh
	@scripts/need-clients.sh
	CORDON_TEST_TIMEOUT=300 ENGINES_RUNSC=build/engines/runsc \
		$(ENGINES) $(PYTHON) -m pytest tests/conformance -n 3 -rs $(PYTEST_FLAGS)

test-lab: all
	@$(NEED) unit e2e lab
	@scripts/need-kernel.sh
	$(PYTHON) -m pytest tests/lab $(PYTEST_FLAGS)

test-fresh:
	@$(NEED) fresh
	for release in $(RELEASES); do tests/fresh/debian.sh $$release || exit; done

configure-sanitized:
	@$(NEED) build unit sanitize
	@$(CONFIGURE) $(SANITIZED) $(CMAKE_FLAGS) >/dev/null

sanitize: all configure-sanitized
	@$(NEED) e2e
	@ninja -C build/sanitized $(NINJA_FLAGS) unit-tests gateway-tests cordon-gateway
	build/sanitized/tools/unit-tests --gtest_brief=1
	build/sanitized/tools/gateway-tests --gtest_brief=1
	CORDON_TEST_GATEWAY=build/sanitized/libexec/cordon/cordon-gateway $(PYTHON) -m pytest -n 2 \
		tests/e2e/test_network*.py tests/e2e/test_gateway.py -k 'not root' $(PYTEST_FLAGS)

fuzz: all configure-sanitized
	@ninja -C build/sanitized $(NINJA_FLAGS) fuzzer
	scripts/fuzz.sh $(TARGETS)

soak: all
	@$(NEED) e2e
	PYTHONPATH=tests/e2e $(PYTHON) tests/soak/soak.py $(RUNS)

bench: all
	@$(NEED) bench
	$(PYTHON) bench/bench.py
	$(PYTHON) bench/toolchains.py
	$(PYTHON) bench/devcontainers.py
	@$(NEED) engines
	@scripts/need-gvisor.sh
	@scripts/need-kernel.sh
	ENGINES_RUNSC=build/engines/runsc $(ENGINES) $(PYTHON) bench/backends.py
	$(ENGINES) $(PYTHON) bench/builds.py
	@scripts/need-baseline.sh 65a14ae
	@scripts/need-baseline.sh e987b9b
	$(PYTHON) bench/machines.py
	@$(NEED) e2e
	@scripts/need-web.sh all
	$(PYTHON) bench/page.py
	@scripts/need-remote.sh
	$(ENGINES) $(PYTHON) bench/remote.py
	@scripts/need-clients.sh
	$(ENGINES) $(PYTHON) bench/serve.py
	@scripts/need-agents.sh codex srt
	$(ENGINES) $(PYTHON) bench/peers.py

# clang-tidy and clangd need a command for each file, which the unity build does not have.
lint:
	@$(NEED) build unit lint
	@cmake -S . -G Ninja -B build/lint -DCMAKE_UNITY_BUILD=OFF -DCMAKE_DISABLE_PRECOMPILE_HEADERS=ON >/dev/null
	$(PYTHON) -m pytest --quiet scripts
	scripts/lint.sh $(FILES)

format:
	@$(NEED) lint
	scripts/lint.sh --format $(FILES)

clean:
	rm -rf build web/node_modules
