description: No GPU, CUDA and ROCm
matrix:
  variant: [cpu-ucx, cuda11.2, rocm5.2]
set:
  scale: {nodes: 768, ranks_per_node: 96}
timeout: 3h
