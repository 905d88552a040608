# What is normal for each way of shipping. A profile takes what it does not say from `generic`.
#   rpath_style     the tag that its users rely on, or `any`
#   run_paths       which are allowed: `any`; `private`, to a directory of the package's own under
#                   /usr/lib or /opt; or `relative`, from $ORIGIN and inside the environment
#   needs_run_path  whether dependencies are found by run path alone
#   hardening       what hardening-missing looks for: pie, relro, now
#   cpus            for each family, the oldest processor that it runs on. A family that is left
#                   out is the package's own choice
#   severity        in place of a rule's own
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
  cpus: [x86_64_v2, aarch64, power8le]
debian:
  rpath_style: RUNPATH
  run_paths: private
  cpus: [x86_64, aarch64, power8le]
  severity: {rpath-forbidden: error}
rpm:
  run_paths: private
  hardening: [pie, relro, now]
