"""The command line: arguments, exit codes, one file for each command, and progress output."""
