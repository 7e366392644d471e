"""What `install --from upstream` costs beyond downloading and unpacking the same archive."""

import tempfile
from pathlib import Path

from harness import VARIANTKIT, WORK, emptied, interleaved, limit, measure
from support import upstream
from support.github import loopback_github

ARCHIVES = {"whisper": (upstream.WHISPER, upstream.WHISPER_ARCHIVE), "llama": (upstream.LLAMA, upstream.LLAMA_ARCHIVE)}


def _added_seconds(engine, scratch):
    repository, name = ARCHIVES[engine]
    archive, target = upstream.archived(scratch / name, upstream.release_build(engine), level=6), scratch / "target"
    with loopback_github() as github:
        (asset,) = github.publish(repository, "b9222", {name: archive})["assets"]
        ours = [VARIANTKIT, "install", engine, "--from", "upstream"]
        plain = ["sh", "-c", 'curl -fsSLo archive "$0" && tar -xzf archive', asset["browser_download_url"]]
        samples = interleaved(
            {
                "ours": lambda: measure(*ours, env=github.env | emptied(target)).seconds,
                "plain": lambda: measure(*plain, env=emptied(target), cwd=target).seconds,
            },
            5,
        )
    return [own - other for own, other in zip(samples["ours"], samples["plain"], strict=True)]


def from_upstream():
    with tempfile.TemporaryDirectory(dir=WORK) as scratch:
        return [
            limit(f"what installing {engine} adds to curl and tar", "s", _added_seconds(engine, Path(scratch)), 5)
            for engine in ARCHIVES
        ]
