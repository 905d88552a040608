"""Build and audit many variants, night after night."""
