"""What an image holds and how it starts: its layers and its settings. Pure."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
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


@dataclass(frozen=True)
class Content:
    """One engine of an image. Each mapping gives a file's place on disk, by its path in the engine's folder."""

    plan: InstallPlan
    files: Mapping[str, Path]
    model_files: Mapping[str, Path] = field(default_factory=dict)


def _folder(content: Content, contents: Sequence[Content], root: str = ROOT) -> str:
    """Engines cannot share a folder, because each has a ggml of its own."""
    return f"{root}/{content.plan.engine.name}" if len(contents) > 1 else root


def require_room(base: Image, tree: FileTree, name: str) -> None:
    if tree.find(ROOT):
        raise InputError(f"{name} already has {ROOT}.", "Name that image's own base, and all the engines.")
    if len(base.layers) > _MOST_BASE_LAYERS:
        message = f"{name} has {len(base.layers)} layers, and Docker runs no image of more than {MAX_LAYERS}."
        raise InputError(message, f"Use a base with {_MOST_BASE_LAYERS} at most.")


def _paths_by_layer(stored: StoredPart) -> list[list[str]]:
    paths: dict[str, list[str]] = {}
    for layer, file in stored.placed:
        paths.setdefault(layer, []).append(file.path)
    return sorted(map(sorted, paths.values()))


def _vendor_groups(folders: Mapping[str, Content], room: int) -> list[_Group]:
    """As finely divided as there is room for. Libraries come first: more images share them than one GPU's data.

    A part that several engines use goes into one layer, where equal files are stored once.
    """
    users: dict[str, list[str]] = {}
    vendors: dict[str, StoredPart] = {}
    for folder, content in folders.items():
        for stored in (each for each in content.plan.parts if each.part.kind == "runtime" and each.files):
            vendors[stored.part.key] = stored
            users.setdefault(stored.part.key, []).append(folder)
    ordered = sorted(
        vendors.values(), key=lambda stored: (bool(stored.part.targets), stored.part.name, stored.part.key)
    )

    def group(stored: StoredPart, paths: Sequence[str]) -> _Group:
        return stored.part.name, [f"{folder}/{path}" for folder in users[stored.part.key] for path in paths]

    as_published = [group(stored, paths) for stored in ordered for paths in _paths_by_layer(stored)]
    if len(as_published) <= room:
        return as_published
    by_part = [group(stored, [file.path for file in stored.files]) for stored in ordered]
    if len(by_part) <= room:
        return by_part
    kept, merged = by_part[: room - 1], by_part[room - 1 :]
    return [*kept, ("vendor libraries", [path for _, paths in merged for path in paths])]


def plan_layers(contents: Sequence[Content], base: Image, tree: FileTree) -> list[Layer]:
    """Vendor layers lie right on the base: Docker shares a layer on disk only if all below it are the same too."""
    # A directory in a layer would take the place of a link in the base, such as /opt -> var/opt.
    folders = {_folder(content, contents, tree.real_path(ROOT)): content for content in contents}
    writable = {tree.real_path(path): USER for path in (HOME, WORKING_DIRECTORY)}
    if not tree.find(_TEMPORARY):
        writable[tree.real_path(_TEMPORARY)] = 0
    files = {f"{folder}/{path}": file for folder, each in folders.items() for path, file in each.files.items()}
    models = {f"{folder}/{path}": file for folder, each in folders.items() for path, file in each.model_files.items()}
    room = MAX_LAYERS - len(base.layers) - 1
    # Weights hardly compress, and they outlast many releases of an engine.
    model_layers = [Layer("models", models, is_compressed=False)] if models and room > 1 else []
    groups = _vendor_groups(folders, room - len(model_layers))
    vendor_layers = [Layer(title, {path: files.pop(path) for path in paths}) for title, paths in groups]
    title = ", ".join(content.plan.engine.name for content in contents)
    return [*vendor_layers, *model_layers, Layer(title, files if model_layers else files | models, writable)]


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


def plan_settings(contents: Sequence[Content], base: Image, variants: Variants) -> dict[str, Any]:
    """The base's command, health check, ports and stop signal are for its own program, and are left behind."""
    inherited, plans = base.settings, [content.plan for content in contents]
    folders, gpus = [_folder(content, contents) for content in contents], [gpu for plan in plans for gpu in plan.gpus]
    path = [*(f"{folder}/bin" for folder in folders), inherited.variables.get("PATH") or _USUAL_PATH]
    variables = inherited.variables | {"PATH": ":".join(path), "HOME": HOME}
    variables = _without_grants(variables | _gpu_variables(gpus, variants))
    held = (f"{plan.engine.name} for {', '.join(part.name for part in (*plan.levels, *plan.gpus))}" for plan in plans)
    labels = {name: value for name, value in inherited.labels.items() if not name.startswith(STANDARD_PREFIX)}
    # The base's name is left out, so that a mirror of it gives the same image.
    labels |= standard_labels(*(plan.engine for plan in plans)) | {
        f"{STANDARD_PREFIX}description": f"{'; '.join(held)}, exported by variantkit",
        f"{STANDARD_PREFIX}base.digest": base.digest,
    }
    settings: dict[str, Any] = {
        "User": f"{USER}:{USER}",
        "WorkingDir": WORKING_DIRECTORY,
        "Entrypoint": [f"{folders[0]}/run.sh"],
        "Env": [f"{name}={value}" for name, value in variables.items()],
        "Labels": labels,
    }
    if not plans[0].engine.programs:
        del settings["Entrypoint"]
    if inherited.volumes:
        settings["Volumes"] = inherited.volumes
    return settings
