"""Signs and checks an index with cosign."""

import base64
import json
import os
import shutil
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from variantkit.errors import IntegrityError, VariantkitError
from variantkit.model.install.settings import Trust
from variantkit.system.processes import Outcome, run

PREDICATE = "https://sigstore.dev/cosign/sign/v1"
KEYLESS = "keyless"
_HELD = "io.variantkit.held"
_GET_COSIGN = "Install cosign 3 and put it on PATH."
_SECONDS = 300


def _cosign(arguments: Sequence[str], files: dict[str, bytes], output: str | None = None) -> tuple[Outcome, bytes]:
    with tempfile.TemporaryDirectory(prefix="variantkit-") as scratch:
        for name, content in files.items():
            Path(scratch, name).write_bytes(content)
        outcome = run(["cosign", *arguments], cwd=Path(scratch), timeout=_SECONDS)
        return outcome, Path(scratch, output).read_bytes() if output and outcome.ok else b""


def _verifies(index: bytes, bundle: bytes, trust: Trust) -> Outcome:
    if trust.public_key:
        # The key is the root of trust, so no log is consulted, and the check works offline.
        who = ["--key", "key.pub", "--insecure-ignore-tlog"]
    else:
        who = [f"--certificate-identity-regexp=^(?:{trust.identity})$", f"--certificate-oidc-issuer={trust.issuer}"]
    files = {"index": index, "bundle": bundle, "key.pub": (trust.public_key or "").encode()}
    return _cosign(["verify-blob-attestation", "--bundle", "bundle", "--type", PREDICATE, *who, "index"], files)[0]


def _require_cosign(what: str) -> None:
    if not shutil.which("cosign"):
        raise IntegrityError(f"The signature of {what} cannot be checked without cosign.", _GET_COSIGN)


def trusted_bundle(index: bytes, bundles: Sequence[bytes], trust: Trust, what: str) -> bytes | None:
    """The first that vouches for it."""
    if bundles:
        _require_cosign(what)
    return next((bundle for bundle in bundles if _verifies(index, bundle, trust).ok), None)


def check_signed(index: bytes, bundles: Sequence[bytes], trust: Trust, what: str) -> bytes:
    """Returns the bundle that vouches for it."""
    _require_cosign(what)
    hint = "Nothing was unpacked. Check the configured key, or ask the publisher."
    if not bundles:
        raise IntegrityError(f"{what} is not signed, and a signature is required.", hint)
    for bundle in bundles:
        if (outcome := _verifies(index, bundle, trust)).ok:
            return bundle
    raise IntegrityError(f"{what} is not signed by the trusted key or identity: {outcome.last_error_line}", hint)


def awaits_promotion(bundle: bytes) -> bool:
    """Of a checked signature: whether it was made with --no-promote. One that cannot be read counts as such."""
    try:
        statement = json.loads(base64.b64decode(json.loads(bundle)["dsseEnvelope"]["payload"], validate=True))
        return _HELD in (statement.get("predicate") or {})
    except (ValueError, KeyError, TypeError):
        return True


def signer_of(bundle: bytes) -> str:
    """KEYLESS, or the fingerprint of the key that it names; empty if it does not say. Nothing is checked."""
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

    def has_signed(self, index: bytes, bundles: Sequence[bytes]) -> bool:
        if not self.key:
            return any(b'"certificate"' in bundle for bundle in bundles)
        trust = Trust(public_key=self._run(["public-key", "--outfile", "key.pub"], {}, "key.pub").decode())
        return any(_verifies(index, bundle, trust).ok for bundle in bundles)

    def sign(self, index: bytes, *, is_held: bool = False) -> bytes:
        predicate = json.dumps({_HELD: True} if is_held else {}).encode()
        offline = ["--use-signing-config=false", "--tlog-upload=false"] if self.key else []
        arguments = ["attest-blob", "--yes", *offline, "--type", PREDICATE, "--predicate", "predicate"]
        return self._run(
            [*arguments, "--bundle", "bundle", "index"], {"index": index, "predicate": predicate}, "bundle"
        )
