"""Reads executables and libraries: a file for each format and each instruction set."""
