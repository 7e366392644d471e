"""variantkit for programs that embed engines.

Nothing is printed, and every failure is a `VariantkitError`. Threads and processes may share a home: a call that
changes it waits for any other to end.
"""

from variantkit.api.existing_installs import check_upgrade, list_installed, remove, rollback, upgrade, verify
from variantkit.api.new_installs import export, install, select
from variantkit.api.results import AvailableUpgrade, InstallInfo, Removed, Upgraded, Verified
from variantkit.api.tools import audit, detect, pull
from variantkit.audit.report import AuditReport
from variantkit.errors import CancelledError, InputError, IntegrityError, NothingFitsError, VariantkitError
from variantkit.export.options import Exported
from variantkit.install.activate import Installed
from variantkit.model.host import Host
from variantkit.reporter import Progress, Reporter
from variantkit.select import Selection

__all__ = [
    "AuditReport",
    "AvailableUpgrade",
    "CancelledError",
    "Exported",
    "Host",
    "InputError",
    "InstallInfo",
    "Installed",
    "IntegrityError",
    "NothingFitsError",
    "Progress",
    "Removed",
    "Reporter",
    "Selection",
    "Upgraded",
    "VariantkitError",
    "Verified",
    "audit",
    "check_upgrade",
    "detect",
    "export",
    "install",
    "list_installed",
    "pull",
    "remove",
    "rollback",
    "select",
    "upgrade",
    "verify",
]
