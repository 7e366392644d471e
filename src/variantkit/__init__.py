"""Build ggml engines for every CPU and GPU, and install the one that runs on this machine."""
