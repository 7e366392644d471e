"""To be deleted once install/ and export/ import CorruptError from `errors`."""

from variantkit.errors import CorruptError

__all__ = ["CorruptError"]
