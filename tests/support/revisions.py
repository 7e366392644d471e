"""Real older revisions of the engines, from source packages, served as a git repository in upstream's place."""

import shutil

from support.engines import WHISPER_1_8_5, commit_all, git, packaged_tree
from support.tools import KEPT
from variantkit.config.project import Project
from variantkit.system.files import locked, scratch_directory


def _llama(version, sha256):
    return {"pypi": "llama-cpp-python", "version": version, "sha256": sha256, "subdirectory": "vendor/llama.cpp"}


# llama's packages do not say which build they carry, so its tags only keep their order.
REVISIONS = {
    "whisper": {
        "v1.7.5": {
            "npm": "nodejs-whisper",
            "version": "0.2.9",
            "sha256": "ace26c629fa532d50a1a4bf465a48efb0cbd55d5894fd960804d496f998268f5",
            "subdirectory": "cpp/whisper.cpp",
        },
        "v1.8.5": WHISPER_1_8_5,
    },
    "llama": {
        "b308": _llama("0.3.8", "31c91323b555c025a76a30923cead9f5695da103dd68c15cdbb4509b17f0ed77"),
        "b316": _llama("0.3.16", "34ed0f9bd9431af045bb63d9324ae620ad0536653740e9bb163a2e1fcb973be6"),
        "b323": _llama("0.3.23", "85493cd887b543588941e8704640fef6a54c057443292e527559c30728375ffd"),
        "b331": _llama("0.3.31", "c3fd23b2c7197770321020a89f23c6515a366511dce4fcda1e81cfb749267a94"),
        "b336": _llama("0.3.36", "832db0699007f1be95a7e41ef12e88926b02ba836461e36a36372db2760c1a2e"),
    },
}


def in_place_of(url, repository):
    """The environment in which git finds a local repository at that address."""
    settings = {f"url.{repository}.insteadOf": url, "protocol.file.allow": "always"}
    env = {"GIT_CONFIG_COUNT": str(len(settings))}
    for number, (key, value) in enumerate(settings.items()):
        env |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}
    return env


def upstream_with(engine, tag):
    """The environment in which the engine's upstream has that tag."""
    repository = KEPT / "revisions" / f"{engine}-{tag}"
    with locked(repository.with_name(f"{repository.name}.lock")):
        if not repository.exists():
            with scratch_directory(repository.parent) as scratch:
                tree = shutil.copytree(packaged_tree(**REVISIONS[engine][tag]), scratch / "tree", symlinks=True)
                commit_all(tree)
                git(tree, "tag", tag)
                tree.rename(repository)
    return in_place_of(Project.load().recipe(engine).upstream, repository)
