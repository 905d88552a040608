extends: cuda11.2
description: yaksa at depth 3, not compressed
mpich:
  yaksa_depth: 3
gpu:
  compress: false
