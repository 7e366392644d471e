"""A root of a newer Debian, for toolkits that this machine's release lacks. Making and entering one needs root."""

import os
import shutil
from pathlib import Path

from support.tools import REPOSITORY, run

CHECKOUT = "/mnt"
"""Where the repository is seen inside."""
_NETWORK_FILES = ("/etc/hosts", "/etc/resolv.conf", "/etc/pip.conf", "/etc/ssl/certs/ca-certificates.crt")
_PATH = "/usr/sbin:/usr/bin"


def _mirror():
    """The one that this machine's apt uses."""
    found = run("apt-get", "indextargets", "--format", "$(REPO_URI)", "Label: Debian").stdout.split()
    assert found, "apt knows no Debian mirror; run apt-get update"
    return found[0]


def inside(root, *command, **options):
    """The mounts are private, so they end with the command."""
    mounts = (
        'mount -t proc proc "$0/proc" && mount --rbind /dev "$0/dev" && '
        f'mount --bind -o ro "$1" "$0{CHECKOUT}" && shift && exec chroot "$0" "$@"'
    )
    env = ["env", "-u", "VARIANTKIT_HOME", "-u", "VARIANTKIT_CACHE", "-u", "VARIANTKIT_CONFIG", "-u", "TMPDIR"]
    env += ["HOME=/root", f"PATH={_PATH}"]
    return run("unshare", "--mount", "sh", "-c", mounts, root, REPOSITORY, *env, *command, **options)


def _share_the_network(root):
    for file in filter(Path.exists, map(Path, _NETWORK_FILES)):
        copy = root / file.relative_to("/")
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(file, copy)


def make(root, suite, packages):
    """Reuses one that was finished."""
    assert os.geteuid() == 0, "a Debian root needs root"
    assert shutil.which("debootstrap"), "a Debian root needs debootstrap"
    bootstrapped, installed = root / "bootstrapped", root / "installed"
    if not bootstrapped.exists():
        shutil.rmtree(root, ignore_errors=True)
        root.mkdir(parents=True)
        # An older debootstrap does not know the suite's name.
        script = "/usr/share/debootstrap/scripts/sid"
        run("unshare", "--mount", "debootstrap", "--variant=minbase", suite, root, _mirror(), script)
        bootstrapped.touch()
    if not installed.exists() or installed.read_text().split() != packages:
        _share_the_network(root)
        # A mirror may be a snapshot. Signatures are still checked.
        apt = ["env", "DEBIAN_FRONTEND=noninteractive", "apt-get", "-qq", "-o", "Acquire::Check-Valid-Until=false"]
        inside(root, *apt, "update")
        inside(root, *apt, "install", "--no-install-recommends", *packages)
        inside(root, *apt, "clean")
        installed.write_text(" ".join(packages))
    _share_the_network(root)
    return root
