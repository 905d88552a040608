extends: cuda11.2
description: Upstream's defaults, but for two architectures
mpich:
  yaksa_depth: 3
  static: true
gpu:
  compress: false
