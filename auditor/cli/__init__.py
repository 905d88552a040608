"""The command line, with one module per command. No other package prints or exits."""
