description: No GPU, with the toolchain's UCX
toolchain: cpu
mpich:
  version: "4.0.2"
  device: ch4:ucx
  yaksa_depth: 2
  static: false
