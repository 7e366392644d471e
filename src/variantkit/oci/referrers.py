"""The list of a manifest's referrers, under the tag that OCI defines for registries with no referrers API."""

from collections.abc import Callable, Sequence
from typing import Any

from variantkit.model.base import canonical_json
from variantkit.oci.repository import Repository, until_written
from variantkit.oci.spec import INDEX, Descriptor, Index, decode, json_object


def referrers_tag(digest: str) -> str:
    return digest.replace(":", "-")


def _listed(content: bytes | None) -> tuple[Descriptor, ...]:
    return decode(content, Index, "The list of referrers").manifests if content else ()


def read_referrers(repository: Repository, digest: str) -> tuple[Descriptor, ...]:
    return _listed(repository.find_manifest(referrers_tag(digest)))


def intact_referrers(repository: Repository, digest: str) -> tuple[Descriptor, ...]:
    """Like `read_referrers`, but a damaged list counts as empty, so that a writer replaces it."""
    return _listed(repository.find_intact_manifest(referrers_tag(digest)))


def _updated(
    content: bytes | None, added: Sequence[Descriptor], is_dropped: Callable[[Descriptor], bool]
) -> bytes | None:
    """The new list, or None if it would not change. Other tools' entries keep all their keys."""
    listed = _listed(content)
    fields = json_object(content or Index(manifests=()).encode())
    entries: list[dict[str, Any]] = [
        written for each, written in zip(listed, fields["manifests"], strict=True) if not is_dropped(each)
    ]
    present = {entry["digest"] for entry in entries}
    entries += [each.to_json() for each in added if each.digest not in present]
    return None if entries == fields["manifests"] else canonical_json(fields | {"manifests": entries})


def update_referrers(
    repository: Repository, digest: str, added: Sequence[Descriptor], *, is_dropped: Callable[[Descriptor], bool]
) -> None:
    tag = referrers_tag(digest)
    for _ in until_written(repository, tag):
        updated = _updated(repository.find_intact_manifest(tag), added, is_dropped)
        if updated is None:
            return
        repository.write_manifest(updated, INDEX, tag)
