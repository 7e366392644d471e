"""The evidence that `verify --report` gathers, with nothing in it that names the user or the machine."""

import getpass
import os
import re
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path

from pydantic import BaseModel, Field

from variantkit.config.project import Project
from variantkit.config.settings import cache_directory, home_directory
from variantkit.errors import VariantkitError
from variantkit.host.detect import detect
from variantkit.model.host import Host
from variantkit.model.install.record import InstallRecord, StoredPart
from variantkit.oci.layout import Layout
from variantkit.repo.artifacts import find_part, read_part
from variantkit.runtimes import all_rules
from variantkit.selftest.operators import OperatorResult, Proof
from variantkit.system.files import file_digest
from variantkit.system.machine import SYSTEM, host_name

# The system's own paths stay, since advice names them.
_DIRECTORIES = re.compile(r"(?:<dir>|(?<![\w/.>])(?!/(?:dev|usr)/))(?:/[^\s/'\"]+)+(?=/)")
_WINDOWS_DIRECTORIES = re.compile(r"(?:<dir>|(?<!\w)[A-Za-z]:|\\)(?:[\\/][^\s\\/'\"]+)+(?=[\\/])")


@dataclass(frozen=True)
class PrivateNames:
    directories: frozenset[str]
    """Needed because a space does not show where a path ends."""
    words: frozenset[str]

    def removed_from(self, text: str) -> str:
        """Of a private path, only the last name stays."""
        for directory in sorted(self.directories - {"/"}, key=len, reverse=True):
            text = re.sub(rf"{re.escape(directory)}(?![\w-])", "<dir>", text)
        text = _DIRECTORIES.sub("<dir>", _WINDOWS_DIRECTORIES.sub("<dir>", text))
        for word in sorted(self.words - {""}, key=len, reverse=True):
            text = re.sub(rf"(?<![^\W_]){re.escape(word)}(?![^\W_])", "<name>", text)
        return text


_OUTPUT_CHARACTERS = 2000


class DeviceFacts(BaseModel):
    runtime: str
    name: str
    kind: str
    memory_mib: int | None
    driver: str | None


class PartFacts(BaseModel):
    name: str
    key: str
    toolchain: str
    compilers: list[str] = Field(description="Empty unless it was built here and the cache still has it.")


class InferenceFacts(BaseModel):
    models: list[str]
    weights_in: list[str]
    seconds: float
    output: str
    failure: str | None


class Report(BaseModel):
    variantkit: str
    date: str
    engine: str
    release: str
    digest: str | None = Field(description="Of the release's index; none for a build from source.")
    passed: bool
    failure: str | None
    system: str
    processor: str
    cpu: str
    gpu: str
    devices: list[DeviceFacts] = Field(description="All that the drivers list, used or not.")
    parts: list[PartFacts]
    tested: dict[str, str] = Field(description="Descriptions of the devices in the self-test, by ggml's name for each.")
    operators: list[OperatorResult]
    inference: InferenceFacts | None


def private_names(directories: Sequence[Path] = ()) -> PrivateNames:
    user_home = os.path.expanduser("~")  # noqa: PTH111 - no home is no fault
    own = (Path(user_home), Path(tempfile.gettempdir()), home_directory(), cache_directory())
    paths = {SYSTEM.plain_path(each) for path in (*own, *directories) for each in (path.absolute(), path.resolve())}
    spellings = {spelling for path in paths for spelling in (str(path), path.as_posix())}
    words = {host_name(), host_name().partition(".")[0]}
    with suppress(KeyError, OSError):  # a container's user may have no name
        words.add(getpass.getuser())
    return PrivateNames(frozenset(spellings), frozenset(words))


def _system(host: Host) -> str:
    libc = f"{host.libc.family} {host.libc.version or ''}".strip() if host.libc else None
    kernel = host.os_version and f"OS version {host.os_version}"
    return ", ".join(filter(None, (host.platform, kernel, libc, "WSL2" if host.is_wsl else None)))


def _devices(host: Host) -> list[DeviceFacts]:
    """Without their ids, which are serial numbers."""
    listed = []
    for rules in all_rules(Project.load().variants):
        if (found := host.runtime(rules.name)) is None:
            continue
        for device in found.devices:
            driver = " ".join(filter(None, rules.driver_of(device, found))) or found.driver
            listed.append(
                DeviceFacts(
                    runtime=rules.name, name=device.name, kind=device.kind, memory_mib=device.memory_mib, driver=driver
                )
            )
    return listed


def _compilers(stored: StoredPart) -> list[str]:
    """An install records only its toolchain's name, and a report asks no registry."""
    with suppress(VariantkitError, OSError):
        built = Layout(cache_directory() / "parts")
        if artifact := find_part(built, stored.part.key):
            _, config = read_part(built, artifact)
            if config.files == stored.layers:
                return list(config.provenance.get("toolchain", []))
    return []


def _part(stored: StoredPart, private: PrivateNames) -> PartFacts:
    compilers = [private.removed_from(line) for line in _compilers(stored)]
    return PartFacts(name=stored.part.name, key=stored.part.key, toolchain=stored.part.toolchain, compilers=compilers)


def _inference(proof: Proof, models: Sequence[Path], private: PrivateNames) -> InferenceFacts:
    return InferenceFacts(
        models=[f"{private.removed_from(model.name)} ({file_digest(model)[:19]})" for model in models],
        weights_in=proof.buffers,
        seconds=round(proof.seconds, 3),
        output=private.removed_from(proof.output or "").strip()[-_OUTPUT_CHARACTERS:],
        failure=proof.failure and private.removed_from(proof.failure),
    )


def gather(
    record: InstallRecord, proofs: Sequence[Proof], models: Sequence[Path], failure: str | None = None
) -> Report:
    host, private = detect(), private_names([model.parent for model in models])
    model_run = next((proof for proof in proofs if proof.output is not None), None)
    return Report(
        variantkit=version("variantkit"),
        date=datetime.now(UTC).date().isoformat(),
        engine=record.engine.name,
        release=record.engine.release,
        digest=record.digest,
        passed=failure is None,
        failure=failure and private.removed_from(failure),
        system=_system(host),
        processor=host.cpu.model,
        cpu=record.cpu.name,
        gpu=record.gpu.name if record.gpu else "none",
        devices=_devices(host),
        parts=[_part(stored, private) for stored in record.parts],
        tested={name: description for proof in proofs for name, description in proof.devices.items()},
        operators=[result for proof in proofs for result in proof.results],
        inference=_inference(model_run, models, private) if model_run else None,
    )
