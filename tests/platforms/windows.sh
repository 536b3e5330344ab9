#!/bin/bash
# Cross-compiles for 64-bit Windows, and runs the fingerprints at each CPU level and then the tests, under Wine.
# `make windows` runs it. Its arguments go to pytest. Needs Debian's gcc-mingw-w64-x86-64 and wine64, and micromamba.
set -euo pipefail
work=$PWD/build/windows
. tests/platforms/cross.sh

fetch_python win-64
describe_python win-amd64 .pyd include python3.dll
cross_build windows x86_64 x86_64-w64-mingw32-gcc -Dc_link_args=-static-libgcc

if [ pyproject.toml -nt "$work/packages" ] || [ ! -d "$work/packages" ]; then
    rm -rf "$work/packages"
    uv pip install --quiet --target "$work/packages" --python-platform x86_64-pc-windows-msvc --python-version 3.11 \
        --requirement pyproject.toml --extra test
fi
printf 'Z:%s\n' "$work/installed" "$work/packages" > "$python/Lib/site-packages/fastboost.pth"
cp tests/platforms/sitecustomize.py "$python/Lib/site-packages"
x86_64-w64-mingw32-gcc -shared tests/platforms/bcryptprimitives.c -o "$python/bcryptprimitives.dll"

# Wine's own C runtime lacks functions that NumPy needs, so Microsoft's, which comes with that Python, takes its place.
export WINEPREFIX="$work/wine" WINEDEBUG=-all WINEDLLOVERRIDES="ucrtbase=n,b;mscoree=;mshtml="
export WINEPATH="Z:$python;Z:$python/Library/bin"
export JOBLIB_MULTIPROCESSING=0  # joblib's processes hang on Wine's pipes
wine=$(command -v /usr/lib/wine/wine64 || command -v wine)
run() {  # through pipes, which Wine hands to Python as valid handles wherever the output goes
    true | "$wine" "$python/python.exe" "$@" 2>&1 | cat
}

run --version  # Wine's first run sets up its prefix and says so, which must not be read as a level
levels=$(run -c "from fastboost._kernels import available_levels; print(*available_levels(), end='')")
for level in $levels; do
    printf '%s: ' "$level"
    FASTBOOST_CPU_LEVEL=$level run tests/golden/fits.py
done
run -m pytest -q -n auto --dist loadgroup -p no:cacheprovider "$@"
