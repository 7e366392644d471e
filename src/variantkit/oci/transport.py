"""Adds to the oras client: timeouts, bounded retries and token refresh. Only the registry gets credentials."""

import os
import re
import threading
from collections.abc import Callable, Mapping
from http import HTTPStatus
from typing import Any
from urllib.parse import urlsplit

import oras.provider
import requests
from oras.auth.utils import parse_auth_header

from variantkit.errors import NotFoundError, RegistryError, VariantkitError
from variantkit.net import http
from variantkit.net.retries import RETRIED_STATUSES, Retries, TransientError, retry_after
from variantkit.oci import credentials
from variantkit.oci.reference import RegistryName
from variantkit.oci.spec import MAX_DOCUMENT_BYTES, json_object, too_large
from variantkit.reporter import Reporter

_LONGEST_CHALLENGE = 8192
# A registry may give these errors for valid content while another client is writing the same blob.
_RETRIED_CODES = ("DIGEST_INVALID", "MANIFEST_BLOB_UNKNOWN")
_REFUSED = (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN)
_LOG_IN = (
    "Check the repository's name. If it is private, log in with docker or podman, "
    "or set VARIANTKIT_USERNAME and VARIANTKIT_PASSWORD. "
    "A new password goes only to a registry that the command or VARIANTKIT_REGISTRY names."
)


_HOW_TO_DELETE = (
    "For docker-registry, set storage.delete.enabled. GHCR and Docker Hub delete only through their own sites and "
    "APIs: `prune --dry-run` lists what to delete there."
)


def _origin(url: str) -> tuple[str, str]:
    return urlsplit(url)[:2]


