"""The version that a package states for the engine in it."""

import json
import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from email.parser import BytesHeaderParser
from fnmatch import fnmatchcase

from variantkit.model.release.versions import version_of_tag
from variantkit.pack.package import Package

_VERSION = re.compile(r"[0-9][A-Za-z0-9._]{0,39}")
# A tag, or a Debian package's version. Any other number in a name may be that of a GPU toolkit.
_IN_FILE_NAME = re.compile(r"(?<=-)[bv][0-9]+(\.[0-9]+)*(?=-|\.[a-z]|$)|(?<=_)[0-9]+(\.[0-9]+)*(?=.*\.deb$)")


def _of_libraries(package: Package, libraries: Collection[str]) -> Iterator[str]:
    """CMake puts the project's version in a library's file name. llama.cpp writes its build as 0.0.NUMBER."""
    for path in package.files.keys() - set(package.from_dependencies):
        found = re.fullmatch(r"lib([\w-]+)(?:\.so)?\.([0-9]+\.[0-9]+\.[0-9]+)(?:\.dylib)?", path.rpartition("/")[2])
        if found and found[1] in libraries:
            yield found[2].removeprefix("0.0.")


def _of_metadata(package: Package) -> Iterator[str]:
    for path, file in package.files.items():
        if path in package.from_systems:
            continue
        with suppress(OSError, ValueError, LookupError, TypeError):
            if any(fnmatchcase(f"/{path}", f"*/{name}") for name in ("info/index.json", "package/package.json")):
                yield str(json.loads(file.read_bytes())["version"])
            elif path.endswith(".dist-info/METADATA"):
                yield str(BytesHeaderParser().parsebytes(file.read_bytes())["Version"])


def stated_version(package: Package, libraries: Collection[str], file_names: Collection[str]) -> str | None:
    """The engine's own library comes first, because a wheel that wraps it has another version."""
    in_names = (version_of_tag(found[0]) for found in map(_IN_FILE_NAME.search, file_names) if found)
    stated = (*sorted(_of_libraries(package, libraries)), *_of_metadata(package), *in_names)
    return next((version for version in stated if _VERSION.fullmatch(version) and version.strip("0.")), None)
