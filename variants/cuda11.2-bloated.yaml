extends: cuda11.2
description: Upstream's defaults, which give a 1.7 GB library; takes hours
mpich:
  yaksa_depth: 3
  static: true
gpu:
  archs: [sm_52, sm_53, sm_60, sm_61, sm_62, sm_70, sm_72, sm_75, sm_80, sm_86]
  compress: false
