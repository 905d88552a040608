description: No GPU, CUDA and ROCm
matrix:
  variant: [cpu-ucx, cuda11.2, rocm5.2]
timeout: 3h
