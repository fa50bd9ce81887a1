"""The command line: arguments in, text out. One module for each command."""
