"""Every failure that variantkit reports, each with its exit status."""

import errno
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


class RegistryError(VariantkitError):
    """A registry refused a request or could not be reached."""


class NotFoundError(RegistryError):
    """A repository lacks the tag, manifest or blob."""


@contextmanager
def explaining_os_errors() -> Iterator[None]:
    """A full disk or a denied permission can surface anywhere, so it is explained at the edge."""
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        hints = {
            errno.ENOSPC: "Free some space, with `variantkit gc` for one. What was installed is unchanged.",
            errno.EDQUOT: "Free some of your quota, with `variantkit gc` for one. What was installed is unchanged.",
        }
        hint = hints.get(error.errno or 0, "Check that path, and VARIANTKIT_HOME and VARIANTKIT_CACHE.")
        place = f": {error.filename}" if error.filename else ""
        raise VariantkitError(f"{error.strerror or error}{place}.", hint) from error
