"""An install to frozen facts."""
