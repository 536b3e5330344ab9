fs = import('fs')
cc = meson.get_compiler('c')
dependencies = [dependency('threads'), cc.find_library('m', required: false)]

# Compiled once: control flow and state.
common = [
  'runtime/constants', 'runtime/nodes', 'runtime/threads',
  'ingest/edges', 'ingest/grids', 'ingest/hashing', 'ingest/incidence', 'ingest/tokens',
  'round/boosting', 'round/quantizer', 'round/tree_list', 'round/quantiles', 'round/survival',
  'grow/feature_set', 'grow/grid', 'grow/grower',
  'grow/histograms/builder', 'grow/histograms/direct', 'grow/histograms/pool',
  'grow/rows/labels', 'grow/rows/pages', 'grow/rows/row_list',
  'grow/search/base', 'grow/search/exact', 'grow/search/histogram', 'grow/search/symmetric', 'grow/search/windows',
  'predict/features', 'predict/lines', 'predict/packing', 'predict/ranges', 'predict/walk',
]
# Compiled for each CPU level, as `name_level`: the hot loops.
hot = [
  'ingest/binning',
  'round/fixed_point', 'round/gradients', 'round/ranking', 'round/sampling',
  'grow/histograms/accumulate', 'grow/rows/partition', 'grow/search/scan',
  'predict/shapley', 'predict/sliced',
  'smooth/adam', 'smooth/layers', 'smooth/linear', 'smooth/ridge',
]

if cc.get_argument_syntax() == 'msvc'
  c_args = ['/fp:precise', '/FIunfused.h']
  level_args = {'baseline': [], 'avx2': ['/arch:AVX2'], 'avx512': ['/arch:AVX512']}
else
  # No fused multiply-add, so that every level rounds alike. The other two let loops vectorise and change no result.
  c_args = ['-ffp-contract=off', '-fno-math-errno', '-fno-trapping-math']
  c_args += cc.get_supported_arguments('-Wno-unused-function', '-Wno-discarded-qualifiers')  # for Cython's own code
  # Without these, an edit elsewhere in a module can move a hot loop across a cache line, and its speed by a fifth.
  c_args += cc.get_supported_arguments('-falign-functions=64', '-falign-loops=32')
  avx2 = ['-mavx2', '-mbmi', '-mbmi2', '-mpopcnt', '-mtune=haswell']
  avx512 = ['-mavx512f', '-mavx512bw', '-mavx512dq', '-mavx512vl', '-mtune=skylake-avx512', '-mprefer-vector-width=512']
  if host_machine.system() == 'windows' and cc.get_id() == 'gcc'
    # MinGW does not align the stack for wide vectors, and yet would spill them with moves that need it.
    avx2 += '-Wa,-muse-unaligned-vector-move'
  endif
  level_args = {'baseline': [], 'avx2': avx2, 'avx512': avx2 + avx512}
endif
levels = host_machine.cpu_family() == 'x86_64' ? get_option('cpu_levels') : ['baseline']

checked = get_option('bounds_checks') ? 'True' : 'False'
cython_args = [
  '--fast-fail',
  '-X', f'language_level=3,boundscheck=@checked@,initializedcheck=False',
  '-X', 'wraparound=False,cdivision=True,auto_pickle=False,binding=False',
  '-X', 'freethreading_compatible=True',  # A kernel's object is either immutable, or one learner's own.
  '-I', meson.project_source_root() / 'src',
  '--shared=fastboost._kernels.runtime.shared',
]

cython = meson.get_compiler('cython').cmd_array()

# Cython's memoryview support, built once and not into every module.
shared = custom_target(output: 'shared.c',
                       command: [cython, '-X', 'freethreading_compatible=True', '--generate-shared=@OUTPUT@'])
py.extension_module('shared', shared, limited_api: '3.11', install: true, subdir: 'fastboost/_kernels/runtime')

# Cython takes longer than the C compiler, so all levels of a module share one translation. Python finds a module's
# init function by the name of its file, so each level renames that function.
foreach name : common + hot
  stem = fs.name(name)
  translated = custom_target(
    input: name + '.pyx', output: stem + '.c', depfile: stem + '.c.dep',
    command: [cython, cython_args, '--module-name', 'fastboost._kernels.' + name.replace('/', '.'),
              '--depfile', '@INPUT@', '-o', '@OUTPUT@'],
  )
  foreach level : name in hot ? levels : ['baseline']
    module = name in hot ? f'@stem@_@level@' : stem
    py.extension_module(
      module, translated,
      c_args: c_args + level_args[level] + [f'-DPyInit_@stem@=PyInit_@module@'],
      include_directories: ['runtime', 'predict/portable', 'smooth'],
      dependencies: dependencies,
      limited_api: '3.11',
      install: true,
      subdir: 'fastboost/_kernels' / fs.parent(name),
    )
  endforeach
  if fs.exists(name + '.pyi')  # those that Python calls
    py.install_sources(name + '.pyi', subdir: 'fastboost/_kernels', preserve_path: true)
  endif
endforeach

folders = ['.', 'runtime', 'ingest', 'round', 'grow', 'grow/histograms', 'grow/rows', 'grow/search', 'predict', 'smooth']
foreach folder : folders
  py.install_sources(folder / '__init__.py', subdir: 'fastboost/_kernels', preserve_path: true)
endforeach
# The C export pastes these headers into the files that it writes.
foreach name : ['calendar', 'city_hash', 'directions', 'layers', 'lookup', 'novelty']
  py.install_sources(f'predict/portable/@name@.h', subdir: 'fastboost/_kernels', preserve_path: true)
endforeach
