"""The installs on disk, under $VARIANTKIT_HOME."""
