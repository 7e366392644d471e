"""`variantkit list`."""

from variantkit.cli import options
from variantkit.cli.output import Terminal, one_line, show, show_json, show_table
from variantkit.model.install.cost import size
from variantkit.model.release.versions import STABLE


def command(
    reference: options.From = None, project: options.ProjectDirectory = None, as_json: options.Json = False
) -> None:
    """List the engines that are installed, and those that can be."""
    from variantkit.config.project import Project
    from variantkit.home.home import Home
    from variantkit.manage import summary

    terminal = Terminal()
    installed = summary.installed(Home.default(), terminal)
    available = summary.available(Project.load(project), reference, terminal)
    if as_json:
        show_json({"installed": installed, "available": available})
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
        for each in available
    ]
    show_table([("AVAILABLE", "RELEASE", "FROM", "DOWNLOAD", "GPU"), *offers])
