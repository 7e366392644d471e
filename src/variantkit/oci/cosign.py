"""Signs documents and verifies their signatures with cosign. A signature is a Sigstore bundle."""

import base64
import json
import os
import shutil
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from variantkit.errors import IntegrityError, VariantkitError
from variantkit.model.install.settings import Trust
from variantkit.system.processes import Outcome, run

PREDICATE = "https://sigstore.dev/cosign/sign/v1"
KEYLESS = "keyless"
_GET_COSIGN = "Install cosign 3 and put it on PATH."
_SECONDS = 300


def _cosign(arguments: Sequence[str], files: dict[str, bytes], output: str | None = None) -> tuple[Outcome, bytes]:
    with tempfile.TemporaryDirectory(prefix="variantkit-") as scratch:
        for name, content in files.items():
            Path(scratch, name).write_bytes(content)
        outcome = run(["cosign", *arguments], cwd=Path(scratch), timeout=_SECONDS)
        return outcome, Path(scratch, output).read_bytes() if output and outcome.ok else b""


def _verify(content: bytes, bundle: bytes, trust: Trust) -> Outcome:
    if trust.public_key:
        # The key alone is trusted. No transparency log is consulted, so the check works offline.
        who = ["--key", "key.pub", "--insecure-ignore-tlog"]
    else:
        who = [f"--certificate-identity-regexp=^(?:{trust.identity})$", f"--certificate-oidc-issuer={trust.issuer}"]
    files = {"content": content, "bundle": bundle, "key.pub": (trust.public_key or "").encode()}
    return _cosign(["verify-blob-attestation", "--bundle", "bundle", "--type", PREDICATE, *who, "content"], files)[0]


def _require_cosign(what: str) -> None:
    if not shutil.which("cosign"):
        raise IntegrityError(f"The signature of {what} cannot be checked without cosign.", _GET_COSIGN)


def find_trusted_bundle(content: bytes, bundles: Sequence[bytes], trust: Trust, what: str) -> bytes | None:
    """The first bundle that is a trusted signature of the content."""
    if bundles:
        _require_cosign(what)
    return next((bundle for bundle in bundles if _verify(content, bundle, trust).ok), None)


def check_signed(content: bytes, bundles: Sequence[bytes], trust: Trust, what: str) -> bytes:
    """Returns the first trusted signature, and raises if there is none."""
    _require_cosign(what)
    hint = "Check the configured key, or ask the publisher."
    if not bundles:
        raise IntegrityError(f"{what} is not signed, and a signature is required.", hint)
    for bundle in bundles:
        if (outcome := _verify(content, bundle, trust)).ok:
            return bundle
    raise IntegrityError(f"{what} is not signed by the trusted key or identity: {outcome.last_error_line}", hint)


def predicate_of(bundle: bytes) -> dict[str, Any] | None:
    """What the signer stated along with the signature, or None if it cannot be read. Verify the bundle first."""
    try:
        statement = json.loads(base64.b64decode(json.loads(bundle)["dsseEnvelope"]["payload"], validate=True))
        return {**(statement.get("predicate") or {})}
    except (ValueError, KeyError, TypeError, AttributeError):
        return None


def signer_of(bundle: bytes) -> str:
    """Who the bundle says signed it: KEYLESS, a key's fingerprint, or "" if it does not say. This is not verified."""
    try:
        material = json.loads(bundle)["verificationMaterial"]
        return str(material["publicKey"]["hint"]) if "publicKey" in material else KEYLESS
    except (ValueError, KeyError, TypeError):
        return ""


@dataclass(frozen=True)
class Signer:
    key: str | None
    """A file, or one of cosign's own references such as env://NAME. None signs keylessly."""

    def _key_arguments(self) -> list[str]:
        return [f"--key={self.key if '://' in self.key else os.path.abspath(self.key)}"] if self.key else []  # noqa: PTH100

    def _run(self, arguments: list[str], files: dict[str, bytes], output: str) -> bytes:
        if not shutil.which("cosign"):
            raise VariantkitError("Signing needs cosign.", _GET_COSIGN)
        outcome, content = _cosign([arguments[0], *self._key_arguments(), *arguments[1:]], files, output)
        if not outcome.ok:
            raise VariantkitError(f"cosign {outcome}.", "Check the key and COSIGN_PASSWORD.")
        return content

    @cached_property
    def _public_key(self) -> str:
        return self._run(["public-key", "--outfile", "key.pub"], {}, "key.pub").decode()

    def has_signed(self, content: bytes, bundles: Sequence[bytes]) -> bool:
        """For a keyless signer, any keyless signature counts."""
        if not self.key:
            return any(b'"certificate"' in bundle for bundle in bundles)
        trust = Trust(public_key=self._public_key)
        return any(_verify(content, bundle, trust).ok for bundle in bundles)

    def sign(self, content: bytes, *, predicate: dict[str, Any] | None = None) -> bytes:
        """Returns the bundle. The signature also covers `predicate`."""
        files = {"content": content, "predicate": json.dumps(predicate or {}).encode()}
        offline = ["--use-signing-config=false", "--tlog-upload=false"] if self.key else []
        arguments = ["attest-blob", "--yes", *offline, "--type", PREDICATE, "--predicate", "predicate"]
        return self._run([*arguments, "--bundle", "bundle", "content"], files, "bundle")
