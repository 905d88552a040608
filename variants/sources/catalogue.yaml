# The origins of each `mpich.version` and `ucx.version`, in the order that they are tried.
# Upstream's checksums are those in Spack's or conda-forge's recipes.
mpich:
  "4.0.2":
    - url: https://www.mpich.org/static/downloads/4.0.2/mpich-4.0.2.tar.gz
      sha256: 5a42f1a889d4a2d996c26e48cbf9c595cbf4316c6814f7c181e3320d21dedd42
    - debian: {suite: bookworm, package: mpich, file: mpich_4.0.2.orig.tar.xz}
      sha256: b27039f964afeb6b8a3e009c56b441cbe368c26d6d6476ad3bb7190996875860
  "4.0.3":
    - url: https://www.mpich.org/static/downloads/4.0.3/mpich-4.0.3.tar.gz
      sha256: 17406ea90a6ed4ecd5be39c9ddcbfac9343e6ab4f77ac4e8c5ebe4a3e3b6c501
  "4.1":
    - url: https://www.mpich.org/static/downloads/4.1/mpich-4.1.tar.gz
      sha256: 8b1ec63bc44c7caa2afbb457bc5b3cd4a70dbe46baba700123d67c48dc5ab6a0
  "4.1.1":
    - url: https://www.mpich.org/static/downloads/4.1.1/mpich-4.1.1.tar.gz
      sha256: ee30471b35ef87f4c88f871a5e2ad3811cd9c4df32fd4f138443072ff4284ca2
  "4.1.2":
    - url: https://www.mpich.org/static/downloads/4.1.2/mpich-4.1.2.tar.gz
      sha256: 3492e98adab62b597ef0d292fb2459b6123bc80070a8aa0a30be6962075a12f0
  "4.2.0":
    - url: https://www.mpich.org/static/downloads/4.2.0/mpich-4.2.0.tar.gz
      sha256: a64a66781b9e5312ad052d32689e23252f745b27ee8818ac2ac0c8209bc0b90e
  "4.2.1":
    - url: https://www.mpich.org/static/downloads/4.2.1/mpich-4.2.1.tar.gz
      sha256: 23331b2299f287c3419727edc2df8922d7e7abbb9fd0ac74e03b9966f9ad42d7
    - debian: {suite: trixie, package: mpich, file: mpich_4.3.0+really4.2.1.orig.tar.xz}
      sha256: 336c6609d6f9f5b6a668d9d8654f26eb381552de08ff853f41e6af27f5a99b9f
  "4.2.2":
    - url: https://www.mpich.org/static/downloads/4.2.2/mpich-4.2.2.tar.gz
      sha256: 883f5bb3aeabf627cb8492ca02a03b191d09836bbe0f599d8508351179781d41
  "4.2.3":
    - url: https://www.mpich.org/static/downloads/4.2.3/mpich-4.2.3.tar.gz
      sha256: 7a019180c51d1738ad9c5d8d452314de65e828ee240bcb2d1f80de9a65be88a8
  "4.3.0":
    - url: https://www.mpich.org/static/downloads/4.3.0/mpich-4.3.0.tar.gz
      sha256: 5e04132984ad83cab9cc53f76072d2b5ef5a6d24b0a9ff9047a8ff96121bcc63
  "4.3.1":
    - url: https://www.mpich.org/static/downloads/4.3.1/mpich-4.3.1.tar.gz
      sha256: acc11cb2bdc69678dc8bba747c24a28233c58596f81f03785bf2b7bb7a0ef7dc
  "4.3.2":
    - url: https://www.mpich.org/static/downloads/4.3.2/mpich-4.3.2.tar.gz
      sha256: 47d774587a7156a53752218c811c852e70ac44db9c502dc3f399b4cb817e3818
  "5.0.0":
    - url: https://www.mpich.org/static/downloads/5.0.0/mpich-5.0.0.tar.gz
      sha256: e9350e32224283e95311f22134f36c98e3cd1c665d17fae20a6cc92ed3cffe11
  "5.0.1":
    - url: https://www.mpich.org/static/downloads/5.0.1/mpich-5.0.1.tar.gz
      sha256: 8c1832a13ddacf071685069f5fadfd1f2877a29e1a628652892c65211b1f3327
  "5.0.2":
    - url: https://www.mpich.org/static/downloads/5.0.2/mpich-5.0.2.tar.gz
      sha256: 928c2f18d350a91443fe8024ad01ce2c6009e9c551e0a73e797fc567f119137d
ucx:
  "1.14.0":
    - url: https://github.com/openucx/ucx/releases/download/v1.14.0/ucx-1.14.0.tar.gz
      sha256: 9bd95e2059de5dece9dddd049aacfca3d21bfca025748a6a0b1be4486e28afdd
  "1.14.1":
    - url: https://github.com/openucx/ucx/releases/download/v1.14.1/ucx-1.14.1.tar.gz
      sha256: baa0634cafb269a3112f626eb226bcd2ca8c9fcf0fec3b8e2a3553baad5f77aa
  "1.15.0":
    - url: https://github.com/openucx/ucx/releases/download/v1.15.0/ucx-1.15.0.tar.gz
      sha256: 4b202087076bc1c98f9249144f0c277a8ea88ad4ca6f404f94baa9cb3aebda6d
  "1.16.0":
    - url: https://github.com/openucx/ucx/releases/download/v1.16.0/ucx-1.16.0.tar.gz
      sha256: f73770d3b583c91aba5fb07557e655ead0786e057018bfe42f0ebe8716e9d28c
  "1.17.0":
    - url: https://github.com/openucx/ucx/releases/download/v1.17.0/ucx-1.17.0.tar.gz
      sha256: 34658e282f99f89ce7a991c542e9727552734ac6ad408c52f22b4c2653b04276
  "1.18.0":
    - url: https://github.com/openucx/ucx/releases/download/v1.18.0/ucx-1.18.0.tar.gz
      sha256: fa75070f5fa7442731b4ef5fc9549391e147ed3d859afeb1dad2d4513b39dc33
  "1.18.1":
    - url: https://github.com/openucx/ucx/releases/download/v1.18.1/ucx-1.18.1.tar.gz
      sha256: 8018dd75f11b5e8d6e57dcdb5b798d2c1f000982c353efde1f3170025c6c3b4c
  "1.19.0":
    - url: https://github.com/openucx/ucx/releases/download/v1.19.0/ucx-1.19.0.tar.gz
      sha256: 9af07d55281059542f20c5b411db668643543174e51ac71f53f7ac839164f285
  "1.19.1":
    - url: https://github.com/openucx/ucx/releases/download/v1.19.1/ucx-1.19.1.tar.gz
      sha256: dea5d821fce05b6ffe175a74e6e148386dd85791409fc71242f3d1369100fd8a
  "1.20.0":
    - url: https://github.com/openucx/ucx/releases/download/v1.20.0/ucx-1.20.0.tar.gz
      sha256: 7c8a6093cada179aa1d851b83625e3b25ed5658966e309de5118c27a038c7ef9
  "1.20.1":
    - url: https://github.com/openucx/ucx/releases/download/v1.20.1/ucx-1.20.1.tar.gz
      sha256: 545c419a7b5e04643cb8bff5a19b3b5071a8f8f0605f1e8efb36f8f3d7bfb9d3
  "1.22.0":
    - url: https://github.com/openucx/ucx/releases/download/v1.22.0/ucx-1.22.0.tar.gz
      sha256: 258941cddd14ca60d38c0d31b9b09ec1052c901086841011a498da8b55a3cb24
