"""Finds the release that a name means, and checks who made it."""

from dataclasses import dataclass

from variantkit.errors import InputError, IntegrityError, NotFoundError, VariantkitError
from variantkit.model.base import digest_of, suggest
from variantkit.model.part import release_order
from variantkit.model.settings import Trust
from variantkit.oci.documents import EMPTY, INDEX, MANIFEST, Manifest, Release, decode
from variantkit.oci.repository import Repository
from variantkit.oci.signatures import BUNDLE, check_signed, read_bundles

_ORIGINAL = "application/vnd.variantkit.original.v1"
_TAMPERED = "Nothing was unpacked. Tell whoever runs that repository."


def witness_tag(engine: str) -> str:
    """Moved just after the engine's own tag, so that setting that one back shows."""
    return f"{engine}.newest"


def _original_tag(digest: str) -> str:
    return f"original-{digest[7:39]}"


@dataclass(frozen=True)
class Found:
    whole: Release
    """As published and signed."""
    held: Release
    """The same, or in a partial mirror those of its parts that are there."""

    def bundles(self, repository: Repository) -> list[bytes]:
        if self.held.subset_of is None:
            return read_bundles(repository, self.whole.digest)
        return _read_original(repository, self.whole.digest)[1:]


def _read_original(repository: Repository, digest: str) -> list[bytes]:
    """The whole release's index and then its signatures. A registry takes no index with gaps, so they are blobs."""
    manifest = decode(repository.manifest(_original_tag(digest)), Manifest, "The mirror's record of the release")
    contents = [repository.small_blob(layer) for layer in manifest.layers[:33]]
    if not contents or digest_of(contents[0]) != digest:
        raise IntegrityError(f"{repository.reference} holds the wrong index for {digest}.", _TAMPERED)
    return contents


def write_original(repository: Repository, index: bytes, bundles: list[bytes]) -> None:
    layers = [repository.write_small_blob(index, _ORIGINAL + "+json")]
    layers += [repository.write_small_blob(bundle, BUNDLE) for bundle in bundles]
    manifest = Manifest(artifact_type=_ORIGINAL, config=repository.write_small_blob(b"{}", EMPTY), layers=tuple(layers))
    repository.write_manifest(manifest.encode(), MANIFEST, _original_tag(digest_of(index)))


def _read(repository: Repository, tag: str) -> Found | None:
    if (held := repository.find_release(tag)) is None:
        return None
    if held.subset_of is None:
        return Found(held, held)
    whole = Release.decode(_read_original(repository, held.subset_of)[0])
    present = {artifact.manifest.digest for artifact in held.artifacts}
    artifacts = (artifact for artifact in whole.artifacts if artifact.manifest.digest in present)
    return Found(whole, Release.assemble(whole.engine, artifacts, whole.digest))


def _tag(repository: Repository, engine: str, version: str | None) -> str:
    if version is None:
        return engine
    if "-" in version:
        return f"{engine}-{version}"
    revisions = [release for release in repository.releases(engine) if release.startswith(f"{version}-")]
    return f"{engine}-{revisions[-1] if revisions else version}"


def _absent(repository: Repository, engine: str, version: str | None) -> NotFoundError:
    if releases := repository.releases(engine):
        hint = f"Ask for one of its releases with {engine}@RELEASE: {', '.join(releases[-10:])}."
    else:
        hint = f"{suggest(engine, engines_in(repository))} --from source builds it here.".strip()
    return NotFoundError(f"{repository.reference} has no {engine}{f'@{version}' if version else ''}.", hint)


def engines_in(repository: Repository) -> list[str]:
    tags = repository.tags()
    return [name for name in tags if "." not in name and any(tag.startswith(f"{name}-") for tag in tags)]


def resolve(repository: Repository, engine: str, version: str | None, trust: Trust, seen: str | None = None) -> Found:
    """`seen` is the newest signed release that this machine has had from there."""
    guards_age = trust.is_set and version is None
    # Read first: a publish between the two reads then cannot look like a step back.
    witness = repository.find_release(witness_tag(engine)) if guards_age else None
    if (found := _read(repository, _tag(repository, engine, version))) is None:
        raise _absent(repository, engine, version)
    released = found.whole.engine
    if trust.is_set:
        what = f"{engine} in {repository.reference}"
        try:
            bundles = found.bundles(repository)
        except VariantkitError as error:
            raise IntegrityError(f"The signature of {what} cannot be read. {error.message}", error.hint) from None
        check_signed(found.whole.content, bundles, trust, what)
    if released.name != engine or version not in (None, released.version, released.release):
        raise IntegrityError(f"The tag for {engine} in {repository.reference} holds {released.tag}.", _TAMPERED)
    for newer in filter(None, (seen, witness.engine.release if witness else None) if guards_age else ()):
        if release_order(released.release) < release_order(newer):
            raise IntegrityError(
                f"{repository.reference} offers {released.tag} as the newest, but it has had {newer}.",
                f"If you want the older one, name it: {engine}@{released.release}",
            )
    return found


def write_release(repository: Repository, release: Release) -> None:
    """The version tag, then the moving one. The parts and signatures must be there already."""
    engine = release.engine
    if repository.find_manifest(engine.tag) != release.content:
        repository.write_manifest(release.content, INDEX, engine.tag)
    if repository.find_manifest(engine.tag) != release.content:
        raise InputError(f"Another publisher took {engine.tag} at the same moment.", "Raise the recipe's revision.")
    # Registries have no compare-and-swap, so each publisher looks again after writing; the last one settles it.
    for _ in range(10):
        newest = max([engine.release, *repository.releases(engine.name)], key=release_order)
        content = repository.manifest(f"{engine.name}-{newest}")
        stale = [tag for tag in (engine.name, witness_tag(engine.name)) if repository.find_manifest(tag) != content]
        if not stale:
            return
        for tag in stale:
            repository.write_manifest(content, INDEX, tag)
