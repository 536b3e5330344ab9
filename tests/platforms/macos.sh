#!/bin/sh
# Compiles and links the kernels for macOS on Arm, with Zig's Clang. Nothing is run. `make macos` runs it.
# Needs micromamba.
set -eu
work=$PWD/build/macos
. tests/platforms/cross.sh

fetch_python osx-arm64
# Meson takes no description of a Python for macOS. It asks this machine's, and the compiler sees the right headers first.
cat > "$work/cc" <<END
#!/bin/sh
exec python -m ziglang cc -target aarch64-macos.11.0 -I"$python/include/python3.11" "\$@"
END
chmod +x "$work/cc"
cross_build darwin aarch64 "$work/cc"
echo "$(find "$work/installed" -name '*.so' | wc -l) modules are built for macOS on Arm"
