"""Status records, which say that a published release is held back, promoted or yanked."""

from collections.abc import Iterable
from contextlib import suppress
from typing import Annotated, Literal

from pydantic import AfterValidator, Field, StringConstraints

from variantkit.errors import IntegrityError, NotFoundError
from variantkit.model.base import Digest, EngineName, Format, Name, Stored
from variantkit.model.install.settings import Trust
from variantkit.model.release.tags import hold_tag, promotion_tag, yank_tag
from variantkit.model.release.versions import STABLE
from variantkit.oci.cosign import Signer
from variantkit.oci.repository import Repository
from variantkit.oci.spec import compact_json, decode
from variantkit.repo.index import Release
from variantkit.repo.signatures import TAMPERED, Attachment, find_attachment, write_attachment

STATUS_RECORD = "application/vnd.variantkit.notice.v1+json"
MAX_REASON = 1000


def _one_line(text: str) -> str:
    """Text from a repository must not be able to pose as a line of variantkit's own output."""
    return " ".join(text.split())


class StatusRecord(Stored):
    format: Format = 1
    kind: Literal["hold", "promotion", "yank"]
    engine: EngineName
    release: Name
    digest: Digest = Field(description="The digest of the release's whole index.")
    channel: Name | None = Field(default=None, description="For a promotion.")
    reason: Annotated[str, StringConstraints(max_length=MAX_REASON), AfterValidator(_one_line)] | None = None
    fallbacks: dict[Name, Name] | None = Field(
        default=None, description="For a yank: by channel, the oldest release that its users may be moved to."
    )

    @classmethod
    def about(cls, release: Release, **fields: object) -> "StatusRecord":
        subject = {"engine": release.engine.name, "release": release.engine.release, "digest": release.digest}
        return cls.model_validate(subject | fields)

    @property
    def tag(self) -> str:
        if self.kind == "promotion":
            return promotion_tag(self.engine, self.release, self.channel or STABLE)
        return (hold_tag if self.kind == "hold" else yank_tag)(self.engine, self.release)


def find_status(repository: Repository, tag: str, trust: Trust) -> StatusRecord | None:
    attachment = find_attachment(repository, tag, STATUS_RECORD)
    if attachment is None:
        return None
    what = f"The status record {tag} in {repository.reference}"
    attachment.check(trust, what)
    record = decode(attachment.content, StatusRecord, what)
    if record.tag != tag:
        raise IntegrityError(f"{what} is really {record.tag}.", TAMPERED)
    return record


def find_yank(repository: Repository, engine: str, release: str, trust: Trust) -> StatusRecord | None:
    return find_status(repository, yank_tag(engine, release), trust)


def _find_intact(repository: Repository, tag: str) -> Attachment | None:
    """A lost or damaged record counts as missing, so that a writer replaces it."""
    with suppress(NotFoundError, IntegrityError):
        return find_attachment(repository, tag, STATUS_RECORD)
    return None


def signed_status(repository: Repository, record: StatusRecord, signer: Signer | None) -> Attachment:
    """The record, ready to be written. If the same record is already there, its signatures are kept."""
    content, before = compact_json(record).encode(), _find_intact(repository, record.tag)
    return (before if before and before.content == content else Attachment(STATUS_RECORD, content)).signed(signer)


def write_status(repository: Repository, attachment: Attachment, tag: str) -> bool:
    """Returns whether that changed anything."""
    is_new = attachment != _find_intact(repository, tag)
    if is_new:
        write_attachment(repository, attachment, tag)
    return is_new


def read_statuses(repository: Repository, tags: Iterable[str]) -> dict[str, Attachment]:
    """The records under these tags. A missing one is an error, or a held or yanked release could be offered."""
    found = {}
    for tag in tags:
        attachment = find_attachment(repository, tag, STATUS_RECORD)
        if attachment is None:
            raise IntegrityError(
                f"{repository.reference} lists {tag} but cannot serve it.",
                "Run this again. If it is lost, repeat the publish, promote or yank that wrote it.",
            )
        found[tag] = attachment
    return found
