"""Check a release against a checklist, and record its approval."""
