"""Lock files, which pin each engine to the digest of one release."""

import shlex
from pathlib import Path

import tomlkit

from variantkit.config.reader import read_text, read_toml
from variantkit.errors import InputError, VariantkitError
from variantkit.files import rewrite_users_file
from variantkit.model.record import Record
from variantkit.model.settings import LockFile, Pin
from variantkit.oci.reference import SOURCE


def read_pin(path: Path, engine: str) -> Pin:
    pin = read_toml(path, LockFile).engines.get(engine)
    if pin is None:
        hint = f"Add it with: variantkit install {engine} --write-lock {shlex.quote(str(path))}"
        raise InputError(f"{path} does not pin {engine}.", hint)
    return pin


def check_lockable(path: Path, reference: str) -> None:
    if reference == SOURCE:
        raise InputError("A build from source has no published digests to lock.", "Add --from REF.")
    if path.exists():
        read_toml(path, LockFile)


def write_lock(path: Path, record: Record) -> None:
    """Adds to the file, so that one lock can pin several engines and keep its comments."""
    pin = Pin(registry=record.origin.reference, release=record.engine.release, digest=record.digest or "")
    try:
        document = tomlkit.parse(read_text(path) if path.exists() else "format = 1\n")
        document.setdefault("engines", tomlkit.table(is_super_table=True))[record.engine.name] = pin.model_dump()
        rewrite_users_file(path, tomlkit.dumps(document))
    except OSError as error:
        message = f"{record.engine.tag} is installed, but {path} could not be written: {error.strerror}."
        raise VariantkitError(message, "Run the command again when it can be.") from None
