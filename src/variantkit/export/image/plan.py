"""What an engine's image holds and how it starts: its layers and its settings. Pure."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from variantkit.errors import InputError
from variantkit.model.install.record import InstallPlan, StoredPart
from variantkit.model.policy.variants import Variants
from variantkit.model.release.part import Part
from variantkit.oci.image.config import MAX_LAYERS, Image
from variantkit.oci.image.filesystem import FileTree
from variantkit.oci.image.writing import Layer
from variantkit.oci.spec import STANDARD_PREFIX
from variantkit.repo.images import standard_labels

ROOT = "/opt/variantkit"
"""The same for every engine, or else their vendor layers would differ."""
HOME = "/home/variantkit"
WORKING_DIRECTORY = "/work"
USER = 65532
"""A number, since Kubernetes can prove no name to be non-root. Distroless images use this one."""
_TEMPORARY = "/tmp"  # noqa: S108 - in the image
_USUAL_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
_MOST_BASE_LAYERS = MAX_LAYERS - 2  # one for vendor libraries, and one for the engine
_DEVICE_GRANTS = (
    *(f"{vendor}_VISIBLE_DEVICES" for vendor in ("NVIDIA", "AMD", "HABANA", "ASCEND", "MTHREADS")),
    "NVIDIA_MIG_CONFIG_DEVICES",
    "NVIDIA_MIG_MONITOR_DEVICES",
    "NVIDIA_IMEX_CHANNELS",
)
"""A vendor's container runtime hands over the devices that these name. That is for whoever starts it to ask."""
_Group = tuple[str, list[str]]


def require_room(base: Image, tree: FileTree, name: str) -> None:
    if tree.find(ROOT):
        raise InputError(f"{name} already has {ROOT}, and two engines cannot share it.", "Name that image's own base.")
    if len(base.layers) > _MOST_BASE_LAYERS:
        message = f"{name} has {len(base.layers)} layers, and Docker runs no image of more than {MAX_LAYERS}."
        raise InputError(message, f"Use a base with {_MOST_BASE_LAYERS} at most.")


def _paths_by_layer(stored: StoredPart) -> list[list[str]]:
    paths: dict[str, list[str]] = {}
    for layer, file in stored.placed:
        paths.setdefault(layer, []).append(file.path)
    return sorted(map(sorted, paths.values()))


def _vendor_groups(parts: Iterable[StoredPart], room: int) -> list[_Group]:
    """As finely divided as there is room for. Libraries come first: more images share them than one GPU's data."""
    vendors = [stored for stored in parts if stored.part.kind == "runtime" and stored.files]
    vendors.sort(key=lambda stored: (bool(stored.part.targets), stored.part.name, stored.part.key))
    as_published = [(stored.part.name, paths) for stored in vendors for paths in _paths_by_layer(stored)]
    if len(as_published) <= room:
        return as_published
    by_part = [(stored.part.name, [file.path for file in stored.files]) for stored in vendors]
    if len(by_part) <= room:
        return by_part
    kept, merged = by_part[: room - 1], by_part[room - 1 :]
    return [*kept, ("vendor libraries", [path for _, paths in merged for path in paths])]


def plan_layers(plan: InstallPlan, files: Mapping[str, Path], base: Image, tree: FileTree) -> list[Layer]:
    """Vendor layers lie right on the base: Docker shares a layer on disk only if all below it are the same too."""
    # A directory in a layer would take the place of a link in the base, such as /opt -> var/opt.
    root = tree.real_path(ROOT)
    writable = {tree.real_path(path): USER for path in (HOME, WORKING_DIRECTORY)}
    if not tree.find(_TEMPORARY):
        writable[tree.real_path(_TEMPORARY)] = 0

    def placed(paths: Iterable[str]) -> dict[str, Path]:
        return {f"{root}/{path}": files[path] for path in paths}

    groups = _vendor_groups(plan.parts, MAX_LAYERS - len(base.layers) - 1)
    own = files.keys() - {path for _, paths in groups for path in paths}
    vendor_layers = [Layer(title, placed(paths)) for title, paths in groups]
    return [*vendor_layers, Layer(plan.engine.name, placed(own), writable)]


def _gpu_variables(gpus: Sequence[Part], variants: Variants) -> dict[str, str]:
    words: dict[str, list[str]] = {}
    for runtime in sorted({gpu.runtime or "" for gpu in gpus} & variants.runtimes.keys()):
        for name, listed in variants.runtimes[runtime].container.env.items():
            words.setdefault(name, []).extend(listed)
    return {name: ",".join(dict.fromkeys(listed)) for name, listed in words.items()}


def _without_grants(variables: Mapping[str, str]) -> dict[str, str]:
    kept = {name: value for name, value in variables.items() if name not in _DEVICE_GRANTS}
    # NVIDIA's runtime may take an image with CUDA_VERSION for one from before that variable, and give it every GPU.
    return kept | ({"NVIDIA_VISIBLE_DEVICES": "void"} if "CUDA_VERSION" in kept else {})


def plan_settings(plan: InstallPlan, base: Image, variants: Variants) -> dict[str, Any]:
    """The base's command, health check, ports and stop signal are for its own program, and are left behind."""
    inherited, engine = base.settings, plan.engine
    path = inherited.variables.get("PATH") or _USUAL_PATH
    variables = inherited.variables | {"PATH": f"{ROOT}/bin:{path}", "HOME": HOME}
    variables = _without_grants(variables | _gpu_variables(plan.gpus, variants))
    parts = ", ".join(part.name for part in (*plan.levels, *plan.gpus))
    labels = {name: value for name, value in inherited.labels.items() if not name.startswith(STANDARD_PREFIX)}
    # The base's name is left out, so that a mirror of it gives the same image.
    labels |= standard_labels(engine) | {
        f"{STANDARD_PREFIX}description": f"{engine.name} for {parts}, exported by variantkit",
        f"{STANDARD_PREFIX}base.digest": base.digest,
    }
    settings: dict[str, Any] = {
        "User": f"{USER}:{USER}",
        "WorkingDir": WORKING_DIRECTORY,
        "Entrypoint": [f"{ROOT}/run.sh"],
        "Env": [f"{name}={value}" for name, value in variables.items()],
        "Labels": labels,
    }
    if not engine.programs:
        del settings["Entrypoint"]
    if inherited.volumes:
        settings["Volumes"] = inherited.volumes
    return settings
