"""Every fact about an install, and every document that is saved."""
