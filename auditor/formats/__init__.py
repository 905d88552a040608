"""Bytes to records. No policy lives here."""
