"""The functions that need no install: `detect`, `pull` and `audit`."""

from pathlib import Path
from tempfile import gettempdir
from threading import Event

from variantkit.api import arguments as given
from variantkit.api.arguments import HostLike, PathName
from variantkit.audit import inputs
from variantkit.audit import report as auditing
from variantkit.audit.report import AuditReport
from variantkit.config.project import Project
from variantkit.host import detect as detecting
from variantkit.model.host import Host
from variantkit.reporter import SILENT, Reporter
from variantkit.weights import models as pulling


def detect(root: PathName | None = None) -> Host:
    """Describes this machine's system, CPU and GPUs.

    Args:
        root: Describe another machine instead, from copies of its `proc/`, `sys/` and `dev/` in this directory.

    """
    with given.call():
        return detecting.detect(given.optional_path("root", root))


def pull(
    engine: str,
    model: PathName,
    *,
    project: PathName | None = None,
    offline: bool = False,
    home: PathName | None = None,
    reporter: Reporter = SILENT,
    cancel: Event | None = None,
) -> tuple[Path, ...]:
    """Downloads a model unless it is already here, and returns the paths of its files.

    A vision projector comes last. Of a split file, only the first is returned.

    Args:
        engine: The engine that the model is for. It need not be installed.
        model: A string is a file, a name that the recipe lists, `hf:OWNER/REPO/FILE` or `hf:OWNER/REPO[:QUANT]`. A
            `Path` is always a file.
        project: A directory whose `recipes/` and `variants.toml` are used as well as the built-in ones.
        offline: Download nothing, and use only what this machine has.
        home: The directory that holds the installs. By default, `VARIANTKIT_HOME` or the user's data directory.
        reporter: Receives messages and progress. By default they are dropped.
        cancel: Set this event from any thread to end the call with `CancelledError`.

    """
    with given.call(reporter, cancel) as reporting:
        given.check_text(engine=engine)
        wanted, directory = given.path_or_name("model", model), given.optional_path("project", project)
        installs = given.home(home)
        described = pulling.described_engine(engine, installs, directory)
        return tuple(pulling.pull_for_user(described, wanted, installs, reporting, is_offline=offline))


def audit(
    path: PathName,
    *,
    host: HostLike | None = None,
    expect: str | None = None,
    project: PathName | None = None,
    reporter: Reporter = SILENT,
    cancel: Event | None = None,
) -> AuditReport:
    """Reports which CPU features, libraries and GPUs a binary needs, without running it.

    With `host` or `expect`, the report's `fits` is the verdict.

    Args:
        path: A binary, a directory, a package such as a wheel, or a container image.
        host: Check that it runs on this machine: a `Host`, its JSON as a dictionary, or a file from `variantkit detect
            --json`.
        expect: Check that it has code for this GPU runtime or part.
        project: A directory whose `recipes/` and `variants.toml` are used as well as the built-in ones.
        reporter: Receives messages and progress. By default they are dropped.
        cancel: Set this event from any thread to end the call with `CancelledError`.

    """
    with given.call(reporter, cancel) as reporting:
        given.check_text(expect=expect)
        profile = None if host is None else given.host(host)
        variants = Project.load(given.optional_path("project", project)).variants
        expected = auditing.expectation(expect, variants)
        platform = profile.platform if profile else None
        with inputs.opened(given.path_or_name("path", path), Path(gettempdir()), reporting, platform) as files:
            return auditing.audit(files, variants, profile, expected, reporting)
