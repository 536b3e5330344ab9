#!/bin/sh
# Cross-compiles for 64-bit Arm Linux, and checks the golden fingerprints under qemu-user. `make arm` runs it.
# Needs Debian's gcc-aarch64-linux-gnu, libc6-dev-arm64-cross and qemu-user, and micromamba.
set -eu
work=$PWD/build/arm
. tests/platforms/cross.sh

fetch_python linux-aarch64
describe_python linux-aarch64 .abi3.so include/python3.11 lib/libpython3.so
cross_build linux aarch64 aarch64-linux-gnu-gcc
uv pip install --quiet --target "$work/packages" --python-platform aarch64-manylinux_2_28 --python-version 3.11 \
    --only-binary :all: --requirement pyproject.toml
PYTHONPATH=$work/installed:$work/packages OPENBLAS_NUM_THREADS=1 \
    qemu-aarch64 -L /usr/aarch64-linux-gnu "$python/bin/python" tests/golden/fits.py
