"""Many variants, night after night."""
