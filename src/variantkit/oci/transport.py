"""The oras client with its gaps closed: timeouts, bounded retries, token refresh, and credentials kept at home."""

import json
import os
import re
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from http import HTTPStatus
from typing import Any
from urllib.parse import urlsplit

import oras.provider
import requests
from oras.auth.utils import parse_auth_header

from variantkit.errors import NotFoundError, RegistryError
from variantkit.oci import credentials
from variantkit.oci.documents import MAX_DOCUMENT_BYTES, too_large

ATTEMPTS = 6
_FIRST_DELAY = 0.25
_LONGEST_WAIT = 120
_TIMEOUTS = (15, 60)
_RETRIED = (408, 429, 500, 502, 503, 504)
# A registry says these of sound content while another publisher is writing the same blob.
_RETRIED_CODES = ("DIGEST_INVALID", "MANIFEST_BLOB_UNKNOWN")
_REFUSED = (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN)
_LOG_IN = (
    "Check the repository's name. If it is private, log in with docker or podman, "
    "or set VARIANTKIT_USERNAME and VARIANTKIT_PASSWORD."
)


class TransientError(RegistryError):
    """Worth another try."""

    def __init__(self, message: str, wait: float | None = None) -> None:
        super().__init__(message, "Try again later; downloads resume where they stopped.")
        self.wait = wait


def retry_after(header: str | None) -> float | None:
    if not header:
        return None
    if re.fullmatch(r"[0-9]{1,9}", header.strip()):
        return float(header)
    try:
        return max(0.0, (parsedate_to_datetime(header) - datetime.now(UTC)).total_seconds())
    except (ValueError, TypeError, OverflowError):
        return None


def pause(attempt: int, error: TransientError) -> None:
    """Wait before the next attempt, or raise `error` if there should be none."""
    wait = error.wait if error.wait is not None else _FIRST_DELAY * 2**attempt
    if attempt + 1 >= ATTEMPTS or wait > _LONGEST_WAIT:
        raise error
    time.sleep(wait)


def _origin(url: str) -> tuple[str, str]:
    return urlsplit(url)[:2]


