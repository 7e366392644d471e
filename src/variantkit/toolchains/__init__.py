"""Compilers and GPU toolkits: this machine's, or fetched ones."""
