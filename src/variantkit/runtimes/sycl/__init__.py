"""Intel's GPUs, through oneAPI and Level Zero."""
