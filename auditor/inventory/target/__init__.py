"""Open and describe the systems that installs will run on."""
