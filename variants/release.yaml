description: The builds of the nightly matrix, before they are installed for users
variants:
  cpu-ucx:
    rules: [gpu-in-cpu-variant]
    budgets: {max_size_of: {libmpi.so: 15 MB}}
  cuda11.2:
    rules: [gpu-code-missing, gpu-arch-missing, gpu-transport-missing, gpu-code-uncompressed]
    budgets: {max_size_of: {libmpi.so: 30 MB}}
  rocm5.2:
    rules: [gpu-code-missing, gpu-arch-missing, gpu-transport-missing]
    budgets: {max_size_of: {libmpi.so: 60 MB}}
rules:
  - spec-mismatch
  - address-table
  - rpath-build-dir
  - rpath-stubs
  - needed-unresolved
  - wrapper-build-path
  - wrapper-flag-leak
  - unoptimized
budgets: {max_install_size: 100 MB}
probes: [point-to-point, collectives, datatypes]
groups:
  cpu-and-gpu-nodes: [cpu-ucx, cuda11.2, rocm5.2]
manual:
  gpus: mpiaudit measure --prefix passed device-buffers on a node of each kind of GPU
  fabric: A job ran between two nodes, over the site's network
