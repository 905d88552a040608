"""YAML to validated variants and toolchains, with errors by file and line."""
