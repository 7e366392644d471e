"""Every failure that variantkit reports, each with its exit status."""

import errno
import shutil
from collections.abc import Iterator
from contextlib import contextmanager


class VariantkitError(Exception):
    """What went wrong, and in `hint` what to do next."""

    exit_status = 1

    def __init__(self, message: str, hint: str = "") -> None:
        super().__init__(message)
        self.message = message
        self.hint = hint


class InputError(VariantkitError):
    """Bad usage or a bad input file."""

    exit_status = 2


class NothingFitsError(VariantkitError):
    """No candidate runs on this host."""

    exit_status = 3


class IntegrityError(VariantkitError):
    """A digest or signature check failed."""

    exit_status = 4


class BuildError(VariantkitError):
    """A part did not compile, or failed its audit."""


class MissingToolchainError(BuildError):
    """A compiler or toolkit is not on this machine."""


class OutOfReachError(BuildError):
    """A build needs a package index that does not answer, or another kind of machine."""


class DeclinedError(VariantkitError):
    """The user said no."""


class CancelledError(VariantkitError):
    """The program that embeds variantkit asked it to stop."""


class RegistryError(VariantkitError):
    """A registry refused a request or could not be reached."""


class NotFoundError(RegistryError):
    """A repository lacks the tag, manifest or blob."""


class CorruptError(Exception):
    """A binary contradicts its own format. The caller reports it, with the file's name."""


_FULL = (errno.ENOSPC, errno.EDQUOT)
_PATH_HINT = "Check that path. If it is in the home or the cache, VARIANTKIT_HOME or VARIANTKIT_CACHE moves it."
_SPACE_HINT = "Free some space there. `variantkit gc` needs none to run, and `gc --cache` frees the most."


@contextmanager
def explaining_os_errors() -> Iterator[None]:
    """A full disk, a denied permission or a name that is not text can surface anywhere, so the edge explains them."""
    try:
        yield
    except BrokenPipeError:
        raise
    except shutil.Error as error:
        # Copying a tree collects many failures. The first is enough.
        first = error.args[0][0][-1] if isinstance(error.args[0], list) else error
        is_full = any(f"[Errno {number}]" in str(first) for number in _FULL)
        raise VariantkitError(f"A copy failed: {first}.", _SPACE_HINT if is_full else _PATH_HINT) from error
    except OSError as error:
        is_full = error.errno in _FULL
        hint = _SPACE_HINT if is_full else _PATH_HINT
        place = f": {error.filename}" if error.filename else ""
        raise VariantkitError(f"{error.strerror or error}{place}.", hint) from error
    except UnicodeEncodeError as error:
        shown = error.object[max(0, error.start - 80) : error.end + 40].splitlines()
        raise _not_text(" ".join(shown)) from error


def _not_text(name: str) -> InputError:
    return InputError(f"'{name}' is not valid UTF-8, so it cannot be recorded.", "Rename it, or use another.")


def recordable(name: str) -> str:
    """A path may be any bytes, but JSON and TOML hold only text."""
    try:
        name.encode()
    except UnicodeEncodeError:
        raise _not_text(name) from None
    return name
