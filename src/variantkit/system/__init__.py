"""What the running operating system does: files, locks, links and processes.

`interface.py` lists all that differs between systems, and `machine.SYSTEM` is this machine's implementation.
What a *target* system is like is a pure value, in `model/target.py`.
"""
