"""`variantkit mirror`: a release, or what given hosts need of it, with its signatures."""

from collections.abc import Sequence

from variantkit.errors import InputError
from variantkit.events import Reporter
from variantkit.model.host import Host
from variantkit.model.part import Part, with_runtimes
from variantkit.model.request import Request
from variantkit.model.variants import Variants
from variantkit.oci.blobs import copy_parts
from variantkit.oci.documents import INDEX, Release
from variantkit.oci.repository import Repository
from variantkit.oci.resolve import Found, write_original, write_release
from variantkit.oci.signatures import read_bundles, write_bundle
from variantkit.select import Selector


def needed_by(hosts: Sequence[Host], release: Release, variants: Variants, request: Request) -> list[Part]:
    """Each host's choice, and what it would fall back to."""
    parts = []
    for host in hosts:
        chosen = Selector(release.engine.name, host, release.parts, variants, request).select()
        parts += [chosen.core, chosen.cpus[0], chosen.cpus[-1], *(option.part for option in chosen.gpus)]
    return with_runtimes(parts, release.parts)


def mirror(
    found: Found, parts: Sequence[Part], source: Repository, destination: Repository, reporter: Reporter
) -> Release:
    whole = found.whole
    before = destination.find_release(whole.engine.tag)
    if before and (before.subset_of or before.digest) != whole.digest:
        message = f"{destination.reference} already has another {whole.engine.tag}, and a version tag never moves."
        raise InputError(message, "Mirror to a new place.")
    had = {part.key for part in before.parts} if before else set()
    copy_parts(source, destination, whole.artifacts_of(part for part in parts if part.key not in had), reporter)
    keys, bundles = had | {part.key for part in parts}, found.bundles(source)
    if keys >= {part.key for part in whole.parts}:
        release = whole
        destination.write_manifest(whole.content, INDEX, f"release-{whole.digest[7:39]}")
        for bundle in set(bundles) - set(read_bundles(destination, whole.digest)):
            write_bundle(destination, whole.content, bundle)
    else:
        release = Release.assemble(
            whole.engine, (each for each in whole.artifacts if each.part.key in keys), whole.digest
        )
        write_original(destination, whole.content, bundles)
    write_release(destination, release)
    return release
