# Options that MPICH's configure silently accepts and ignores, in releases 4.0 to 5.0.
#   feature  what to look for in the binaries: hip, cuda, system-hwloc, yaksa-depth or heterogeneous
--with-rocm:
  why: is UCX's option, and leaves MPICH without HIP
  remedy: "Configure MPICH with --with-hip=PATH and --with-hip-sm=ARCHS (gpu.backend: rocm)."
  feature: hip
--enable-cuda:
  why: is not MPICH's option for CUDA
  remedy: "Use --with-cuda=PATH (gpu.backend: cuda)."
  feature: cuda
--with-cuda-arch:
  why: is not MPICH's option for CUDA architectures
  remedy: Use --with-cuda-sm=70,80 (gpu.archs).
  feature: cuda
--with-hwloc-prefix:
  why: was renamed in MPICH 4.0
  remedy: "Use --with-hwloc=PATH (mpich.hwloc: true)."
  feature: system-hwloc
--with-yaksa-depth:
  why: is not a configure option
  remedy: From MPICH 4.1, run ./autogen.sh -yaksa-depth=N before configure (mpich.yaksa_depth).
  feature: yaksa-depth
--without-yaksa:
  why: does not choose the datatype engine
  remedy: Use --with-datatype-engine=dataloop (mpich.datatype_engine), or remove the option.
--enable-heterogeneous:
  why: is Open MPI's option
  remedy: Remove the option. MPICH dropped heterogeneous jobs in 3.3.
  feature: heterogeneous
