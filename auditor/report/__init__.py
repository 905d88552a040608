"""Render saved documents as reports. This package does not run rules."""
