"""Notes in the hub's cache that let `variantkit run` find a checked model without importing the rest of this package.

A note has a line for each file that the answer rests on: its size and time, and its path. Any change voids the note.
"""

import os

# ruff: noqa: PTH111, PTH116, PTH117, PTH118, PTH123

NOTES = ".variantkit"
LONGEST_PLAIN_PATH = 259
_PASSED, _WATCHED = "+", "-"


def folder_name(repository: str) -> str:
    return f"models--{repository.replace('/', '--')}"


def note_path(model: str, *, with_projector: bool) -> str:
    """Inside the cache, for a model that is written as `hf:OWNER/REPO...`."""
    owner, _, rest = model.removeprefix("hf:").partition("/")
    name = rest.replace("@", "/").replace(":", "/").partition("/")[0]
    # In hex, since some file systems fold case and refuse colons.
    which = rest.removeprefix(name).encode(errors="replace").hex() + ("p" if with_projector else "m")
    return os.path.join(folder_name(f"{owner}/{name}"), NOTES, "ready", which)


def stamp(path: str) -> str:
    """Changes whenever the file does."""
    try:
        status = os.stat(path)
    except OSError:
        return "missing"
    return f"{status.st_size} {status.st_mtime_ns}"


def note_text(root: str, passed: list[str], watched: list[str]) -> str:
    """`passed` are the files that an engine is given. All paths are relative to the cache's `root`."""
    marked = [*((_PASSED, path) for path in passed), *((_WATCHED, path) for path in watched)]
    return "\n".join(f"{mark}\t{stamp(os.path.join(root, path))}\t{path}" for mark, path in marked)


def _usual_root() -> str | None:
    """As huggingface_hub finds it, unless there is something to expand."""
    named = os.environ.get
    home = named("HF_HOME", os.path.join(named("XDG_CACHE_HOME", os.path.expanduser("~/.cache")), "huggingface"))
    root = named("HF_HUB_CACHE", named("HUGGINGFACE_HUB_CACHE", os.path.join(home, "hub")))
    return os.path.normpath(root) if os.path.isabs(root) and not {"$", "%"} & set(root) else None


def ready_files(model: str, *, with_projector: bool) -> list[str] | None:
    """None if the model must be looked up, checked or downloaded."""
    if (root := _usual_root()) is None:
        return None
    try:
        with open(os.path.join(root, note_path(model, with_projector=with_projector)), encoding="utf-8") as note:
            lines = [line.split("\t") for line in note.read().split("\n")]
        files = [(mark, noted, os.path.join(root, path)) for mark, noted, path in lines]
    except (OSError, ValueError):
        return None
    is_valid = all(stamp(path) == noted and len(path) <= LONGEST_PLAIN_PATH for _, noted, path in files)
    return [path for mark, _, path in files if mark == _PASSED] if is_valid else None
