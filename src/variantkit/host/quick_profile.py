"""What `detect --json` prints. It skips the model of variants.toml, which takes longer to load than to detect."""

import tomli

from variantkit.config import BUILT_IN
from variantkit.host import facts

# What a fork's broken variants.toml can raise, since no model has checked it.
_BAD_POLICY = (ValueError, LookupError, TypeError, AttributeError)


def quick_profile() -> object:
    try:
        found = facts.of_this_machine(tomli.loads((BUILT_IN / "variants.toml").read_text(encoding="utf-8")))
    except _BAD_POLICY:
        from variantkit.host.detect import detect  # noqa: PLC0415 - it says what is wrong with the file

        return detect().to_json()
    return facts.checked(found).to_json()
