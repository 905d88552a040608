# The conventions of each packaging system. A profile inherits unset keys from `generic`.
#   rpath_style     the tag that users rely on: RPATH, RUNPATH or `any`
#   run_paths       the allowed run paths: `any`; `private`, the package's own directory under
#                   /usr/lib or /opt; or `relative`, from $ORIGIN and inside the environment
#   needs_run_path  whether dependencies are found only through run paths
#   hardening       the protections that hardening-missing checks: pie, relro, now
#   cpus            the oldest supported processor of each family; the package decides for others
#   severity        overrides of the rules' default severities
generic:
  rpath_style: any
  run_paths: any
  needs_run_path: false
  hardening: [pie, relro]
  cpus: [x86_64_v2, aarch64, power9le]
  severity: {}
spack:
  rpath_style: RPATH
  needs_run_path: true
  cpus: []
conda:
  run_paths: relative
  hardening: [pie, relro, now]
  cpus: [x86_64_v2, aarch64, power8le]
wheel:
  run_paths: relative
  cpus: [x86_64, aarch64, power8le]
debian:
  rpath_style: RUNPATH
  run_paths: private
  cpus: [x86_64, aarch64, power8le]
  severity: {rpath-forbidden: error}
rpm:
  run_paths: private
  hardening: [pie, relro, now]