class Transport(oras.provider.Registry):  # type: ignore[misc]
    """Every request passes through `request_once`."""

    def __init__(
        self, name: RegistryName, ca_file: str | None, login: credentials.Credentials | None, reporter: Reporter
    ) -> None:
        super().__init__(hostname=name.api_host, insecure=name.plain_http)
        self._reporter = reporter
        self._repository = f"{name.api_host}/{name.path}"
        self._scope = f"repository:{name.path}:pull"
        self._verify = ca_file or os.environ.get("SSL_CERT_FILE") or True
        self._login = login
        self._is_login_given = login is not None
        self._login_fault: VariantkitError | None = None
        self._authorization: str | None = None
        self._logging_in = threading.Lock()

    @property
    def accepted_login(self) -> credentials.Credentials | None:
        """The login that the caller gave, once the registry has asked for it."""
        return self._login if self._is_login_given and self._authorization else None

    def ask_for_push(self) -> None:
        """Requests tokens with push scope.

        Quay creates a repository on such a request, and refuses reads until then.
        """
        if not self._scope.endswith("push"):
            self._scope += ",push"

    def do_request(self, url: str, method: str = "GET", **arguments: Any) -> requests.Response:  # noqa: ANN401
        """`request_once`, under the retry policy."""
        for attempt in Retries(self._reporter):
            with attempt:
                response = self.request_once(url, method, **arguments)
        return response

    def request_once(
        self,
        url: str,
        method: str = "GET",
        *,
        stream: bool = False,
        limit: int = MAX_DOCUMENT_BYTES,
        **arguments: Any,  # noqa: ANN401 - those of `_authorized`
    ) -> requests.Response:
        """Raises unless the request succeeds. Without `stream`, it also reads the body, up to `limit` bytes."""
        response = self._authorized(url, method, **arguments)
        if not (stream and response.status_code < HTTPStatus.MULTIPLE_CHOICES):
            self._read(response, limit)
        return self._successful(response)

    def _send(self, url: str, method: str, authorization: str | None, **arguments: Any) -> requests.Response:  # noqa: ANN401
        def authorize(request: requests.PreparedRequest) -> requests.PreparedRequest:
            # Passing this as `auth` stops requests from reading ~/.netrc. It is dropped on a redirect to another host.
            if authorization:
                request.headers["Authorization"] = authorization
            return request

        return http.send(self.session, method, url, auth=authorize, verify=self._verify, **arguments)

    def _read(self, response: requests.Response, limit: int = MAX_DOCUMENT_BYTES) -> None:
        content = bytearray()
        for piece in http.body_pieces(response):
            content += piece
            if len(content) > limit:
                raise too_large(f"An answer from {self.hostname}", limit)
        response._content = bytes(content)  # noqa: SLF001 - requests has no bounded read

    def _authorized(
        self,
        url: str,
        method: str,
        headers: Mapping[str, str] | None = None,
        body: Callable[[], Any] = lambda: None,
        moved_at: Callable[[], float] = lambda: 0.0,
    ) -> requests.Response:
        """Sends the request, and again after logging in if it is refused. `body` is called for each attempt."""
        home = (self.prefix, self.hostname)

        def send() -> tuple[str | None, requests.Response]:
            sent = self._authorization if _origin(url) == home else None
            return sent, self._send(url, method, sent, headers=headers, data=body(), moved_at=moved_at)

        sent, response = send()
        if response.status_code not in _REFUSED:
            return response
        if _origin(response.url) != home:
            # Storage behind a redirect never gets credentials. Its signed URL has expired, so ask the registry again.
            raise TransientError(f"{urlsplit(response.url).hostname} refused a download ({response.status_code}).")
        response.close()
        with self._logging_in:
            if self._authorization == sent:
                self._authorization = self._answer(response.headers.get("WWW-Authenticate", ""), method)
        return send()[1]

    def _find_login(self) -> credentials.Credentials | None:
        """A public repository needs no login, so a broken credential store is reported only if the registry refuses."""
        if self._login is None and self._login_fault is None:
            self._login, self._login_fault = credentials.from_files(self._repository)
        return self._login

    def _answer(self, challenge: str, method: str) -> str | None:
        """The Authorization header for a challenge.

        Some registries send none for an expired token, so one is fetched.
        """
        if not challenge:
            challenge = self._send(f"{self.prefix}://{self.hostname}/v2/", "GET", None).headers.get(
                "WWW-Authenticate", ""
            )
        login = self._find_login()
        if not challenge.lower().startswith("bearer"):
            return login.basic if login else None
        if method not in ("GET", "HEAD"):
            self.ask_for_push()
        wanted = parse_auth_header(challenge[:_LONGEST_CHALLENGE])
        if not (wanted.realm or "").startswith(("https://", f"{self.prefix}://")):
            raise RegistryError(f"{self.hostname} asks for a login over an unsafe channel.", "Tell its operator.")
        realm = http.checked_url(wanted.realm, self.hostname, "WWW-Authenticate")
        # On Quay, `push` includes deleting. Other registries name `delete` as an action of its own.
        names_delete = method == "DELETE" and "delete" in (wanted.scope or "").rpartition(":")[2]
        query = {"service": wanted.service, "scope": self._scope + (",delete" if names_delete else "")}
        response = self._ask_for_token(realm, query, login)
        if response.status_code in _REFUSED and login and not self._is_login_given:
            # A stored login that has expired must not block access to a public repository.
            self._login, self._login_fault = None, credentials.refused(self.hostname)
            response = self._ask_for_token(realm, query, None)
        granted = json_object(self._successful(response).content)
        token = granted.get("token") or granted.get("access_token")
        if not isinstance(token, str) or not re.fullmatch(r"[!-~]+", token):
            raise TransientError(f"{self.hostname} sent no usable token.")
        return f"Bearer {token}"

    def _ask_for_token(
        self, realm: str, query: dict[str, str], login: credentials.Credentials | None
    ) -> requests.Response:
        if login and login.username == credentials.IDENTITY_TOKEN_USER:
            form = query | {"grant_type": "refresh_token", "refresh_token": login.secret, "client_id": "variantkit"}
            response = self._send(realm, "POST", None, data=form, allow_redirects=False)
        else:
            response = self._send(realm, "GET", login.basic if login else None, params=query)
        self._read(response)
        return response

    def _successful(self, response: requests.Response) -> requests.Response:
        status = response.status_code
        if status < HTTPStatus.MULTIPLE_CHOICES:
            return response
        errors = json_object(response.content).get("errors")
        first = errors[0] if isinstance(errors, list) and errors and isinstance(errors[0], dict) else {}
        said = f": {str(first['message'])[:200]}" if first.get("message") else ""
        message = f"{self._repository} answered {status}{said}."
        if status in RETRIED_STATUSES or first.get("code") in _RETRIED_CODES:
            raise TransientError(message, retry_after(response.headers.get("Retry-After")))
        if status == HTTPStatus.NOT_FOUND:
            raise NotFoundError(message, _LOG_IN)
        if status in _REFUSED and (fault := self._login_fault):
            raise type(fault)(f"{message} {fault.message}", fault.hint)
        if status in _REFUSED:
            raise RegistryError(message, _LOG_IN)
        if response.request.method == "DELETE":
            raise RegistryError(f"{message} It does not let a client delete.", _HOW_TO_DELETE)
        raise RegistryError(message, "Check that the registry accepts OCI artifacts.")
