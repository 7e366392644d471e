"""Which of a repository's files `hf:OWNER/REPO[:QUANT]` means. The rules are those of llama.cpp and Ollama. Pure."""

import re
from collections.abc import Sequence
from pathlib import PurePosixPath

from variantkit.errors import InputError
from variantkit.model.base import some_of
from variantkit.model.recipe.models import HubFile, HubQuant

_USUAL_QUANTS = ("Q4_K_M", "Q8_0")
_PROJECTOR = "mmproj"
_NOT_A_MODEL = re.compile(rf"{_PROJECTOR}|imatrix|(^|[-._])(mtp|eagle3|dflash|dspark)-", re.IGNORECASE)
_QUANT = re.compile(r"(?:^|[-./])((?:UD-)?(?:[IT]?Q|B?F|FP|MXFP)([0-9]+)\w*)(?=[-.])", re.IGNORECASE)


def is_projector(path: str) -> bool:
    return _PROJECTOR in PurePosixPath(path).name.lower()


def _first_files(paths: Sequence[str]) -> list[str]:
    """The GGUF files that an engine can be given: of a split one, the first."""
    return sorted(path for path in paths if path.endswith(".gguf") and HubFile("", path).shards()[0].path == path)


def _models(paths: Sequence[str]) -> list[str]:
    return [path for path in _first_files(paths) if not _NOT_A_MODEL.search(PurePosixPath(path).name)]


def _bits(path: str) -> int:
    found = _QUANT.findall(path)
    return int(found[-1][1][:3]) if found else 0


def _named(quant: str, models: Sequence[str]) -> list[str]:
    """As a whole word, so that F16 is not BF16, and Q6_K is not Q6_K_L."""
    word = re.compile(rf"(^|[-./]){re.escape(quant)}([-.]|$)", re.IGNORECASE)
    return list(filter(word.search, models))


def _no_match(wanted: HubQuant, paths: Sequence[str]) -> InputError:
    if quants := [found[-1][0] for found in map(_QUANT.findall, _models(paths)) if found]:
        hint = f"Choose from: {', '.join(dict.fromkeys(quants))}."
        return InputError(f"{wanted.repository} has no quantisation {wanted.quant}.", hint)
    files = _models(paths) or sorted(path for path in paths if path.endswith(".bin"))
    hint = f"Write it as hf:{wanted.repository}/FILE, with one of: {some_of(files)}"
    lacking = f"quantisation {wanted.quant}" if _models(paths) else "GGUF model"
    return InputError(f"{wanted.repository} has no {lacking}.", hint if files else "Look for one that ends in -GGUF.")


def model_among(paths: Sequence[str], wanted: HubQuant) -> str:
    models = _models(paths)
    found = [path for quant in ([wanted.quant] if wanted.quant else _USUAL_QUANTS) for path in _named(quant, models)]
    if choices := found if wanted.quant else [*found, *models]:
        return choices[0]
    raise _no_match(wanted, paths)


def _projector_among(paths: Sequence[str], model: str) -> str | None:
    """One beside the model or above it: the nearest, and then the closest in precision."""
    folders = PurePosixPath(model).parents

    def distance(path: str) -> tuple[int, int]:
        return folders.index(PurePosixPath(path).parent), abs(_bits(path) - _bits(model))

    projectors = (path for path in _first_files(paths) if is_projector(path) and PurePosixPath(path).parent in folders)
    return min(projectors, key=distance, default=None)


def files_among(paths: Sequence[str], wanted: HubQuant) -> list[str]:
    """The model, and then its projector if it has one."""
    model = model_among(paths, wanted)
    return [model, *filter(None, [_projector_among(paths, model)])]
