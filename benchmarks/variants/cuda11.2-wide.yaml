extends: cuda11.2
description: Four architectures, not compressed
gpu:
  archs: [sm_70, sm_75, sm_80, sm_86]
  compress: false
