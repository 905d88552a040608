# The GPU models that reports list, oldest first, keyed by the compilers' architecture names.
cuda:
  sm_37: K80
  sm_52: M40
  sm_60: P100
  sm_61: P40
  sm_70: V100
  sm_75: T4
  sm_80: A100
  sm_86: A40
  sm_89: L40S
  sm_90: H100/H200
  sm_100: B200
  sm_103: B300
  sm_120: RTX PRO 6000
rocm:
  gfx900: MI25
  gfx906: MI50
  gfx908: MI100
  gfx90a: MI210/MI250X
  gfx942: MI300A/MI300X
  gfx950: MI355X
  gfx1030: W6800
  gfx1100: W7900
