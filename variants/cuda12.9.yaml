description: A100, H100 and B200, for glibc 2.28
toolchain: cuda12.9
debug_info: split
mpich:
  version: "4.2.1"
  device: ch4:ucx
  yaksa_depth: 2
  # Nodes have an older hwloc than conda-forge's, or none.
  hwloc: false
  static: false
gpu:
  backend: cuda
  archs: [sm_80, sm_90, sm_100]
  compress: true
policy:
  glibc: "2.28"
