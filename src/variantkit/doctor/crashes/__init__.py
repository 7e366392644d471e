"""The steps from a log to its faults and their fixes, and the data that guides them."""