class Transport(oras.provider.Registry):  # type: ignore[misc]
    """Every request of the oras client passes through `do_request`."""

    def __init__(
        self, host: str, path: str, *, plain_http: bool, ca_file: str | None, login: credentials.Credentials | None
    ) -> None:
        super().__init__(hostname=host, insecure=plain_http)
        self._repository = f"{host}/{path}"
        self._scope = f"repository:{path}:pull"
        self._verify = ca_file or os.environ.get("SSL_CERT_FILE") or True
        self._login = login
        self._authorization: str | None = None
        self._logging_in = threading.Lock()

    def do_request(  # noqa: PLR0913 - oras's signature, and a body that can be sent again
        self,
        url: str,
        method: str = "GET",
        *,
        headers: Mapping[str, str] | None = None,
        stream: bool = False,
        body: Callable[[], Any] | None = None,
        retry: bool = True,
    ) -> requests.Response:
        """Returns only a success. Unless `stream`, the body has been read, within the size limit."""
        attempt = 0
        while True:
            try:
                response = self._authorized(url, method, dict(headers or {}), body)
                if not (stream and response.ok):
                    self._read(response)
                return self._successful(response)
            except TransientError as error:
                if not retry:
                    raise
                pause(attempt, error)
                attempt += 1

    def _check_200_response(self, response: requests.Response) -> None:
        self._successful(response)

    def _send(self, url: str, method: str, authorization: str | None, **arguments: Any) -> requests.Response:  # noqa: ANN401
        def authorize(request: requests.PreparedRequest) -> requests.PreparedRequest:
            # Given as `auth`, it keeps ~/.netrc out, and requests drops it on a redirect to another host.
            if authorization:
                request.headers["Authorization"] = authorization
            return request

        try:
            response: requests.Response = self.session.request(
                method, url, auth=authorize, stream=True, timeout=_TIMEOUTS, verify=self._verify, **arguments
            )
        except requests.exceptions.SSLError as error:
            if "EOF" in str(error):
                raise self._broken(error) from None
            hint = "For a private authority, set SSL_CERT_FILE or ca_file. For plain HTTP, put http:// in front."
            raise RegistryError(f"The TLS connection to {urlsplit(url).hostname} could not be trusted.", hint) from None
        except requests.RequestException as error:
            raise self._broken(error) from None
        return response

    def _broken(self, error: Exception) -> TransientError:
        # Only the kind: the library's text holds URLs, and signed ones are secrets.
        return TransientError(f"The connection to {self.hostname} failed ({type(error).__name__}).")

    def chunks(self, response: requests.Response, size: int) -> Iterator[bytes]:
        try:
            with response:
                yield from response.iter_content(size)
        except requests.RequestException as error:
            raise self._broken(error) from None

    def _read(self, response: requests.Response) -> None:
        content = b""
        for chunk in self.chunks(response, 1 << 18):
            content += chunk
            if len(content) > MAX_DOCUMENT_BYTES:
                raise too_large(f"An answer from {self.hostname}")
        response._content = content  # noqa: SLF001 - requests has no bounded read

    def _authorized(
        self, url: str, method: str, headers: dict[str, str], body: Callable[[], Any] | None
    ) -> requests.Response:
        home = (self.prefix, self.hostname)

        def send() -> tuple[str | None, requests.Response]:
            sent = self._authorization if _origin(url) == home else None
            return sent, self._send(url, method, sent, headers=headers, data=body() if body else None)

        sent, response = send()
        if response.status_code not in _REFUSED:
            return response
        if _origin(response.url) != home:
            # Storage behind a redirect gets no credentials; its signed URL has lapsed, so ask the registry anew.
            raise TransientError(f"{urlsplit(response.url).hostname} refused a download ({response.status_code}).")
        response.close()
        with self._logging_in:
            if self._authorization == sent:
                self._authorization = self._answer(response.headers.get("WWW-Authenticate", ""), method)
        return send()[1]

    def _answer(self, challenge: str, method: str) -> str | None:
        """With no challenge, as some registries answer an expired token, the next request draws one."""
        if not challenge:
            challenge = self._send(f"{self.prefix}://{self.hostname}/v2/", "GET", None).headers.get(
                "WWW-Authenticate", ""
            )
        login = self._login = self._login or credentials.from_files(self._repository)
        if not challenge.lower().startswith("bearer"):
            return login.basic if login else None
        if method not in ("GET", "HEAD") and not self._scope.endswith("push"):
            self._scope += ",push"
        wanted = parse_auth_header(challenge)
        if not (wanted.realm or "").startswith(("https://", f"{self.prefix}://")):
            raise RegistryError(f"{self.hostname} asks for a login over an unsafe channel.", "Tell its operator.")
        query = {"service": wanted.service, "scope": self._scope}
        if login and login.username == credentials.IDENTITY_TOKEN_USER:
            form = query | {"grant_type": "refresh_token", "refresh_token": login.secret, "client_id": "variantkit"}
            response = self._send(wanted.realm, "POST", None, data=form, allow_redirects=False)
        else:
            response = self._send(wanted.realm, "GET", login.basic if login else None, params=query)
        self._read(response)
        granted = json_object(self._successful(response).content)
        token = granted.get("token") or granted.get("access_token")
        if not isinstance(token, str) or not re.fullmatch(r"[!-~]+", token):
            raise TransientError(f"{self.hostname} sent no usable token.")
        return f"Bearer {token}"

    def _successful(self, response: requests.Response) -> requests.Response:
        status = response.status_code
        if status < HTTPStatus.MULTIPLE_CHOICES:
            return response
        errors = json_object(response.content).get("errors")
        first = errors[0] if isinstance(errors, list) and errors and isinstance(errors[0], dict) else {}
        said = f": {str(first['message'])[:200]}" if first.get("message") else ""
        message = f"{self._repository} answered {status}{said}."
        if status in _RETRIED or first.get("code") in _RETRIED_CODES:
            raise TransientError(message, retry_after(response.headers.get("Retry-After")))
        if status == HTTPStatus.NOT_FOUND:
            raise NotFoundError(message, _LOG_IN)
        raise RegistryError(
            message, _LOG_IN if status in _REFUSED else "Check that the registry accepts OCI artifacts."
        )


def json_object(content: bytes) -> dict[str, Any]:
    try:
        value = json.loads(content)
    except (ValueError, RecursionError):
        return {}
    return value if isinstance(value, dict) else {}
