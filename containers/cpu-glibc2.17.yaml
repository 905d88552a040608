extends: common/conda.yaml
description: conda-forge, glibc 2.17, gcc 13.4
conda:
  packages:
    - gcc_impl_$PLATFORM=13.4
    - gxx_impl_$PLATFORM=13.4
    - gfortran_impl_$PLATFORM=13.4
    - sysroot_$PLATFORM=2.17
compilers: {gcc: "13.4", fc: gfortran}
