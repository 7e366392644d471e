"""Which of an engine's releases `prune` keeps. Pure."""

from dataclasses import dataclass

from variantkit.model.channels import STABLE
from variantkit.model.versions import is_older_release
from variantkit.oci.catalog import Catalog


@dataclass(frozen=True)
class Retention:
    keep: int | None = None
    """How many of each channel's newest releases; None keeps them all."""
    drops_yanked: bool = False

    def dropped(self, catalog: Catalog) -> list[str]:
        return [release for release in catalog.releases if not self._keeps(release, catalog)]

    def _keeps(self, release: str, catalog: Catalog) -> bool:
        if self.drops_yanked and release in catalog.yanked:
            return False
        # One that is in no channel yet is on its way to the stable one.
        channels = catalog.channels_of(release) or [STABLE]
        return any(self._is_recent(release, catalog.offered(channel)) for channel in channels)

    def _is_recent(self, release: str, offered: list[str]) -> bool:
        """Yanked releases and pre-releases are not counted, and go when those around them do."""
        if self.keep is None or len(offered) < self.keep:
            return True
        return not is_older_release(release, offered[-self.keep])
