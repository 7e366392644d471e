"""Tells users that a release which they have, or ask for, is yanked."""

from variantkit.errors import VariantkitError
from variantkit.home.home import Home
from variantkit.home.logins import open_origin
from variantkit.install.requirements import project_of, required_trust
from variantkit.model.install.record import InstallRecord
from variantkit.model.install.settings import Trust
from variantkit.model.release.engine import Engine
from variantkit.net.parallel import giving_up_after
from variantkit.oci.repository import Repository
from variantkit.repo.access import is_repository
from variantkit.repo.status import find_yank
from variantkit.reporter import Reporter

_PATIENCE_SECONDS = 5


def yank_warning(engine: Engine, reason: str) -> str:
    """On one line, so that the publisher's text cannot pass for another message of variantkit's."""
    return f"{engine.name} {engine.release} is yanked: {' '.join(reason.splitlines())}"


def warn_if_yanked(repository: Repository, engine: Engine, trust: Trust, reporter: Reporter) -> None:
    """A named or locked release is installed even if it is yanked. So an unreadable notice is only a warning too."""
    try:
        if notice := find_yank(repository, engine.name, engine.release, trust):
            reporter.warn(yank_warning(engine, notice.reason or ""))
    except VariantkitError as error:
        reporter.warn(f"Cannot tell whether {engine.tag} is yanked. {error.message}")


class YankFinder:
    """Asks where installs came from. A place that does not answer soon is reported once, and not asked again."""

    def __init__(self, home: Home, reporter: Reporter) -> None:
        self._home, self._reporter = home, reporter
        self._silent: set[str] = set()

    def reason(self, record: InstallRecord) -> str | None:
        reference, engine = record.origin.reference, record.engine
        if not is_repository(reference) or reference in self._silent:
            return None
        fault = "It did not answer."
        try:
            trust = required_trust(record.origin, project_of(record).variants)
            repository = open_origin(reference, self._home)
            with giving_up_after(_PATIENCE_SECONDS):
                notice = find_yank(repository, engine.name, engine.release, trust)
                return notice.reason if notice else None
        except VariantkitError as error:
            fault = error.message
        self._silent.add(reference)
        self._reporter.note(f"Could not ask {reference} whether {engine.tag} is yanked. {fault}")
        return None
