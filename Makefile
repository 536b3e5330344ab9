# Every target sets up what it needs, in a virtual environment of its own.
PYTHON ?= python3
VENV ?= .venv
SETUP_ARGS ?=
# A built wheel to install, in place of the source tree.
WHEEL ?=
# A folder of Parquet files with a column `target`, for the benchmarks on real tables.
DATA ?=

# The editable install rebuilds changed kernels on import, for which it needs ninja on the path.
export PATH := $(abspath $(VENV))/bin:$(PATH)
# Packages are installed without bytecode, and only what gets imported is then compiled, once.
unexport PYTHONDONTWRITEBYTECODE
PY := $(VENV)/bin/python
PIP := $(PY) -m pip --quiet --disable-pip-version-check
EXTRA = $(PY) -c "import tomllib; print(*tomllib.load(open('pyproject.toml', 'rb'))['project']['optional-dependencies']['$*'], sep='\n')"

.PHONY: demo test quick lint sanitize race-check fuzz arm windows macos old-onnx trials bench accuracy cores dist check-wheel oldest dashboard docs clean
.PRECIOUS: $(VENV)/.has-%

demo: $(VENV)/.built $(VENV)/.has-demo
	$(PY) examples/flights.py

test: $(VENV)/.built $(VENV)/.has-test
	$(PY) -m pytest -q -n auto --dist loadgroup $(TESTS)

# The tests that are not marked as slow, which take about a minute.
quick: $(VENV)/.built $(VENV)/.has-test
	$(PY) -m pytest -q -n auto --dist loadgroup -m "not slow" $(TESTS)

lint: $(VENV)/.built $(VENV)/.has-lint
	$(PY) -m ruff check .
	$(PY) -m ruff format --check .
	$(VENV)/bin/cython-lint $$(find src -name '*.pyx' -o -name '*.pxd')
	$(PY) -m mypy

# The tests, on a build with bounds checks and the address and undefined-behaviour sanitizers. Needs GCC on Linux.
# A kernel that cannot raise reports a failed bounds check as an unraisable exception.
SANITIZED := VENV=.venv-sanitized SETUP_ARGS="-Dbounds_checks=true -Db_sanitize=address,undefined -Db_lundef=false -Doptimization=1"
sanitize:
	$(MAKE) $(SANITIZED) .venv-sanitized/.built .venv-sanitized/.has-test
	PATH="$(abspath .venv-sanitized)/bin:$$PATH" ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1 \
	UBSAN_OPTIONS=halt_on_error=1:print_stacktrace=1 \
	LD_PRELOAD="$$($(CC) -print-file-name=libasan.so) $$($(CC) -print-file-name=libstdc++.so.6)" \
	.venv-sanitized/bin/python -m pytest -q -n auto --dist loadgroup -m "not unsanitized" \
	-W error::pytest.PytestUnraisableExceptionWarning $(TESTS)

# Threaded fits, on a build with ThreadSanitizer. Needs GCC on Linux.
race-check:
	$(MAKE) VENV=.venv-threads SETUP_ARGS="-Db_sanitize=thread -Db_lundef=false -Doptimization=1 -Dcpu_levels=baseline" .venv-threads/.built
	PATH="$(abspath .venv-threads)/bin:$$PATH" ninja --quiet -C build/.venv-threads
	PATH="$(abspath .venv-threads)/bin:$$PATH" TSAN_OPTIONS=halt_on_error=1:suppressions=$(CURDIR)/tests/kernels/benign_races.txt OPENBLAS_NUM_THREADS=1 \
	setarch -R env LD_PRELOAD="$$($(CC) -print-file-name=libtsan.so)" .venv-threads/bin/python tests/kernels/threaded_fits.py

fuzz: $(VENV)/.built $(VENV)/.has-test
	FASTBOOST_MUTANTS=100000 $(PY) -m pytest -q -n auto tests/model/test_mutants.py

# Builds for other systems. Each script says what it runs, and what it needs.
arm macos: $(VENV)/.has-cross
	sh tests/platforms/$@.sh

windows: $(VENV)/.has-cross
	bash tests/platforms/windows.sh $(TESTS)

