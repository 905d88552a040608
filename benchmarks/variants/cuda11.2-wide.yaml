extends: cuda11.2
description: Four architectures, not compressed, with a static twin
mpich:
  static: true
gpu:
  archs: [sm_70, sm_75, sm_80, sm_86]
  compress: false
