"""Apple silicon's GPU. The platform's own compilers build for it."""
