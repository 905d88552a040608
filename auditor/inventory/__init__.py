"""Scan an install, and describe it as immutable facts for the rules to check."""
