"""Whether something has been piped to this process. Scripts and CI leave stdin open and empty, so a read could hang."""

import io
import sys

if sys.platform == "win32":
    import _winapi
    import msvcrt
    import time

    _POLL_SECONDS = 0.02

    def _can_read(descriptor: int, seconds: float) -> bool:
        """Windows' `select` takes only sockets."""
        handle, deadline = msvcrt.get_osfhandle(descriptor), time.monotonic() + seconds
        try:
            while not _winapi.PeekNamedPipe(handle)[0]:
                if time.monotonic() > deadline:
                    return False
                time.sleep(_POLL_SECONDS)
        except OSError:  # it is a file, or a pipe that has ended, and reading those does not wait
            pass
        return True

else:
    import select

    def _can_read(descriptor: int, seconds: float) -> bool:
        return bool(select.select([descriptor], [], [], seconds)[0])


def has_piped_input(seconds: float) -> bool:
    """Whether stdin is a pipe or a file that has something in it within that time. It consumes nothing."""
    stdin = sys.stdin.buffer if sys.stdin else None
    if not isinstance(stdin, io.BufferedReader) or stdin.isatty():
        return False
    return _can_read(stdin.fileno(), seconds) and bool(stdin.peek(1))
