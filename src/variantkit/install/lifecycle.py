"""upgrade and rollback."""

from dataclasses import replace

from variantkit.errors import IntegrityError, VariantkitError
from variantkit.events import Reporter
from variantkit.install import store
from variantkit.install.home import Home
from variantkit.install.installer import Installed, Installer, Wish
from variantkit.model.record import Record


def wish_of(record: Record) -> Wish:
    """An install prepared for other machines is this machine's own once it has been proven here."""
    hosts = () if record.proven else record.hosts
    return Wish(record.engine.name, record.origin, record.request, hosts=hosts)


def same_release(record: Record) -> Wish:
    """The very bytes that were installed, and not whatever their tag holds now."""
    return replace(wish_of(record), version=record.engine.release, digest=record.digest)


def upgrade(engine: str, home: Home, reporter: Reporter) -> Installed:
    return Installer(wish_of(home.live(engine)), home, reporter).install()


def rollback(engine: str, home: Home, reporter: Reporter) -> Record:
    home.require_installed(engine)
    with home.changing(reporter):
        hint = f"Name the version that you want: variantkit install {engine}@VERSION"
        directory = home.earlier(engine)
        if directory is None:
            home.live(engine)  # if that is damaged, it is what the user needs to hear
            raise VariantkitError(f"There is no earlier install of {engine}.", hint)
        record = home.read(directory)
        if damaged := store.damaged(directory, record.files):
            message = f"The earlier install is damaged ({directory / damaged[0]}), so the current one stays."
            raise IntegrityError(message, hint)
        home.switch(engine, record.id, reporter)
    return record
