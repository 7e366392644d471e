"""What a released commit builds, packs and publishes. It is slow to make, so it is kept between runs."""

import hashlib
import shutil
from dataclasses import dataclass
from pathlib import Path

from promises.releases import SCRIPTS, SECOND, kept_for, made_once
from support.tools import need, run

BUILDER = SCRIPTS / "build_parts.py"
NO_PASSWORD = {"COSIGN_PASSWORD": ""}
YANK_REASON = "cuda12-sm75 gives wrong results"
CI_RUN = {
    "GITHUB_ACTIONS": "true",
    "GITHUB_SERVER_URL": "https://ci.example",
    "GITHUB_REPOSITORY": "org/engines",
    "GITHUB_RUN_ID": "77",
    "GITHUB_RUN_ATTEMPT": "1",
    "GITHUB_SHA": "c" * 40,
}


@dataclass(frozen=True)
class Artifacts:
    """A directory that holds:

    project/              a recipe for qwentts 2026.8, on the stand-in source
    built/                the layout that `build` wrote: core and x64
    unsigned-1 to -5/     that with sse42, cuda12-sm75, rocm-gfx1030 and rocm-runtime, as revisions 1 to 5
    signed-1, -2/         a repository after `publish` of revision 1, and then of 2, with right.key
    forged-2/             revision 2, signed with wrong.key
    binaries/, packed/    loose binaries, and the layout of other@2.0 that `pack` made of them
    modules/, driver/     the stand-in GPU modules, and a stand-in NVIDIA driver

    The second release adds:

    channels/             signed-2, with revision 3 in the channel nightly, and 4 not promoted
    yanked/               channels, after a yank of revision 2
    base/                 a base for container images
    """  # noqa: D400, D415

    root: Path

    def __truediv__(self, name):
        return self.root / name

    def ref(self, name):
        return f"oci:{self.root / name}"

    def put(self, name, directory):
        """Makes `directory` a copy of one layout, as when a repository changes under its users."""
        shutil.rmtree(directory, ignore_errors=True)
        return f"oci:{shutil.copytree(self.root / name, directory)}"

    def cards(self, capabilities="75"):
        """The environment of a machine with these NVIDIA cards."""
        driver = {"LD_LIBRARY_PATH": str(self.root / "driver"), "CUDA_VISIBLE_DEVICES": None}
        return driver | {"STANDIN_CARDS": capabilities}

    @property
    def signing(self):
        return ["--sign-key", self.root / "right.key"]

    @property
    def trusting(self):
        return ["--key", self.root / "right.pub"]

    def publish(self, release, revision, repository, *options):
        release(
            "publish", "qwentts", repository, "--from", self.ref(f"unsigned-{revision}"), "--allow-partial", *options
        )


def _sign(old, out):
    for name in ("right", "wrong"):
        run("cosign", "generate-key-pair", "--output-key-prefix", out / name, env=NO_PASSWORD)
    out.publish(old, 1, out.ref("signed-1"), *out.signing)
    out.publish(old.using(**CI_RUN), 2, out.put("signed-1", out / "signed-2"), *out.signing)
    out.publish(old, 2, out.ref("forged-2"), "--sign-key", out / "wrong.key")


def _promote_and_yank(old, out):
    channels = out.put("signed-2", out / "channels")
    for revision in (3, 4):
        out.publish(old, revision, channels, "--no-promote", *out.signing)
    old("promote", "qwentts@2026.8-3", channels, "--channel", "nightly", *out.signing)
    old("yank", "qwentts@2026.8-2", out.put("channels", out / "yanked"), "--reason", YANK_REASON, *out.signing)


def written_by(commit, old, tree, python, directory):
    """A copy in `directory`, so that a fault in the code under test cannot damage what is kept."""

    def write(root):
        need("c++", "nvcc", "clang-19", "ld.lld-19", "clang-offload-bundler-19")
        places = {"VARIANTKIT_HOME": directory / "home", "VARIANTKIT_CACHE": kept_for(commit) / "cache"}
        run(python, "-I", BUILDER, tree, root, env=places | {"VARIANTKIT_TEST_CACHE": kept_for(commit)})
        publisher, out = old.using(**places, **NO_PASSWORD), Artifacts(root)
        publisher("pack", "other@2.0", out / "binaries", "--quick", "--out", out / "packed")
        _sign(publisher, out)
        if commit == SECOND:
            _promote_and_yank(publisher, out)

    need("cosign")
    writers = hashlib.sha256(BUILDER.read_bytes() + Path(__file__).read_bytes()).hexdigest()[:16]
    kept = made_once(kept_for(commit) / f"artifacts-{writers}", write)
    return Artifacts(shutil.copytree(kept, directory / "artifacts", symlinks=True))
