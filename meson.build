project(
  'fastboost', 'c', 'cython',
  meson_version: '>=1.4',
  # Free-threaded Python has no limited API. Wheels for release turn it on, to serve every later Python.
  default_options: ['buildtype=release', 'c_std=c11', 'python.allow_limited_api=false'],
)

py = import('python').find_installation(pure: false)

# The whole folder, so that a new Python file needs no entry here.
install_subdir('src/fastboost', install_dir: py.get_install_dir(), install_tag: 'python-runtime',
               exclude_directories: ['_kernels'])
subdir('src/fastboost/_kernels')
