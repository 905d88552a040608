"""A release held against a checklist, and the record of its approval."""
