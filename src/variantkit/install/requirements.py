"""The registry, the signature and the lock file that a user required. They apply to the engine's later installs."""

import shlex
from collections.abc import Iterable, Mapping
from pathlib import Path

import tomlkit

from variantkit.config.project import Project, is_project
from variantkit.config.reader import read_text, read_toml
from variantkit.config.settings import load_settings
from variantkit.errors import InputError, VariantkitError
from variantkit.model.install.record import InstallRecord, Origin
from variantkit.model.install.settings import LockFile, Pin, Trust
from variantkit.model.policy.variants import Variants
from variantkit.model.release.part import Part
from variantkit.repo.access import SOURCE, trust_for
from variantkit.system.files import rewrite_users_file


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


def write_lock(path: Path, record: InstallRecord, files: Mapping[str, str] | None) -> None:
    """Adds to the file, so that one lock can pin several engines and keep its comments."""
    reference, release = record.origin.reference, record.engine.release
    pin = Pin(registry=reference, release=release, digest=record.digest or "", files=dict(files) if files else None)
    try:
        document = tomlkit.parse(read_text(path) if path.exists() else "format = 1\n")
        engines = document.setdefault("engines", tomlkit.table(is_super_table=True))
        engines[record.engine.name] = pin.model_dump(exclude_none=True)
        rewrite_users_file(path, tomlkit.dumps(document))
    except OSError as error:
        message = f"{record.engine.tag} is installed, but {path} could not be written: {error.strerror}."
        raise VariantkitError(message, "Run the command again when it can be.") from None


def project_of(record: InstallRecord) -> Project:
    """The install's project, or the built-in one if that directory is not on this machine."""
    directory = Path(record.origin.project) if record.origin.project else None
    return Project.load(directory if directory and is_project(directory) else None)


def configured_trust(origin: Origin, variants: Variants) -> Trust | None:
    """The configured signer, or else the one at the time of the install. A lost config file must not end the check."""
    trust = trust_for(origin.reference, load_settings(), variants)
    return trust if trust.is_set else origin.configured_trust


def required_trust(origin: Origin, variants: Variants) -> Trust:
    if origin.trust and not origin.trust.is_set:
        message = f"The key that was given for {origin.reference} was an empty file, so nothing has been checked."
        raise InputError(message, "Install the engine again, with the right --key or with --reset.")
    return origin.trust or configured_trust(origin, variants) or Trust()


def pin_of(record: InstallRecord) -> Pin | None:
    """What its lock file pins now. If that file is gone, the install stays as it is."""
    origin = record.origin
    if origin.lock is None or record.digest is None:
        return None
    if Path(origin.lock).exists():
        # The install keeps its registry even if the file now names another, which must not get the password.
        return read_pin(Path(origin.lock), record.engine.name).model_copy(update={"registry": origin.reference})
    return Pin(registry=origin.reference, release=record.engine.release, digest=record.digest)


def kept_reference(earlier: InstallRecord | None, default: str) -> str | None:
    """The earlier install's repository, unless it was only the default and another has been set."""
    if earlier is None or earlier.origin.reference == SOURCE:
        return None
    return None if earlier.origin.is_default and default != SOURCE else earlier.origin.reference


def with_earlier_trust(origin: Origin, earlier: InstallRecord) -> Origin:
    """A key from the command line applies to every repository. A configured key applies only to its own."""
    is_same_place = origin.reference == earlier.origin.reference != SOURCE
    configured = configured_trust(earlier.origin, project_of(earlier).variants) if is_same_place else None
    return origin.model_copy(update={"trust": origin.trust or earlier.origin.trust, "configured_trust": configured})


def build_id(digest: str | None, parts: Iterable[Part]) -> str:
    """Tells two builds of one release apart."""
    return digest or next(part.key for part in parts if part.kind == "core")


def _build_of(record: InstallRecord) -> str:
    return build_id(record.digest, (stored.part for stored in record.parts))


def after_rollback(earlier: InstallRecord, left: InstallRecord) -> Origin:
    """The earlier install's origin, plus the newer requirements and a note for `upgrade` to skip `left`."""
    old, new = earlier.origin, left.origin
    if old.reference != new.reference:
        return old.model_copy(update={"trust": new.trust or old.trust})
    is_same_release = left.engine.release == earlier.engine.release
    marks = {*old.rolled_back, *new.rolled_back}
    marks.add(_build_of(left) if is_same_release else left.engine.release)
    marks -= {earlier.engine.release, _build_of(earlier)}
    since = {field: getattr(new, field) or getattr(old, field) for field in ("trust", "configured_trust", "lock")}
    return old.model_copy(update=since | {"rolled_back": tuple(sorted(marks))})
