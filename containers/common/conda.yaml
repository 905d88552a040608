# What a root made of conda-forge's packages needs beside its compilers and sysroot.
conda:
  packages:
    - bash
    - coreutils
    - diffutils
    - findutils
    - gawk
    - grep
    - sed
    - tar
    - make
    - ccache
    - patch
    - perl
    - python=3.11
    - file
    - pkg-config
    # yaksa's GPU rules call libtool, and depth 1 needs its makefiles regenerated.
    - libtool
    - automake
    - libhwloc
    # For a UCX built from source.
    - rdma-core
    - libnuma
libraries:
  hwloc: /opt/toolchain
  verbs: /opt/toolchain
