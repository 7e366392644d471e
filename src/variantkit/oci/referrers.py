"""The list of what refers to an index, under the tag that clients read where a registry has no referrers API."""

from collections.abc import Callable, Sequence
from typing import Any

from variantkit.model.base import canonical_json
from variantkit.oci.repository import Repository
from variantkit.oci.spec import INDEX, Descriptor, Index, as_written, decode
from variantkit.repo.tagging import until_settled
from variantkit.repo.tags import referrers_tag


def _listed(content: bytes | None) -> tuple[Descriptor, ...]:
    return decode(content, Index, "The list of referrers").manifests if content else ()


def read_list(repository: Repository, digest: str) -> tuple[Descriptor, ...]:
    return _listed(repository.find_manifest(referrers_tag(digest)))


def sound_list(repository: Repository, digest: str) -> tuple[Descriptor, ...]:
    """For a writer, to whom a damaged list is one to write again."""
    return _listed(repository.find_sound_manifest(referrers_tag(digest)))


def _amended(
    content: bytes | None, added: Sequence[Descriptor], is_dropped: Callable[[Descriptor], bool]
) -> bytes | None:
    """None if the list would stay as it is. Other tools' entries are kept as written."""
    listed = _listed(content)
    fields = as_written(content or Index(manifests=()).encode())
    entries: list[dict[str, Any]] = [
        written for each, written in zip(listed, fields["manifests"], strict=True) if not is_dropped(each)
    ]
    present = {entry["digest"] for entry in entries}
    entries += [each.to_json() for each in added if each.digest not in present]
    return None if entries == fields["manifests"] else canonical_json(fields | {"manifests": entries})


def amend_list(
    repository: Repository, digest: str, added: Sequence[Descriptor], *, is_dropped: Callable[[Descriptor], bool]
) -> None:
    tag = referrers_tag(digest)
    for _ in until_settled(repository, tag):
        amended = _amended(repository.find_sound_manifest(tag), added, is_dropped)
        if amended is None:
            return
        repository.write_manifest(amended, INDEX, tag)
