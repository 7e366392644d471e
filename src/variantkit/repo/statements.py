"""A small document under a tag of its own, stored with its signature so that one write makes both."""

from dataclasses import dataclass

from variantkit.errors import InputError
from variantkit.model.install.settings import Trust
from variantkit.oci.cosign import Signer, check_signed
from variantkit.oci.repository import Repository
from variantkit.oci.spec import EMPTY, MANIFEST, Descriptor, Manifest, decode
from variantkit.repo.bundles import BUNDLE, MAX_SIGNATURES


@dataclass(frozen=True)
class Statement:
    media_type: str
    content: bytes
    bundles: tuple[bytes, ...] = ()
    subject: Descriptor | None = None
    """The manifest that it is about, if it is a referrer."""

    def signed(self, signer: Signer | None) -> "Statement":
        """Itself, if there is no signer or that one has signed."""
        if signer is None or signer.has_signed(self.content, self.bundles):
            return self
        bundles = (signer.sign(self.content), *self.bundles)[:MAX_SIGNATURES]
        return Statement(self.media_type, self.content, bundles, self.subject)

    def check(self, trust: Trust, what: str) -> None:
        if trust.is_set:
            check_signed(self.content, self.bundles, trust, what)

    @property
    def manifest(self) -> bytes:
        signatures = (Descriptor.of(bundle, BUNDLE) for bundle in self.bundles)
        return Manifest(
            artifact_type=self.media_type,
            config=Descriptor.of(b"{}", EMPTY),
            layers=(Descriptor.of(self.content, self.media_type), *signatures),
            subject=self.subject,
        ).encode()


def find_statement(repository: Repository, tag: str, media_type: str) -> Statement | None:
    content = repository.find_manifest(tag)
    if content is None:
        return None
    manifest = decode(content, Manifest, f"The tag {tag} in {repository.reference}")
    if manifest.artifact_type != media_type or not manifest.layers:
        raise InputError(
            f"The tag {tag} in {repository.reference} holds something that variantkit did not write.",
            "Use another repository, or remove that tag there.",
        )
    document, *bundles = (repository.small_blob(layer) for layer in manifest.layers[: 1 + MAX_SIGNATURES])
    return Statement(media_type, document, tuple(bundles), manifest.subject)


def write_statement(repository: Repository, statement: Statement, tag: str) -> Descriptor:
    """Writes only what the repository lacks."""
    repository.write_small_blob(b"{}", EMPTY)
    repository.write_small_blob(statement.content, statement.media_type)
    for bundle in statement.bundles:
        repository.write_small_blob(bundle, BUNDLE)
    repository.ensure_manifest(statement.manifest, MANIFEST, tag)
    return Descriptor.of(statement.manifest, MANIFEST).model_copy(update={"artifact_type": statement.media_type})
