# The least that builds the tiny projects, as a root of its own.
conda:
  packages: [gcc_impl_$PLATFORM=13.4, sysroot_$PLATFORM=2.17, bash, coreutils, findutils, grep, make, sed]
compilers: {gcc: "13.4"}
