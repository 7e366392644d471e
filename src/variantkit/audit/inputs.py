"""What `audit` and `pack` are given, as files on disk: a file, a directory, a package or an image."""

import os
import re
import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from variantkit.archives.packages import package_entries, unpack
from variantkit.errors import InputError, NothingFitsError, VariantkitError
from variantkit.model.release.tags import PART_TAG
from variantkit.oci.image.config import NotAnImageError
from variantkit.oci.image.filesystem import ImageFiles
from variantkit.oci.image.name import ImageName, names_host
from variantkit.oci.image.reading import open_image_repository, read_image, saved_as_layout
from variantkit.oci.layout import Layout
from variantkit.reporter import Reporter
from variantkit.system.files import scratch_directory
from variantkit.system.machine import own_platform

_IMAGE_PREFIXES = ("oci:", "docker://", "http://", "https://")
_SAVED_PREFIXES = ("docker-archive:", "oci-archive:")
_DOWNLOAD = re.compile(r"https?://.*\.(zip|whl|tgz|conda|deb|tar(\.\w+)?)")
_UNREAD_FORMS = {b"\xed\xab\xee\xdb": "an RPM package", b"7z\xbc\xaf": "a 7-Zip archive", b"Rar!": "a RAR archive"}


def _image_named(given: str | Path) -> ImageName | None:
    """Returns the image that `given` names, or None. It is taken as a path if it or its first directory exists."""
    if os.path.isfile(Path(given, "oci-layout")):  # noqa: PTH113 - it takes a name of any length
        return ImageName(Layout(Path(given)).reference)
    if isinstance(given, Path) or os.path.lexists(given):
        return None
    if _DOWNLOAD.fullmatch(given):
        raise InputError("That is the address of a file, and only images are fetched.", "Download it first.")
    first = given.partition("/")[0]
    is_remote = names_host(given) and not first.startswith((".", "~")) and not os.path.lexists(first)
    return ImageName.parse(given) if is_remote or given.startswith(_IMAGE_PREFIXES) else None


def _unpack_image(name: ImageName, tree: Path, platform: str | None, reporter: Reporter) -> Path:
    repository = open_image_repository(name, None, (), reporter)
    try:
        image = read_image(repository, name, platform or own_platform())
    except NothingFitsError:
        image = read_image(repository, name, None)  # whoever reads its files says which platform they are for
    except NotAnImageError as error:
        if repository.is_local and any(map(PART_TAG.fullmatch, repository.tags())):
            reference = shlex.quote(name.repository)
            error.hint = f"It holds variantkit's own parts. Run: variantkit show ENGINE --from {reference}"
        raise
    tree.mkdir()
    ImageFiles(repository, image, reporter).unpack(tree)
    return tree


def _require_known_form(path: Path) -> None:
    with path.open("rb") as file:
        form = _UNREAD_FORMS.get(file.read(4))
    if form:
        raise InputError(f"{path} is {form}, which variantkit does not read.", "Unpack it, and give the directory.")


def _on_disk(given: str | Path, scratch: Path, platform: str | None, reporter: Reporter) -> Path:
    is_saved = not os.path.lexists(given) and str(given).startswith(_SAVED_PREFIXES)
    path = Path(str(given).partition(":")[2] if is_saved else given)
    if name := _image_named(path if is_saved else given):
        return _unpack_image(name, scratch / "image", platform, reporter)
    if path.is_dir():
        return path
    if not path.is_file():
        hint = "Check the path. An image is oci:DIR, or starts with its registry, as docker.io/library/ubuntu does."
        raise InputError(f"{given} is not a file or directory.", hint)
    if package_entries(path) is None:
        _require_known_form(path)
        return path
    tree, saved = scratch / "files", Layout(scratch / "layout")
    tree.mkdir()
    with reporter.task(f"Unpacking {path.name}"):
        unpack(path, tree)
    holder = saved.root if saved_as_layout(tree, saved, str(given)) else tree
    name = _image_named(holder)
    return _unpack_image(name, scratch / "image", platform, reporter) if name else tree


@contextmanager
def opened(given: str | Path, temporary: Path, reporter: Reporter, platform: str | None = None) -> Iterator[Path]:
    """Yields a directory or one file.

    A `Path` is never a registry. An image is read for `platform`, or this machine's.
    """
    with scratch_directory(temporary) as scratch:
        try:
            yield _on_disk(given, scratch, platform, reporter)
        except VariantkitError as error:
            # The user knows it by the name that they gave.
            place = re.compile(rf"(oci:)?{re.escape(str(scratch))}/\w+")
            error.message, error.hint = (place.sub(lambda _: str(given), text) for text in (error.message, error.hint))
            error.args = (error.message, *error.args[1:])
            raise
