"""Turn a toolchain definition into a root or an image."""
