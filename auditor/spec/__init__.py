"""Load and validate users' YAML files, and report each error with its file and line."""
