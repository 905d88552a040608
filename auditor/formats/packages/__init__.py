"""Readers for Debian, RPM, conda, wheel and tar packages."""
