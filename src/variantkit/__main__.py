"""`python -m variantkit`."""

from variantkit.cli.main import main

main()
