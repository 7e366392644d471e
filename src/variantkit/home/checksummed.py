"""The home's JSON files. Each carries a checksum, since a changed digit would otherwise read as a sound file."""

import json
from pathlib import Path
from typing import TypeVar

from pydantic import ValidationError

from variantkit.errors import IntegrityError
from variantkit.model.base import Stored, canonical_json, digest_of
from variantkit.system.files import flush, replacing
from variantkit.system.machine import SYSTEM

StoredT = TypeVar("StoredT", bound=Stored)
_CHECKSUM = "checksum"


def write_checksummed(path: Path, value: Stored, *, is_private: bool = False) -> None:
    fields = value.model_dump(mode="json", exclude_none=True)
    fields[_CHECKSUM] = digest_of(canonical_json(fields))
    with replacing(path) as temporary:
        if is_private:
            SYSTEM.create_private_file(temporary)
        temporary.write_bytes(json.dumps(fields, indent=1).encode())
        flush(temporary)


def read_checksummed(path: Path, model: type[StoredT], way_out: str) -> StoredT:
    """A stored file that has no checksum is accepted."""
    try:
        fields = json.loads(path.read_bytes())
        value = model.model_validate(fields)
    except OSError as error:
        raise IntegrityError(f"Cannot read {path}: {error.strerror}.", way_out) from None
    except ValidationError as error:
        cause = error.errors()[0]["msg"].removeprefix("Value error, ")
        raise IntegrityError(f"Cannot read {path}: {cause}.", way_out) from None
    except (ValueError, RecursionError):
        raise IntegrityError(f"{path} is damaged: it is not JSON.", way_out) from None
    stated = fields.pop(_CHECKSUM, None)
    if stated not in (None, digest_of(canonical_json(fields))):
        raise IntegrityError(f"{path} is damaged: it does not match its checksum.", way_out)
    return value
