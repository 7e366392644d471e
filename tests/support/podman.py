"""Runs images with Podman, in a store that a test has to itself."""

import os
import shutil
import tempfile
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from support.tools import need, run

_NOBODY = 65534
_LOGINS = ("REGISTRY_AUTH_FILE", "DOCKER_CONFIG")
# These suit a machine with no systemd and no cgroups to hand out, as in CI.
_ENGINE = ("--runtime", "runc", "--cgroup-manager", "cgroupfs", "--events-backend", "none", "--storage-driver", "vfs")
_CONTAINER = ("--rm", "--network", "none", "--ulimit", "nofile=1024:1024", "--ulimit", "nproc=4096:4096")


@dataclass(frozen=True)
class Podman:
    folder: Path
    """Any user may read it."""
    is_nobody: bool

    def _command(self):
        places = ("--root", self.folder / "store", "--runroot", self.folder / "run", "--tmpdir", self.folder / "tmp")
        if not self.is_nobody:
            return ["podman", *_ENGINE, *places]
        # The ranges of ids that a rootless user needs are lent only inside a mount namespace.
        lend = 'for ids in subuid subgid; do mount --bind "$0" /etc/$ids; done; exec "$@"'
        become = ["setpriv", f"--reuid={_NOBODY}", f"--regid={_NOBODY}", "--clear-groups"]
        return ["unshare", "-m", "sh", "-ec", lend, self.folder / "ids", *become, "podman", *_ENGINE, *places]

    def __call__(self, *arguments, **options):
        own = dict.fromkeys(("HOME", "XDG_RUNTIME_DIR", "XDG_CONFIG_HOME", "XDG_DATA_HOME", "TMPDIR"), self.folder)
        return run(*self._command(), *arguments, env=own | dict.fromkeys(_LOGINS), cwd=self.folder, **options)

    def shared(self, source):
        """A copy of a folder, which the container's user can read."""
        copy = shutil.copytree(source, self.folder / f"copy{len(list(self.folder.glob('copy*')))}")
        run("chmod", "-R", "a+rX", copy)
        return copy

    def load(self, layout, tag, *options):
        """Returns the image's id."""
        copy = self.shared(layout).relative_to(self.folder)
        return self("pull", "--quiet", *options, f"oci:{copy}:{tag}").stdout.split()[-1]

    def run(self, image, *arguments, entrypoint=None, mounted=None, read_only=True, **options):
        """`mounted` is seen on /mnt."""
        flags = [*["--read-only"] * read_only, *(["--entrypoint", entrypoint] if entrypoint else [])]
        flags += ["--volume", f"{self.shared(mounted)}:/mnt:ro"] if mounted else []
        return self("run", *_CONTAINER, *flags, image, *arguments, **options)


@contextmanager
def private_podman(*, rootless=False):
    """For anyone but root, Podman is always rootless."""
    need("podman", "runc", "newuidmap")
    # Not under pytest's folder: only its owner may enter that, and Podman wants short paths.
    podman = Podman(Path(tempfile.mkdtemp(prefix="podman", dir="/tmp")), is_nobody=rootless and os.getuid() == 0)
    (podman.folder / "ids").write_text("nobody:200000:65536\n")
    if podman.is_nobody:
        os.chown(podman.folder, _NOBODY, _NOBODY)
    try:
        yield podman
    finally:
        podman("rmi", "--all", "--force", status=None)
        podman("system", "migrate", status=None)  # ends the process that holds a rootless user's namespaces
        shutil.rmtree(podman.folder)
