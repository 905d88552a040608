"""Rewrite the GPU sections of ELF files and archives, and verify the result."""
