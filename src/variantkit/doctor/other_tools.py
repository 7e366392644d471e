"""What helps when the build at fault is LocalAI's or Ollama's, where `variantkit install` alone changes nothing."""

import re
from functools import cache
from pathlib import Path
from shlex import join

from variantkit.config.project import Project

BESIDE_OLLAMA = (
    "variantkit's engine runs beside Ollama, not inside it: it is a server of its own, and Ollama stays as it is."
)
CONTAINER_BACKENDS = "/backends"
# LocalAI names a build for its hardware, as in cpu-whisper or nvidia-l4t-arm64-llama-cpp-development.
_NOT_RUNTIMES = ("cpu", "l4t", "arm64", "intel", "f16", "f32", "darwin", "x86", "variantkit")


@cache
def localai_names() -> dict[str, str]:
    """By engine."""
    project = Project.load()
    tables = {engine: project.recipe(engine).localai for engine in project.engines()}
    return {engine: table.backend for engine, table in tables.items() if table}


def engine_for(build: str) -> str | None:
    """The engine that can replace a LocalAI backend, given the backend's name or its folder's."""
    runtimes = Project.load().variants.runtimes
    hardware = "|".join([*_NOT_RUNTIMES, *runtimes, *(alias for each in runtimes.values() for alias in each.aliases)])
    found = re.fullmatch(rf"(?:(?:{hardware})[0-9]*-)*(?P<backend>.+?)(?:-development)?", build.lower(), re.DOTALL)
    backend = found["backend"] if found else ""
    return next((engine for engine, name in localai_names().items() if name in (backend, f"{backend}-cpp")), None)


def export_command(engine: str, out: str, gpu: str | None, host_file: Path | None = None) -> str:
    """Exports into the faulty folder itself, because LocalAI would prefer that folder to a new one beside it."""
    words = ["variantkit", "export", engine, "--format", "localai"]
    words += ["--gpu", gpu] if gpu else []
    words += ["--host", str(host_file)] if host_file else []
    return join([*words, "--out", out, "--force"])


def no_replacement(build: str) -> str:
    replaced = ", ".join(sorted(localai_names().values()))
    return f"Install another of LocalAI's builds of {build}. variantkit exports only these: {replaced}."
