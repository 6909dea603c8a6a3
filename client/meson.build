client = common + {'include_directories': [includes, include_directories('.')]}

client_sources = files('lib/batches.c', 'lib/connection.c', 'lib/errors.c', 'lib/job.c',
                       'lib/info.c', 'lib/link.c', 'lib/place.c', 'lib/private_daemon.c',
                       'lib/request.c', 'lib/retry.c', 'lib/slots.c', 'lib/source.c',
                       'lib/status.c', 'lib/submissions.c')
client_uses = [wire_dep, json_dep, threads_dep]
if nvcc.found()
  client_sources += files('lib/gpu_cuda.c')
  client_uses += [cuda_headers_dep, dependency('dl')]
else
  client_sources += files('lib/gpu_absent.c')
endif

# Linked into stokerctl and the Python module, so that they run from wherever they are put.
client_static = static_library('client', client_sources, dependencies: client_uses, kwargs: client)
client_dep = declare_dependency(link_with: client_static, dependencies: base_dep)

cli_uses = [client_dep, json_dep, spng_dep, m_dep, dependency('dl')]
if nvcc.found()
  cli_uses += declare_dependency(compile_args: '-DSTOKER_HAS_CUDA', dependencies: cuda_headers_dep)
endif
cli_dep = declare_dependency(dependencies: cli_uses, include_directories: '.',
  link_with: static_library('cli',
    'cli/bench.c', 'cli/bottleneck.c', 'cli/cancel.c', 'cli/census.c', 'cli/check.c',
    'cli/command.c', 'cli/dataset.c', 'cli/doctor.c', 'cli/doctor_batch.c', 'cli/doctor_driver.c',
    'cli/doctor_limits.c', 'cli/doctor_socket.c', 'cli/explain.c', 'cli/figures.c', 'cli/labels.c',
    'cli/metrics.c', 'cli/overview.c', 'cli/preview.c', 'cli/progress.c', 'cli/report.c',
    'cli/screen.c', 'cli/sheet.c', 'cli/status.c', 'cli/survey.c', 'cli/top.c', 'cli/transform.c',
    'cli/warm.c',
    dependencies: cli_uses, kwargs: client))
executable('stokerctl', 'cli/main.c',
  dependencies: cli_dep, install: true, install_dir: programs_dir, kwargs: client)

if not wheel
  libstoker = shared_library('stoker', link_whole: client_static, version: '1.0.0', install: true)
  install_headers('../include/stoker/stoker.h', subdir: 'stoker')
  executable('read_batches', 'examples/read_batches.c',
    link_with: libstoker, include_directories: '../include')
endif

if python.found()
  shared_module('_native', 'python/native.c', 'python/options.c', 'python/tensor.c',
    name_prefix: '', name_suffix: 'abi3.so',
    c_args: ['-DPy_LIMITED_API=0x030b0000', '-DPY_SSIZE_T_CLEAN'],
    dependencies: [client_dep, python.dependency().partial_dependency(compile_args: true,
                                                                      includes: true).as_system()],
    install: true, install_dir: python.get_install_dir() / 'stoker', kwargs: client)
  python.install_sources(
    'python/stoker/__init__.py', 'python/stoker/_arguments.py', 'python/stoker/_errors.py',
    'python/stoker/_last.py', 'python/stoker/_loader.py', 'python/stoker/_native.pyi',
    'python/stoker/_programs.py', 'python/stoker/_translate.py',
    'python/stoker/_policies.py', 'python/stoker/_registry.py', 'python/stoker/_views.py',
    'python/stoker/_draws.py', 'python/stoker/_steps.py', 'python/stoker/transforms.py',
    'python/stoker/_source.py', 'python/stoker/py.typed',
    'python/stoker/_feed.py', 'python/stoker/_indices.py', 'python/stoker/_order.py',
    'python/stoker/_passes.py', 'python/stoker/_ranks.py', 'python/stoker/_samplers.py',
    'python/stoker/_state.py',
    'python/stoker/_arrays.py', 'python/stoker/_buffer.py', 'python/stoker/_columns.py',
    'python/stoker/_files.py', 'python/stoker/_images.py', 'python/stoker/_memory.py',
    'python/stoker/_values.py',
    subdir: 'stoker')
  python.install_sources(
    'python/stoker/_frameworks/__init__.py', 'python/stoker/_frameworks/_common.py',
    'python/stoker/_frameworks/_cache.py',
    'python/stoker/_frameworks/cupy.py', 'python/stoker/_frameworks/jax.py',
    'python/stoker/_frameworks/numpy.py', 'python/stoker/_frameworks/torch.py',
    subdir: 'stoker/_frameworks')
  python.install_sources(
    'python/stoker/_fallback/__init__.py', 'python/stoker/_fallback/batches.py',
    'python/stoker/_fallback/channel.py', 'python/stoker/_fallback/collate.py',
    'python/stoker/_fallback/tensors.py', 'python/stoker/_fallback/uploader.py',
    subdir: 'stoker/_fallback')
  python.install_sources(
    'python/stoker/_dropin/__init__.py', 'python/stoker/_dropin/batches.py',
    'python/stoker/_dropin/datasets.py', 'python/stoker/_dropin/draws.py',
    'python/stoker/_dropin/jobs.py', 'python/stoker/_dropin/labels.py',
    'python/stoker/_dropin/loader.py', 'python/stoker/_dropin/passes.py',
    subdir: 'stoker/_dropin')
endif
