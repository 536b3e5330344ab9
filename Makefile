# Every target sets up what it needs, in a virtual environment of its own.
PYTHON ?= python3
VENV ?= .venv
SETUP_ARGS ?=
# A folder of Parquet files with a column `target`, for the benchmarks on real tables.
DATA ?=

# The editable install rebuilds changed kernels on import, for which it needs ninja on the path.
export PATH := $(abspath $(VENV))/bin:$(PATH)
PY := $(VENV)/bin/python
PIP := $(PY) -m pip --quiet --disable-pip-version-check
EXTRA = $(PY) -c "import tomllib; print(*tomllib.load(open('pyproject.toml', 'rb'))['project']['optional-dependencies']['$*'], sep='\n')"

.PHONY: demo test lint sanitize fuzz bench clean
.PRECIOUS: $(VENV)/.has-%

demo: $(VENV)/.built $(VENV)/.has-demo
	$(PY) examples/flights.py

test: $(VENV)/.built $(VENV)/.has-test
	$(PY) -m pytest -q -n auto $(TESTS)

lint: $(VENV)/.built $(VENV)/.has-lint
	$(PY) -m ruff check .
	$(PY) -m ruff format --check .
	$(VENV)/bin/cython-lint src/fastboost/_kernels/*.pyx src/fastboost/_kernels/*.pxd
	$(PY) -m mypy

# The tests, on a build with bounds checks and the address and undefined-behaviour sanitizers. Needs GCC on Linux.
SANITIZED := VENV=.venv-sanitized SETUP_ARGS="-Dbounds_checks=true -Db_sanitize=address,undefined -Db_lundef=false -Doptimization=1"
sanitize:
	$(MAKE) $(SANITIZED) .venv-sanitized/.built .venv-sanitized/.has-test
	PATH="$(abspath .venv-sanitized)/bin:$$PATH" ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1 \
	UBSAN_OPTIONS=halt_on_error=1:print_stacktrace=1 \
	LD_PRELOAD="$$($(CC) -print-file-name=libasan.so) $$($(CC) -print-file-name=libstdc++.so.6)" \
	.venv-sanitized/bin/python -m pytest -q -n auto -m "not unsanitized" $(TESTS)

fuzz: $(VENV)/.built $(VENV)/.has-test
	FASTBOOST_MUTANTS=100000 $(PY) -m pytest -q -n auto tests/model/test_mutants.py

bench: $(VENV)/.built $(VENV)/.has-bench
	$(PY) -m benchmarks.compare $(if $(DATA),--data $(DATA)) $(ARGS)

clean:
	rm -rf .venv .venv-* build dist .asv

$(PY):
	$(PYTHON) -m venv $(VENV)

$(VENV)/.built: pyproject.toml | $(PY)
	$(PIP) install meson-python Cython ninja
	@echo "Compiling the kernels, which takes a minute or two"
	$(PIP) install --no-build-isolation --editable . --config-settings=build-dir=build/$(notdir $(VENV)) \
		$(addprefix --config-settings=setup-args=,$(SETUP_ARGS))
	touch $@

$(VENV)/.has-%: pyproject.toml | $(PY)
	$(EXTRA) > $@.txt
	$(PIP) install --requirement $@.txt
	touch $@
