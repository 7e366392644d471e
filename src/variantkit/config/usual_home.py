"""To be deleted once cli/quick_run.py imports `system.quick_start`."""

from variantkit.system.quick_start import usual_home

__all__ = ["usual_home"]
