"""variantkit's own wheel for Windows, cross-compiled from this checkout."""

import sys

from support.tools import BUILD_CACHE, REPOSITORY, run


def windows_wheel(folder):
    """Builds it into `folder`, and returns its path. It takes about 20 seconds, so ask once for a session."""
    run(sys.executable, REPOSITORY / ".ci/windows_wheel.py", folder, env=BUILD_CACHE)
    (wheel,) = folder.glob("variantkit-*-py3-none-win_amd64.whl")
    return wheel
