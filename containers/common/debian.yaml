# What every Debian-based toolchain needs beside its compilers.
packages:
  - make
  - ccache
  - patch
  - perl
  - python3
  - file
  - pkg-config
  - libc6-dev
  # yaksa's GPU rules call libtool, and depth 1 needs its makefiles regenerated.
  - libtool-bin
  - automake
  - libhwloc-dev
  - libfabric-dev
  - libslurm-dev
  - libpmix-dev
  # For a UCX built from source.
  - libibverbs-dev
  - librdmacm-dev
  - libnuma-dev
libraries:
  libfabric: /usr
  hwloc: /usr
  slurm: /usr
  verbs: /usr
  pmix: /usr/lib/$MULTIARCH/pmix2
