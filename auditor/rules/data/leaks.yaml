# Each key is the effect of a flag on users who inherit it. Its value lists patterns for such flags.
sets the optimisation level of users' code: ['-O(\d*|[gsz]|fast)']
adds debug information to users' code: ['-g(\d|gdb\d?|dwarf\S*)?']
forces link-time optimisation on users: ['-flto\S*', -ffat-lto-objects, -fuse-linker-plugin]
picks the processor for users' code: ['-m(arch|cpu|tune)=.*', '-m(avx|sse[34]|fma)\S*', '-x(Host|CORE\S*)']
changes users' floating-point results: [-ffast-math, '-funsafe-math\S*', -ffinite-math-only]
hides users' mistakes, and breaks any compiler but gfortran: [-fallow-(argument-mismatch|invalid-boz)]
picks the language standard of users' code: ['-std=.*']
changes the warnings for users' code: ['-W(?![lap],).*', -w, '-pedantic\S*']
changes the checks in users' code: [-DNDEBUG, '(-Wp,)?-D_(FORTIFY_SOURCE|GLIBCXX_ASSERTIONS).*']
changes how users' code is generated:
  ['-f(sanitize|stack-(clash-)?protect|cf-protection|visibility|no-plt|profile-).*', --coverage, -pg]
needs a file that only the builder's distribution has: ['-specs=.*']
changes which libraries users' programs keep: ['-Wl,--(no-)?as-needed']
drops sections from users' programs: ['-Wl,--gc-sections']
stops LD_LIBRARY_PATH from overriding users' run paths: ['-Wl,--disable-new-dtags']
hides users' link errors:
  ['-Wl,--allow-(shlib-undefined|multiple-definition)', '-Wl,--unresolved-symbols=ignore.*', '-Wl,-z,muldefs']
removes a protection from users' programs:
  - -Wl,-z,(execstack|notext|norelro|lazy)
  - -Wa,--execstack
  - -fno-(stack-protector|stack-clash-protection|stack-check|pie|PIE)
  - -no-pie
  - (-Wp,)?-U_FORTIFY_SOURCE
  - -mbranch-protection=none
breaks symbol interposition in users' libraries: ['-Wl,-Bsymbolic\S*']
strips users' programs: [-s, '-Wl,(-s|--strip-all)']
