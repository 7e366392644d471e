"""`variantkit list`."""

from typing import Any

from variantkit.cli import options
from variantkit.cli.output import Terminal, one_line, show, show_json, show_table
from variantkit.model.install.cost import size
from variantkit.model.release.versions import STABLE


def _release_row(release: dict[str, Any]) -> tuple[str, ...]:
    named = release["engine"], f"{release['version']}-{release['revision']}"
    if release["tag"]:
        return (*named, release["tag"])
    offered = f"current in {', '.join(release['offered_by'])}" if release["offered_by"] else ""
    return (
        *named,
        ", ".join(release["channels"]) or "none",
        f"yanked: {one_line(release['yanked'])}" if release["yanked"] else offered,
    )


def command(
    reference: options.From = None, project: options.ProjectDirectory = None, as_json: options.Json = False
) -> None:
    """List the engines that are installed, those that can be, and the disk space in use.

    With --from, it also lists each release of that repository, or upstream's recent ones.
    """
    from variantkit.config.project import Project
    from variantkit.home.home import Home
    from variantkit.manage import summary
    from variantkit.manage.cleanup import disk_used
    from variantkit.manage.offers import offers_of

    terminal = Terminal()
    installed = summary.installed(Home.default(), terminal)
    loaded = Project.load(project)
    offered, disk = offers_of(loaded, reference, terminal), disk_used(Home.default(), loaded)
    if as_json:
        show_json({"installed": installed, "available": offered.available, "releases": offered.releases, "disk": disk})
        return
    if installed:
        rows = [
            (
                each["engine"] + ("" if each["channel"] in (None, STABLE) else f"@{each['channel']}"),
                f"{each['version']}-{each['revision']}",
                each["cpu"] + (f" (of {levels})" if (levels := len(each["cpu_levels"])) > 1 else ""),
                ", ".join(each["gpu_parts"]) or "none",
                size(each["bytes"]),
                ("live" if each["proven"] else "live, untested") if each["live"] else "kept",
                each["from"],
            )
            for each in installed
        ]
        show_table([("INSTALLED", "RELEASE", "CPU", "GPU", "SIZE", "STATE", "FROM"), *rows])
        for each in (each for each in installed if each["yanked"]):
            show(f"{each['engine']} {each['version']}-{each['revision']} is yanked: {one_line(each['yanked'])}")
            if each["live"]:
                show(f"  To leave it: variantkit upgrade {each['engine']}")
            else:
                show("  That is a kept install, which only `rollback` would use.")
        show()
    offers = [
        (
            each["engine"],
            f"{each['version']}-{each['revision']}",
            each["from"],
            size(each["bytes"]) if each["bytes"] else "-",
            ", ".join(each["runtimes"]) or "none",
        )
        for each in offered.available
    ]
    if offers:
        show_table([("AVAILABLE", "RELEASE", "FROM", "DOWNLOAD", "GPU"), *offers])
    else:
        show("No release is on offer for this machine. --from lists another place.")
    if releases := offered.releases:
        show()
        details = ["TAG"] if releases[0]["tag"] else ["CHANNELS", "STATE"]
        show_table([("PUBLISHED", "RELEASE", *details), *map(_release_row, releases)])
    show(f"\nOn disk: {', '.join(f'{what} {size(count)}' for what, count in disk.items())}")
