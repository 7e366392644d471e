"""Releases of a few bytes, for tests of repositories that run no engine."""

import json
import tempfile
from dataclasses import dataclass
from pathlib import Path

from variantkit.config.project import Project
from variantkit.errors import NotFoundError
from variantkit.model.base import digest_of, key_of
from variantkit.model.install.settings import Trust
from variantkit.model.release.engine import Engine
from variantkit.model.release.part import Part
from variantkit.oci.layout import Layout
from variantkit.oci.repository import Repository
from variantkit.oci.spec import EMPTY, INDEX, MANIFEST, Descriptor, Manifest
from variantkit.parts.layers import QUICKEST, pack_part
from variantkit.release.mirror import mirror
from variantkit.release.promote_yank import StatusOptions, promote, yank
from variantkit.release.publish import PublishOptions, publish
from variantkit.repo.artifacts import PART_ANNOTATION
from variantkit.repo.catalog import Catalog
from variantkit.repo.index import Release
from variantkit.repo.lookup import resolve
from variantkit.repo.signature_policy import SignaturePolicy
from variantkit.reporter import SILENT, Reporter

PROJECT = Project.load()
FAMILY = "f" * 32
LEVELS = ("x64", "sse42", "sandybridge", "haswell", "skylakex", "zen4")


class Recorder(Reporter):
    def __init__(self):
        self.messages = []

    def note(self, message):
        self.messages.append(message)

    warn = note


@dataclass(frozen=True)
class NamingSigner:
    """Stands in for cosign, which the integration tests run."""

    key: str = "key"

    def sign(self, content, **_options):
        return f"{self.key} {digest_of(content)}".encode()

    def has_signed(self, content, bundles):
        return self.sign(content) in bundles


class MemoryRegistry(Repository):
    """Has no lock, as a registry has none. `before_write` lets a test run a rival at the worst moment."""

    def __init__(self):
        self.reference = f"memory.invalid/r{id(self)}"
        self.blobs, self.tagged = {}, {}
        self.before_write = lambda _tag: None

    def _read_manifest(self, name):
        digest = self.tagged.get(name, name)
        if digest not in self.blobs:
            raise NotFoundError(f"There is no {name}.")
        return self.blobs[digest]

    def write_manifest(self, content, _media_type, tag):
        self.before_write(tag)
        self.blobs[digest_of(content)], self.tagged[tag] = content, digest_of(content)

    def delete_manifests(self, digests):
        for tag in [tag for tag, digest in self.tagged.items() if digest in digests]:
            del self.tagged[tag]
        for digest in digests:
            self.blobs.pop(digest, None)

    def has_blob(self, blob):
        return blob.digest in self.blobs

    def stream_blob(self, blob, start=0):
        yield self._read_manifest(blob.digest)[start:]

    def write_blob(self, blob, file, _progress=None):
        self.blobs[blob.digest] = file.read_bytes()

    def tags(self):
        return sorted(self.tagged)


def engine_of(version="1.0", name="whisper"):
    return Engine(name=name, version=version, revision=1, programs=("whisper-cli",))


def part_named(name, **fields):
    kind = "core" if name == "core" else "cpu"
    flags = PROJECT.variants.level_flags("linux/x86_64", name) if name in LEVELS else ()
    usual = {"kind": kind, "platform": "linux/x86_64", "family": FAMILY, "requires": {"cpu_flags": sorted(flags)}}
    return Part(name=name, key=key_of(name), **usual | fields)


def packed(repository, part, text=None, provenance=None):
    with tempfile.TemporaryDirectory() as scratch:
        (file := Path(scratch, "file")).write_bytes((text or part.name).encode())
        return pack_part(part, {f"lib/{part.name}": file}, provenance or {}, repository, QUICKEST)


def tag_as_newest(repository, content, engine):
    """Puts the engine's tags on it, even if it is a pre-release."""
    for tag in (engine.tag, engine.name, f"{engine.name}.newest"):
        repository.write_manifest(content, INDEX, tag)


def put_release(repository, version="1.0", levels=LEVELS[:2]):
    artifacts = [packed(repository, part_named(name)) for name in ("core", *levels)]
    release = Release.assemble(engine_of(version), artifacts)
    tag_as_newest(repository, release.content, release.engine)
    return release


def later_entry(repository, name, **fields):
    """An index entry for a part as a later variantkit might write it, with keys of its own at every level."""
    note = json.dumps(part_named(name).model_dump(mode="json") | {"later": None} | fields)
    layer = repository.write_small_blob(name.encode(), "application/x-later")
    config = repository.write_small_blob(b"{}", EMPTY)
    content = Manifest(config=config, layers=(layer,), annotations={PART_ANNOTATION: note}).encode()
    repository.write_manifest(content, MANIFEST, f"part-{key_of(name)}")
    return Descriptor.of(content, MANIFEST).to_json() | {
        "later": [None],
        "annotations": {PART_ANNOTATION: note, "x.y": "z"},
    }


def with_entries(repository, release, *entries):
    index = json.loads(release.content)
    index["manifests"] += entries
    index["later"] = {"key": None}
    index["annotations"]["io.variantkit.later"] = "note"
    content = json.dumps(index, indent=1).encode()
    tag_as_newest(repository, content, release.engine)
    return content


def run_mirror(source, destination, *names, version=None):
    found = resolve(source, "whisper", version, Trust(), or_prerelease=True)
    entries = [entry for entry in found.available.entries if not names or entry.name in names]
    return mirror(found, entries, source, SignaturePolicy(destination, Trust(), has_one_publisher=False), SILENT)


def run_publish(source, destination, reporter=SILENT, **options):
    order = PublishOptions("whisper", "portable", allow_partial=True, **options)
    return publish(order, PROJECT, source, destination, reporter)


def run_promote(repository, version, channel="stable", signer=None, reporter=SILENT):
    return promote(SignaturePolicy(repository, Trust()), StatusOptions("whisper", version, signer), channel, reporter)


def run_yank(repository, version, reason="it crashes", signer=None, reporter=SILENT):
    return yank(SignaturePolicy(repository, Trust()), StatusOptions("whisper", version, signer), reason, reporter)


def default_release(repository, trust=None, seen=None):
    return resolve(repository, "whisper", None, trust or Trust(), seen).available


def names_in(release):
    return {entry.name for entry in release.entries}


def built(version, directory=None, name="whisper"):
    """A release whose core is its own, and whose CPU level every release shares."""
    source = Layout(directory) if directory else MemoryRegistry()
    number, _, revision = version.partition("-")
    engine = engine_of(number, name).model_copy(update={"revision": int(revision or 1)})
    core = part_named("core").model_copy(update={"key": key_of(name, version)})
    release = Release.assemble(
        engine, [packed(source, core, f"core of {name} {version}"), packed(source, part_named("x64"))]
    )
    tag_as_newest(source, release.content, engine)
    return source


def releases_in(repository):
    return Catalog.read(repository, "whisper").releases
