schema: 1
waivers:
  - rule: rpath-build-dir
    path: lib/libmpi.so
    subject: [/tmp/build/lib]
    variants: [tiny]
    severity: error
    reason: Nothing is ever found there
    owner: packaging
    expires: 2999-12-31
  - {rule: oversized-file, path: lib/libmpi.so, subject: size, max_size: 250 kB,
     variants: tin*, reason: Ten architectures, owner: packaging, expires: 2999-01-31}
