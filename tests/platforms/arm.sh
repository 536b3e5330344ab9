#!/bin/sh
# Cross-compiles for 64-bit Arm, and checks the golden fingerprints there under qemu-user. `make arm` runs it.
# Needs Debian's gcc-aarch64-linux-gnu, libc6-dev-arm64-cross and qemu-user, and micromamba for an Arm Python.
set -eu
work=$PWD/build/arm
python=$work/python
mkdir -p "$work"
if [ ! -d "$work/packages" ]; then
    CONDA_OVERRIDE_GLIBC=2.28 micromamba create --yes --prefix "$python" --platform linux-aarch64 --no-pyc \
        --channel conda-forge python=3.11
    python -m pip --quiet install --target "$work/packages" --only-binary :all: --no-compile --python-version 3.11 \
        --platform manylinux_2_28_aarch64 --platform manylinux2014_aarch64 scikit-learn narwhals tqdm
fi

cat > "$work/run-python" <<EOF
#!/bin/sh
exec qemu-aarch64 -L /usr/aarch64-linux-gnu "$python/bin/python" "\$@"
EOF
chmod +x "$work/run-python"
cat > "$work/cross.ini" <<EOF
[binaries]
c = 'aarch64-linux-gnu-gcc'
strip = 'aarch64-linux-gnu-strip'
cython = 'cython'
python = '$work/run-python'
exe_wrapper = ['qemu-aarch64', '-L', '/usr/aarch64-linux-gnu']

[built-in options]
c_args = ['-I$python/include/python3.11']

[host_machine]
system = 'linux'
cpu_family = 'aarch64'
cpu = 'aarch64'
endian = 'little'
EOF

[ -f "$work/objects/build.ninja" ] || meson setup "$work/objects" --cross-file "$work/cross.ini" \
    -Dpython.platlibdir="$work/installed" -Dpython.purelibdir="$work/installed" -Dpython.bytecompile=-1
meson install --quiet -C "$work/objects"
PYTHONPATH=$work/installed:$work/packages OPENBLAS_NUM_THREADS=1 "$work/run-python" tests/golden/fits.py
