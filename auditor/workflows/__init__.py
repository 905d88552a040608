"""Commands that combine building, auditing and reporting."""
