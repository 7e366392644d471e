"""What a maintainer says of a release after it is built: that it is held back, promoted or yanked."""

from collections.abc import Iterable
from contextlib import suppress
from typing import Annotated, Literal

from pydantic import AfterValidator, Field, StringConstraints

from variantkit.errors import IntegrityError, NotFoundError
from variantkit.model.base import Digest, EngineName, Format, Name, Stored
from variantkit.model.install.settings import Trust
from variantkit.model.release.versions import STABLE
from variantkit.oci.cosign import Signer
from variantkit.oci.repository import Repository
from variantkit.oci.spec import as_note, decode
from variantkit.repo.bundles import TAMPERED
from variantkit.repo.documents import Release
from variantkit.repo.statements import Statement, find_statement, write_statement
from variantkit.repo.tags import hold_tag, promotion_tag, yank_tag

NOTICE = "application/vnd.variantkit.notice.v1+json"
MAX_REASON = 1000


def _one_line(text: str) -> str:
    """A repository's words must not pass for lines of variantkit's own."""
    return " ".join(text.split())


class Notice(Stored):
    format: Format = 1
    kind: Literal["hold", "promotion", "yank"]
    engine: EngineName
    release: Name
    digest: Digest = Field(description="Of the release's whole index.")
    channel: Name | None = Field(default=None, description="Of a promotion.")
    reason: Annotated[str, StringConstraints(max_length=MAX_REASON), AfterValidator(_one_line)] | None = None
    fallbacks: dict[Name, Name] | None = Field(
        default=None, description="Of a yank: by channel, the oldest release that its users may be moved to."
    )

    @classmethod
    def about(cls, release: Release, **fields: object) -> "Notice":
        subject = {"engine": release.engine.name, "release": release.engine.release, "digest": release.digest}
        return cls.model_validate(subject | fields)

    @property
    def tag(self) -> str:
        if self.kind == "promotion":
            return promotion_tag(self.engine, self.release, self.channel or STABLE)
        return (hold_tag if self.kind == "hold" else yank_tag)(self.engine, self.release)


def find_notice(repository: Repository, tag: str, trust: Trust) -> Notice | None:
    statement = find_statement(repository, tag, NOTICE)
    if statement is None:
        return None
    what = f"The notice {tag} in {repository.reference}"
    statement.check(trust, what)
    notice = decode(statement.content, Notice, what)
    if notice.tag != tag:
        raise IntegrityError(f"{what} is really {notice.tag}.", TAMPERED)
    return notice


def find_yank(repository: Repository, engine: str, release: str, trust: Trust) -> Notice | None:
    return find_notice(repository, yank_tag(engine, release), trust)


def _find_sound(repository: Repository, tag: str) -> Statement | None:
    """For a writer, to whom a lost or damaged notice is one to write again."""
    with suppress(NotFoundError, IntegrityError):
        return find_statement(repository, tag, NOTICE)
    return None


def drafted(repository: Repository, notice: Notice, signer: Signer | None) -> Statement:
    """The notice as it would be posted. Others' signatures of the same notice stay."""
    content, before = as_note(notice).encode(), _find_sound(repository, notice.tag)
    return (before if before and before.content == content else Statement(NOTICE, content)).signed(signer)


def write_notice(repository: Repository, statement: Statement, tag: str) -> bool:
    """Returns whether that changed anything."""
    is_new = statement != _find_sound(repository, tag)
    if is_new:
        write_statement(repository, statement, tag)
    return is_new


def post(repository: Repository, notice: Notice, signer: Signer | None) -> bool:
    return write_notice(repository, drafted(repository, notice, signer), notice.tag)


def read_notices(repository: Repository, tags: Iterable[str]) -> dict[str, Statement]:
    """By tag. Each was listed, and to pass over one would offer a release that is held back or yanked."""
    found = {}
    for tag in tags:
        statement = find_statement(repository, tag, NOTICE)
        if statement is None:
            raise IntegrityError(
                f"{repository.reference} lists {tag} and cannot show it.",
                "Run this again. If it is lost, repeat the publish, promote or yank that wrote it.",
            )
        found[tag] = statement
    return found
