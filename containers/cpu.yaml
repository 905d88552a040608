extends: common/debian.yaml
description: Debian 12, gcc 12.2, UCX 1.13.1
image: debian:12
bootstrap: {suite: bookworm}
packages: [gcc, g++, gfortran, libucx-dev]
compilers: {gcc: "12.2", fc: gfortran}
libraries: {ucx: /usr}
