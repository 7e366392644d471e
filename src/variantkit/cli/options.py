"""The options and arguments that several commands share, and the values that they stand for."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from variantkit.cli.output import Terminal
from variantkit.errors import InputError

if TYPE_CHECKING:
    from variantkit.config.project import Project
    from variantkit.oci.cosign import Signer
    from variantkit.oci.credentials import Credentials
    from variantkit.oci.repository import Repository
    from variantkit.repo.signature_policy import SignaturePolicy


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
    str,
    typer.Argument(
        metavar="ENGINE", help="The engine: whisper, llama, qwentts, or one of your own.", autocompletion=_engines
    ),
]
VersionedEngine = Annotated[
    str,
    typer.Argument(
        metavar="ENGINE[@VERSION]",
        help="The engine, with a version or a channel if you want one: whisper, whisper@1.8.5, whisper@nightly.",
        autocompletion=_engines,
    ),
]
Engines = Annotated[
    list[str] | None,
    typer.Argument(metavar="[ENGINE]...", help="The engines. By default, all of them.", autocompletion=_engines),
]
Json = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
Gpu = Annotated[
    str | None,
    typer.Option(
        "--gpu",
        metavar="G",
        help="The GPU to use: auto (the best that works), none, a runtime (cuda, rocm, vulkan, metal, sycl), or "
        "one part, such as rocm-gfx1030. If you name one and it does not work, the command fails.",
        autocompletion=_gpus,
    ),
]
Cpu = Annotated[
    str | None,
    typer.Option(
        "--cpu",
        metavar="LEVEL",
        help="Use this CPU level, such as haswell, instead of the best. With `all`, each launch picks its own.",
    ),
]
From = Annotated[
    str | None,
    typer.Option(
        "--from",
        metavar="REF",
        help="Where the parts come from: a repository such as quay.io/org/engines, a directory of parts as oci:DIR, "
        "`source` to compile them on this machine, or `upstream` for the binaries that the engine's makers release.",
    ),
]
ProjectDirectory = Annotated[
    Path | None,
    typer.Option(
        "--project", metavar="DIR", help="Use this directory's recipes/ and variants.toml as well as the built-in ones."
    ),
]
HostFile = Annotated[
    Path | None,
    typer.Option(
        "--host",
        metavar="FILE",
        help="Answer for the machine that this file describes. `detect --json` writes such a file.",
    ),
]
HostFiles = Annotated[
    list[Path] | None,
    typer.Option(
        "--host",
        metavar="FILE",
        help="Choose parts for the machine that this file from `detect --json` describes. Can be repeated.",
    ),
]
MODEL_IS = "A model is a file, a name that `pull ENGINE` lists, hf:OWNER/REPO/FILE or hf:OWNER/REPO[:QUANT]."
Models = Annotated[
    list[str] | None,
    typer.Option(
        "--model",
        metavar="MODEL",
        help=f"Also run this model, and check its answer. {MODEL_IS} "
        "Later installs and upgrades use it too, until --model none.",
    ),
]
AllowSoftware = Annotated[
    bool,
    typer.Option("--allow-software-gpu", help="Accept a Vulkan device that is emulated on the CPU, such as lavapipe."),
]
ToolchainName = Annotated[
    str,
    typer.Option(
        "--toolchain",
        metavar="NAME",
        help="The compilers to use: host (this machine's), portable (downloaded), or a toolchain of your own.",
    ),
]
InstallToolchain = Annotated[
    str,
    typer.Option(
        "--toolchain",
        metavar="NAME",
        help="The compilers to use: host (this machine's), portable (downloaded), or a toolchain of your own. "
        "auto uses host where it can, and else portable.",
    ),
]
EngineSource = Annotated[
    str | None,
    typer.Option(
        "--source",
        metavar="CODE",
        help="Compile this source code instead of the recipe's: a directory, a git tag, branch or commit, "
        "GIT_URL@ one of those, or URL#sha256=HEX. It never names parts that are already built; --from does.",
    ),
]
Defines = Annotated[
    list[str] | None,
    typer.Option("-D", "--define", metavar="NAME=VALUE", help="Set a CMake option when compiling. Can be repeated."),
]
NoPage = Annotated[bool, typer.Option("--no-page", help="Leave out the engine's web page.")]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask before a download of more than 1 GB.")]
Offline = Annotated[bool, typer.Option("--offline", help="Download nothing, and use only what this machine has.")]
Platform = Annotated[
    str | None,
    typer.Option(
        "--platform",
        metavar="OS/ARCH",
        help="The platform to build for, such as linux/aarch64. By default, this machine's.",
    ),
]
Out = Annotated[
    Path,
    typer.Option(
        "--out",
        metavar="DIR",
        help="The directory to write the parts to, as an OCI layout. It is made if it is missing.",
        callback=lambda out: Path(str(out).removeprefix("oci:")),  # as --from spells it
    ),
]
Quick = Annotated[bool, typer.Option("--quick", help="Compress faster and less, for parts that will not be published.")]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Say what would happen, and change nothing.")]
Key = Annotated[
    Path | None,
    typer.Option("--key", metavar="FILE", help="Accept only a release that is signed by this cosign public key."),
]
Identity = Annotated[
    str | None,
    typer.Option(
        "--identity", metavar="PATTERN", help="Accept only a release with a keyless signature by this identity."
    ),
]
Issuer = Annotated[
    str | None, typer.Option("--issuer", metavar="URL", help="The OIDC issuer that goes with --identity.")
]
Reset = Annotated[
    bool,
    typer.Option(
        "--reset", help="Forget the repository, the key and the lock file that the engine was last installed with."
    ),
]
SignKey = Annotated[
    str | None, typer.Option("--sign-key", metavar="KEY", help="Sign with this cosign key: a file, or env://NAME.")
]
Keyless = Annotated[bool, typer.Option("--keyless", help="Sign with the CI job's OIDC identity, which needs no key.")]
NewSigner = Annotated[
    bool,
    typer.Option(
        "--new-signer", help="Go on although earlier releases have another signer. Their users need the new key."
    ),
]
Release = Annotated[
    str, typer.Argument(metavar="ENGINE@VERSION", help="The release, such as whisper@1.8.5 or whisper@1.8.5-2.")
]
RepositoryToChange = Annotated[str, typer.Argument(metavar="REF", help="The repository or oci:DIR to change.")]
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


def repository_to_change(reference: str, username: str | None, password_stdin: bool) -> "Repository":
    from variantkit.config.settings import load_settings
    from variantkit.repo.access import open_for_changing

    return open_for_changing(reference, load_settings(), login(username, password_stdin), Terminal())


def signature_policy(repository: "Repository", project: "Project", new_signer: bool) -> "SignaturePolicy":
    from variantkit.config.settings import load_settings
    from variantkit.repo.access import trust_for
    from variantkit.repo.signature_policy import SignaturePolicy

    return SignaturePolicy(repository, trust_for(repository.reference, load_settings(), project.variants), new_signer)


def words(values: list[str] | None) -> list[str]:
    """A list option may be repeated, or hold commas."""
    return [word.strip() for value in values or () for word in value.split(",") if word.strip()]
