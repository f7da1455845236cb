# Each target installs what it needs first. PRESET=dev builds without optimization, which is much quicker.
PRESET ?= release
# Passed on to the benchmark and to the conformance run, as in `make bench ARGS="maml ntk --scale 10"`.
ARGS ?=

BUILD := build/$(PRESET)
BIN := .venv/bin
PYTHON := PYTHONPATH=$(CURDIR)/$(BUILD)/python $(BIN)/python
CXX_FILES = $(shell find bench examples include python src tests -name '*.cpp' -o -name '*.h')

.PHONY: demo test sanitize fuzz wheel check-packages fuzz-files lint format bench conformance build configure system clean
MAKEFLAGS += --no-print-directory
# With paths relative to the checkout, ccache serves the wheel and the packages' tests from the usual build.
export CCACHE_BASEDIR := $(CURDIR)

# Builds while the Python packages of the given groups are downloaded.
build_with = +@$(MAKE) -j2 build .venv/has-$(1)

demo:
	$(call build_with,demo)
	$(PYTHON) examples/digits.py --picture build/hardest_digits.png

test:
	$(call build_with,test)
	ctest --test-dir $(BUILD) --output-on-failure --no-tests=error --parallel $$(getconf _NPROCESSORS_ONLN)
	OMP_NUM_THREADS=1 $(PYTHON) -m pytest --numprocesses auto

sanitize: sanitize-asan sanitize-tsan

sanitize-%:
	+@$(MAKE) build PRESET=$*
	ctest --test-dir build/$* --output-on-failure --no-tests=error --parallel $$(getconf _NPROCESSORS_ONLN)

# The tests run the same fuzzer for a few seconds, with a fixed seed.
fuzz: build fuzz-files
	PLAIT_FUZZ_CALLS=5000 PLAIT_FUZZ_SEED=$$(date +%s) $(BUILD)/tests/cpp/fuzz_tests

lint: configure .venv/has-lint
	clang-format-19 --dry-run --Werror $(CXX_FILES)
	$(BIN)/python tools/check_layers.py
	$(BIN)/ruff format --check
	$(BIN)/ruff check
	$(BIN)/mypy
	run-clang-tidy-19 -quiet -p $(BUILD) '^$(CURDIR)/(bench|python|src|tests)/' >$(BUILD)/tidy.log 2>&1 \
	  || { grep -vE '^(\[|$$|[0-9]+ warnings? generated)' $(BUILD)/tidy.log; false; }
	clang-tidy-19 -quiet examples/*.cpp -- -std=c++20 -Iinclude

format: .venv/has-lint
	clang-format-19 -i $(CXX_FILES)
	$(BIN)/ruff format

bench:
	$(call build_with,bench)
	cmake --build $(BUILD) --target call_overhead
	$(BUILD)/bench/call_overhead
	$(PYTHON) bench/run.py $(ARGS)
	$(if $(ARGS),,$(PYTHON) bench/models.py)

conformance:
	$(call build_with,test)
	$(PYTHON) conformance/opinfo.py --impl plait.torch $(ARGS)
	$(if $(ARGS),,$(PYTHON) conformance/modules.py)

# The compiler has the name that CMake gives it in the other builds, so that ccache reuses their work.
wheel: .venv/has-wheel
	rm -rf dist
	CXX=$${CXX:-c++} CMAKE_CXX_COMPILER_LAUNCHER=ccache \
	  $(BIN)/python -m build --wheel --no-isolation --outdir dist/unrepaired
	PATH="$(CURDIR)/$(BIN):$$PATH" auditwheel repair --wheel-dir dist dist/unrepaired/*.whl
	rm -r dist/unrepaired

check-packages: wheel .venv/has-packages
	$(BIN)/python -m pytest tests/packages $(ARGS)

# The readers are instrumented, and take the place of the library's own.
fuzz-files: build
	clang++-19 -std=c++20 -O1 -g -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all -Iinclude -Isrc \
	  -Wno-deprecated-declarations tests/fuzz/files.cpp src/io/*.cpp src/tensor/layout.cpp \
	  -L$(BUILD) -Wl,-rpath,'$$ORIGIN' -lplait -lfmt -o $(BUILD)/fuzz_files
	mkdir -p $(BUILD)/file_corpus
	$(BUILD)/fuzz_files -max_total_time=60 -timeout=2 -malloc_limit_mb=64 -artifact_prefix=$(BUILD)/ \
	  -verbosity=0 -print_funcs=0 -print_final_stats=1 $(ARGS) $(BUILD)/file_corpus tests/fuzz/file_seeds

build: configure
	cmake --build $(BUILD)

configure: .venv/has-build
	@test -f $(BUILD)/build.ninja || cmake --preset $(PRESET)

system:
	@tools/install_system_packages.sh

$(BIN)/python: | system
	tools/make_environment.sh .venv

# One stamp for each dependency group of pyproject.toml. The order keeps two runs of pip apart.
.venv/has-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --no-compile --disable-pip-version-check --group $*
	@touch $@
.venv/has-demo .venv/has-test .venv/has-bench .venv/has-lint .venv/has-wheel: | .venv/has-build
.venv/has-packages: | .venv/has-wheel

clean:
	rm -rf build dist
