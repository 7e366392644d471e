"""Transfers that end: one retry policy, and waits that a stall or Ctrl-C cuts short."""
