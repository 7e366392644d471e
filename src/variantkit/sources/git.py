"""Asks a git source for its refs, its history and its files."""

import os
from collections.abc import Sequence
from pathlib import Path

from variantkit.config.settings import cache_directory
from variantkit.errors import BuildError
from variantkit.model.recipe.recipe import Source
from variantkit.system.files import scratch_directory
from variantkit.system.processes import run

_LISTING_SECONDS, _HISTORY_SECONDS = 120, 600
_LOCAL_ONLY = tuple(f"protocol.{name}.allow=never" for name in ("http", "https", "ssh", "git", "ftp", "ftps"))


def is_local(url: str) -> bool:
    return url.startswith(("/", "file:"))


def git_environment() -> dict[str, str]:
    """Without the variables that would point git at the repository of a hook that runs us."""
    local = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")
    return {name: value for name, value in os.environ.items() if name not in local} | {"GIT_TERMINAL_PROMPT": "0"}


def _git(
    url: str, clone: Path | None, *arguments: str, settings: Sequence[str] = (), seconds: int | None = None
) -> str:
    options = [word for setting in ("core.autocrlf=false", *settings) for word in ("-c", setting)]
    outcome = run(["git", *options, *arguments], cwd=clone, env=git_environment(), timeout=seconds)
    if not outcome.ok:
        # git ends with general advice, and states the cause before that.
        causes = [line[:400] for line in outcome.stderr.splitlines() if line.startswith("fatal: ")]
        ending = f"{outcome.ending} ({causes[0]})" if causes else outcome
        raise BuildError(f"git {arguments[0]} for {url} {ending}.", "Check the URL, commit and network.")
    return outcome.stdout


def _start_clone(url: str, clone: Path) -> None:
    _git(url, clone, "init", "--quiet")
    _git(url, clone, "remote", "add", "--", "origin", url)


def check_out(source: Source, clone: Path, *, is_offline: bool) -> None:
    url, commit = source.git or "", source.commit or ""
    clone.mkdir()
    _start_clone(url, clone)
    _git(url, clone, "fetch", "--quiet", "--depth=1", "origin", commit)
    _git(url, clone, "checkout", "--quiet", commit)
    if not source.submodules:
        return
    # A repository on this machine may have submodules that are not.
    local_only = _LOCAL_ONLY if is_offline else ()
    try:
        _git(url, clone, "submodule", "update", "--quiet", "--init", "--recursive", settings=local_only)
    except BuildError as error:
        if is_offline:
            error.hint = "--offline fetches no submodule from elsewhere. Leave it out once, or give --source DIR."
        raise


def remote_refs(url: str) -> str:
    return _git(url, None, "ls-remote", "--", url, "HEAD", "refs/tags/*", seconds=_LISTING_SECONDS)


def first_ref(url: str, refs: Sequence[str]) -> tuple[str, str] | None:
    """The first of these that the repository has, with its commit. An annotated tag is followed to its commit."""
    patterns = [pattern for ref in refs for pattern in (ref, f"{ref}^{{}}")]
    listing = _git(url, None, "ls-remote", "--", url, *patterns, seconds=_LISTING_SECONDS)
    commits = {ref: commit for commit, _, ref in (line.partition("\t") for line in listing.splitlines())}
    return next(((ref, commits.get(f"{ref}^{{}}", commits[ref])) for ref in refs if ref in commits), None)


def _history(url: str, wanted: Sequence[str], listed: str) -> list[str]:
    """Fetches the commits alone, where the server can leave their files out."""
    with scratch_directory(cache_directory() / "tmp") as clone:
        _start_clone(url, clone)
        _git(
            url, clone, "fetch", "--quiet", "--no-tags", "--filter=tree:0", "origin", *wanted, seconds=_HISTORY_SECONDS
        )
        return _git(url, clone, "rev-list", listed).split()


def is_ancestor(url: str, earlier: str, commit: str) -> bool:
    return earlier in _history(url, [commit], commit)


def commits_starting(url: str, prefix: str) -> list[str]:
    """A server hands out a commit only by its full hash, so this looks through the history of its branches and tags."""
    wanted = ["refs/heads/*:refs/remotes/origin/*", "refs/tags/*:refs/tags/*"]
    return [commit for commit in _history(url, wanted, "--all") if commit.startswith(prefix.lower())]
