#!/bin/sh
# Compiles and links the kernels for macOS on Arm, with Zig's Clang. Nothing is run. `make macos` runs it.
# Needs micromamba and pkg-config.
set -eu
work=$PWD/build/macos
. tests/platforms/cross.sh

fetch_python osx-arm64
describe_python macosx-11.0-arm64 .abi3.so include/python3.11 lib/libpython3.11.dylib
printf '#!/bin/sh\nexec python -m ziglang cc -target aarch64-macos.11.0 "$@"\n' > "$work/cc"
chmod +x "$work/cc"
export PKG_CONFIG=pkg-config  # the only way in which Meson finds a Python for macOS that it cannot run
cross_build darwin aarch64 "$work/cc"
echo "$(find "$work/installed" -name '*.so' | wc -l) modules are built for macOS on Arm"
