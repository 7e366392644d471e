"""Options that several commands share."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from variantkit.errors import InputError

if TYPE_CHECKING:
    from variantkit.oci.cosign import Signer
    from variantkit.oci.credentials import Credentials


def _engines(incomplete: str) -> list[str]:
    from variantkit.config.project import Project

    return [name for name in Project.load().engines() if name.startswith(incomplete)]


def installed_programs(incomplete: str) -> list[str]:
    from variantkit.home.home import Home
    from variantkit.manage.run import names_to_run

    return [name for name in names_to_run(Home.default()) if name.startswith(incomplete)]


def _gpus(incomplete: str) -> list[str]:
    from variantkit.config.project import Project

    return [name for name in ("auto", "none", *Project.load().variants.runtimes) if name.startswith(incomplete)]


Engine = Annotated[
    str, typer.Argument(metavar="ENGINE", help="whisper, llama, qwentts, or one of your own.", autocompletion=_engines)
]
VersionedEngine = Annotated[
    str,
    typer.Argument(
        metavar="ENGINE[@VERSION]",
        help="Such as whisper, whisper@1.8.5 or, by channel, whisper@nightly.",
        autocompletion=_engines,
    ),
]
Engines = Annotated[
    list[str] | None,
    typer.Argument(metavar="[ENGINE]...", help="All of them if none is named.", autocompletion=_engines),
]
Json = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
Gpu = Annotated[
    str | None,
    typer.Option(
        "--gpu",
        metavar="G",
        help="auto, none, a runtime (cuda, rocm, vulkan, metal, sycl) or a part. A named one must work.",
        autocompletion=_gpus,
    ),
]
Cpu = Annotated[
    str | None,
    typer.Option("--cpu", metavar="LEVEL", help="Use this CPU level, not the best one; or all, to choose at launch."),
]
From = Annotated[str | None, typer.Option("--from", metavar="REF", help="source, oci:DIR or a repository.")]
ProjectDirectory = Annotated[
    Path | None, typer.Option("--project", metavar="DIR", help="Add this directory's recipes/ and variants.toml.")
]
HostFile = Annotated[
    Path | None,
    typer.Option("--host", metavar="FILE", help="A profile from `detect --json`, in place of this machine."),
]
HostFiles = Annotated[
    list[Path] | None, typer.Option("--host", metavar="FILE", help="A profile from `detect --json`. Repeatable.")
]
MODEL_IS = "A file, a name that `pull ENGINE` lists, or hf:OWNER/REPO/FILE."
Models = Annotated[list[str] | None, typer.Option("--model", metavar="MODEL", help=f"Also run this model. {MODEL_IS}")]
AllowSoftware = Annotated[
    bool, typer.Option("--allow-software-gpu", help="Accept a software Vulkan device, such as lavapipe.")
]
ToolchainName = Annotated[
    str, typer.Option("--toolchain", metavar="NAME", help="host, portable, or a definition of your own.")
]
InstallToolchain = Annotated[
    str,
    typer.Option(
        "--toolchain", metavar="NAME", help="auto (the host's if it can, else portable), host, portable, or your own."
    ),
]
EngineSource = Annotated[
    str | None,
    typer.Option(
        "--source",
        metavar="SOURCE",
        help="Build another revision: DIR, a tag, branch or commit, GIT_URL@ one of those, or URL#sha256=HEX.",
    ),
]
Defines = Annotated[
    list[str] | None, typer.Option("-D", "--define", metavar="NAME=VALUE", help="Set a CMake option. Repeatable.")
]
NoPage = Annotated[bool, typer.Option("--no-page", help="Leave out the engine's web page.")]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask before a download of more than 1 GB.")]
Offline = Annotated[bool, typer.Option("--offline", help="Fetch nothing: use what this machine has.")]
Platform = Annotated[
    str | None, typer.Option("--platform", metavar="OS/ARCH", help="Such as linux/aarch64. This machine's by default.")
]
Out = Annotated[
    Path,
    typer.Option(
        "--out",
        metavar="DIR",
        help="An OCI layout, made if it is missing.",
        callback=lambda out: Path(str(out).removeprefix("oci:")),  # as --from spells it
    ),
]
Quick = Annotated[bool, typer.Option("--quick", help="Compress lightly, for parts that will not be published.")]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Say what would happen, and change nothing.")]
Key = Annotated[
    Path | None, typer.Option("--key", metavar="FILE", help="Require a signature by this cosign public key.")
]
Identity = Annotated[
    str | None, typer.Option("--identity", metavar="PATTERN", help="Require a keyless signature by this identity.")
]
Issuer = Annotated[
    str | None, typer.Option("--issuer", metavar="URL", help="The OIDC issuer that goes with --identity.")
]
Reset = Annotated[
    bool, typer.Option("--reset", help="Drop the registry, key and lock that the engine was last installed with.")
]
SignKey = Annotated[
    str | None, typer.Option("--sign-key", metavar="KEY", help="Sign with this cosign key: a file, or env://NAME.")
]
Keyless = Annotated[bool, typer.Option("--keyless", help="Sign with this job's OIDC identity.")]
Username = Annotated[
    str | None, typer.Option("--username", metavar="NAME", help="Log in to the registry as this user.")
]
PasswordStdin = Annotated[bool, typer.Option("--password-stdin", help="Read the password for --username from stdin.")]


def login(username: str | None, password_stdin: bool) -> "Credentials | None":
    from variantkit.oci.credentials import Credentials

    if bool(username) != password_stdin:
        raise InputError(
            "--username and --password-stdin go together.", "Or set VARIANTKIT_USERNAME and VARIANTKIT_PASSWORD."
        )
    if not username:
        return None
    password = sys.stdin.read().rstrip("\r\n")
    if not password:
        raise InputError("--password-stdin found no password on stdin.", "Pipe the password in.")
    return Credentials(username, password)


def signer(sign_key: str | None, keyless: bool) -> "Signer | None":
    from variantkit.oci.cosign import Signer

    if sign_key is not None and not sign_key.strip():
        raise InputError("--sign-key is empty.", "Check the variable that should hold the key's name.")
    if sign_key and keyless:
        raise InputError("--sign-key and --keyless exclude each other.", "Give one of them.")
    return Signer(sign_key) if sign_key or keyless else None


def words(values: list[str] | None) -> list[str]:
    """A list option may be repeated, or hold commas."""
    return [word.strip() for value in values or () for word in value.split(",") if word.strip()]
