"""Makes one attempt at an HTTP request, and turns the library's failures into variantkit's errors."""

import ssl
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from typing import Any
from urllib.parse import urljoin, urlsplit

import requests

from variantkit.errors import RegistryError
from variantkit.net.retries import TransientError
from variantkit.net.watchdog import STALL_SECONDS, watched
from variantkit.system.stopping import Stopped

PIECE_BYTES = 128 << 10
"""A transfer has stalled when a piece of this size takes longer than STALL_SECONDS."""
_CONNECT_SECONDS = 15
_CUT_TLS = (ssl.SSLEOFError, ssl.SSLZeroReturnError, ssl.SSLSyscallError)


def malformed(host: str | None, what: str = "address") -> RegistryError:
    # The address is not shown, because a signed URL is a secret.
    return RegistryError(f"{host} answered with a malformed {what}.", "Check any proxy, or tell the server's operator.")


def checked_url(link: str | None, host: str | None, header: str, base: str = "") -> str:
    """The address that a header from `host` names, which may be relative to `base`."""
    try:
        url = urljoin(base, link)
        address = urlsplit(url)
        is_usable = bool(link and address.hostname) and address.scheme in ("http", "https") and address.port != 0
    except ValueError:
        is_usable = False
    if not is_usable:
        raise malformed(host, f"{header} header")
    return url


def _was_cut(error: BaseException | None) -> bool:
    return error is not None and (isinstance(error, _CUT_TLS) or _was_cut(error.__context__))


@contextmanager
def _explained(url: str) -> Iterator[None]:
    host = None
    try:
        host = urlsplit(url).hostname
        yield
    except TimeoutError:
        raise TransientError(f"The connection to {host} stalled.") from None
    except ValueError:
        raise malformed(host) from None
    except requests.RequestException as error:
        if isinstance(error, requests.exceptions.SSLError) and not _was_cut(error):
            hint = "For a private authority, set SSL_CERT_FILE or ca_file. For plain HTTP, put http:// in front."
            raise RegistryError(f"The TLS connection to {host} could not be trusted.", hint) from None
        # Only the error's type is shown, because its text has URLs that may hold secrets.
        raise TransientError(f"The connection to {host} failed ({type(error).__name__}).") from None


def send(
    session: requests.Session,
    method: str,
    url: str,
    moved_at: Callable[[], float] = lambda: 0.0,
    **arguments: Any,  # noqa: ANN401 - those of requests
) -> requests.Response:
    """Returns the response with its body unread. For an upload, `moved_at` tells when the last piece was sent."""

    def exchange() -> Iterator[requests.Response]:
        yield session.request(method, url, stream=True, timeout=(_CONNECT_SECONDS, STALL_SECONDS), **arguments)

    with _explained(url), closing(watched(exchange(), moved_at)) as answers:
        return next(answers)


def body_pieces(response: requests.Response) -> Iterator[bytes]:
    def read() -> Iterator[bytes]:
        # The reading thread closes it. Any other thread would block until the read ends.
        with response:
            yield from response.iter_content(PIECE_BYTES)

    with _explained(response.url):
        try:
            yield from watched(read())
        except (Stopped, KeyboardInterrupt, TimeoutError):
            # Ends the abandoned read. `shutdown` needs urllib3 2.3, and fails if the body has already ended.
            with suppress(AttributeError, ValueError, RuntimeError, OSError):
                response.raw.shutdown()
            raise
