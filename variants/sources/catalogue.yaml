# The source for each `mpich.version` and `ucx.version`. Upstream's checksums are those in
# Spack's recipes.
mpich:
  "4.0.2":
    debian: {suite: bookworm, package: mpich}
    sha256: b27039f964afeb6b8a3e009c56b441cbe368c26d6d6476ad3bb7190996875860
  "4.0.3":
    url: https://www.mpich.org/static/downloads/4.0.3/mpich-4.0.3.tar.gz
    sha256: 17406ea90a6ed4ecd5be39c9ddcbfac9343e6ab4f77ac4e8c5ebe4a3e3b6c501
  "4.1.1":
    url: https://www.mpich.org/static/downloads/4.1.1/mpich-4.1.1.tar.gz
    sha256: ee30471b35ef87f4c88f871a5e2ad3811cd9c4df32fd4f138443072ff4284ca2
  "4.1.2":
    url: https://www.mpich.org/static/downloads/4.1.2/mpich-4.1.2.tar.gz
    sha256: 3492e98adab62b597ef0d292fb2459b6123bc80070a8aa0a30be6962075a12f0
  "4.2.1":
    url: https://www.mpich.org/static/downloads/4.2.1/mpich-4.2.1.tar.gz
    sha256: 23331b2299f287c3419727edc2df8922d7e7abbb9fd0ac74e03b9966f9ad42d7
  "4.2.3":
    url: https://www.mpich.org/static/downloads/4.2.3/mpich-4.2.3.tar.gz
    sha256: 7a019180c51d1738ad9c5d8d452314de65e828ee240bcb2d1f80de9a65be88a8
  "4.3.0":
    url: https://www.mpich.org/static/downloads/4.3.0/mpich-4.3.0.tar.gz
    sha256: 5e04132984ad83cab9cc53f76072d2b5ef5a6d24b0a9ff9047a8ff96121bcc63
  "4.3.1":
    url: https://www.mpich.org/static/downloads/4.3.1/mpich-4.3.1.tar.gz
    sha256: acc11cb2bdc69678dc8bba747c24a28233c58596f81f03785bf2b7bb7a0ef7dc
  "4.3.2":
    url: https://www.mpich.org/static/downloads/4.3.2/mpich-4.3.2.tar.gz
    sha256: 47d774587a7156a53752218c811c852e70ac44db9c502dc3f399b4cb817e3818
  "5.0.0":
    url: https://www.mpich.org/static/downloads/5.0.0/mpich-5.0.0.tar.gz
    sha256: e9350e32224283e95311f22134f36c98e3cd1c665d17fae20a6cc92ed3cffe11
  "5.0.1":
    url: https://www.mpich.org/static/downloads/5.0.1/mpich-5.0.1.tar.gz
    sha256: 8c1832a13ddacf071685069f5fadfd1f2877a29e1a628652892c65211b1f3327
ucx:
  "1.14.1":
    url: https://github.com/openucx/ucx/releases/download/v1.14.1/ucx-1.14.1.tar.gz
    sha256: baa0634cafb269a3112f626eb226bcd2ca8c9fcf0fec3b8e2a3553baad5f77aa