# The export for the older opset, on the oldest onnxruntime that has wheels for Python 3.11.
old-onnx: $(VENV)/.built $(VENV)/.has-test
	$(PYTHON) -m venv .venv-onnx
	.venv-onnx/bin/pip --quiet install onnxruntime==1.15.1 "numpy<2"
	FASTBOOST_OLD_RUNTIME=.venv-onnx/bin/python $(PY) -m pytest -q tests/interop/test_onnx.py -k older_runtime

# The laws that any fit must obey, on random scenarios and on raw real tables.
trials: $(VENV)/.built $(VENV)/.has-trials
	$(PY) -m benchmarks.trials $(ARGS)

bench: $(VENV)/.built $(VENV)/.has-bench
	$(PY) -m benchmarks.compare $(if $(DATA),--data $(DATA)) $(ARGS)

accuracy: $(VENV)/.built $(VENV)/.has-bench
	$(PY) -m $(if $(DATA),benchmarks.accuracy $(DATA),benchmarks.untuned) $(ARGS)

# The use of two cores, measured, and of 16, projected from a trace.
cores: $(VENV)/.built $(VENV)/.has-demo
	$(PY) -m benchmarks.cores $(ARGS)

# An sdist of what is committed, and from it a wheel, which auditwheel makes a manylinux one.
dist: $(VENV)/.has-dist
	rm -rf dist build/dist
	$(PY) -m build --outdir build/dist --config-setting=setup-args=-Dpython.allow_limited_api=true
	$(PY) -m auditwheel repair --wheel-dir dist build/dist/*.whl
	mv build/dist/*.tar.gz dist

# The wheel in dist, alone in a fresh environment outside the source tree.
check-wheel:
	folder=$$(mktemp -d) && trap 'rm -rf "$$folder"' EXIT && cd "$$folder" && $(PYTHON) -m venv env && \
	env/bin/pip --quiet --disable-pip-version-check install --no-compile $(CURDIR)/dist/*.whl && \
	env/bin/python $(CURDIR)/tests/check_installed.py

# The tests, with the oldest versions of what the library needs. They have wheels for Python 3.11.
oldest:
	$(MAKE) VENV=.venv-oldest .venv-oldest/.built
	$(PYTHON) -c "import tomllib; p = tomllib.load(open('pyproject.toml', 'rb'))['project']; \
	extras = [p['optional-dependencies'][name] for name in ('cli', 'plot', 'onnx', 'parquet', 'dask')]; \
	print(*(each.split('[')[0] + '==' + each.split('>=')[1] if '[' in each else each.replace('>=', '==') \
	for each in sum(extras, p['dependencies'])), sep='\n')" > .venv-oldest/oldest.txt
	PIP_CONSTRAINT=.venv-oldest/oldest.txt $(MAKE) VENV=.venv-oldest .venv-oldest/.has-test
	.venv-oldest/bin/pip --quiet install --requirement .venv-oldest/oldest.txt
	$(MAKE) VENV=.venv-oldest test

COMMITS ?= main^!
dashboard: $(VENV)/.has-dashboard
	$(PY) -m asv machine --yes
	$(PY) -m asv run --skip-existing-successful $(ARGS) "$(COMMITS)"
	$(PY) -m asv publish
	@echo "To look at it: $(VENV)/bin/asv preview"

docs: $(VENV)/.built $(VENV)/.has-docs
	$(PY) -m mkdocs build --strict

clean:
	rm -rf .venv .venv-* build dist .asv

$(PY):
	$(PYTHON) -m venv $(VENV)

$(VENV)/.built: pyproject.toml | $(PY)
ifeq ($(WHEEL),)
	$(PIP) install meson-python Cython ninja
	@echo "Compiling the kernels, which takes a minute or two"
	$(PIP) install --no-build-isolation --editable . --config-settings=build-dir=build/$(notdir $(VENV)) \
		$(addprefix --config-settings=setup-args=,$(SETUP_ARGS))
else
	$(PIP) install --no-compile $(WHEEL)
endif
	touch $@

$(VENV)/.has-%: pyproject.toml | $(PY)
	$(EXTRA) > $@.txt
	$(PIP) install --no-compile --requirement $@.txt
	touch $@
