# What the scripts beside this one share. Each sets `work`, its own folder under build/, and then includes this file.
python=$work/python
mkdir -p "$work"

# fetch_python PLATFORM: conda-forge's Python 3.11 for another system, in $python. Needs micromamba.
fetch_python() {
    [ -d "$python/conda-meta" ] || CONDA_OVERRIDE_GLIBC=2.28 CONDA_OVERRIDE_OSX=11.0 micromamba create --quiet --yes \
        --prefix "$python" --platform "$1" --no-pyc --channel conda-forge python=3.11
}

# describe_python PLATFORM SUFFIX HEADERS LIBRARY: tells Meson of that Python, which it then need not run (PEP 739).
describe_python() {
    cat > "$work/build-details.json" <<END
{
  "schema_version": "1.0", "base_prefix": "$python", "platform": "$1", "language": {"version": "3.11"},
  "implementation": {"name": "cpython"},
  "abi": {"flags": [], "extension_suffix": "$2", "stable_abi_suffix": "$2"},
  "c_api": {"headers": "$3"},
  "libpython": {"dynamic": "$python/$4", "dynamic-stableabi": "$python/$4", "link_extensions": false}
}
END
}

# cross_build SYSTEM CPU COMPILER [OPTION...]: compiles the kernels, and installs the package in $work/installed.
cross_build() {
    cat > "$work/cross.ini" <<END
[binaries]
c = '$3'
cython = 'cython'
python = 'python'

[host_machine]
system = '$1'
cpu_family = '$2'
cpu = '$2'
endian = 'little'
END
    shift 3
    [ ! -f "$work/build-details.json" ] || set -- "$@" -Dpython.build_config="$work/build-details.json"
    [ -f "$work/objects/build.ninja" ] || meson setup "$work/objects" --cross-file "$work/cross.ini" \
        -Dpython.allow_limited_api=true -Dpython.bytecompile=-1 \
        -Dpython.platlibdir="$work/installed" -Dpython.purelibdir="$work/installed" "$@"
    rm -rf "$work/installed"
    meson install --quiet -C "$work/objects"
}
