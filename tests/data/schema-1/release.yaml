variants: [tiny]
rules: [rpath-build-dir]
budgets: {max_install_size: 1 MB}
waivers: waivers.yaml
manual: {notes: The release notes are written}
