"""Says what a download will take, and whether the disk and the device have room for the model."""

from pathlib import Path

from variantkit.errors import DeclinedError, VariantkitError
from variantkit.model.host import Device, Host
from variantkit.model.install.cost import rough_size
from variantkit.reporter import Reporter
from variantkit.runtimes import RUNTIMES
from variantkit.system.files import free_bytes
from variantkit.system.machine import SYSTEM


def _bytes_of(cards: list[Device]) -> int:
    return sum((card.memory_mib or 0) << 20 for card in cards)


def _cards(host: Host, gpu: str) -> list[Device]:
    """Those with memory of their own. `gpu` is a runtime, `none`, or `auto` for the one that has the most."""
    lists = (host.devices(runtime) for runtime in RUNTIMES if gpu in ("auto", runtime))
    cards = ([each for each in devices if each.kind == "discrete" and each.memory_mib] for devices in lists)
    return max(cards, key=_bytes_of, default=[])


def memory_shortage(model_bytes: int, memory_bytes: int, host: Host | None, gpu: str) -> tuple[str, bool] | None:
    """What is too small for the model, and whether the model can run all the same."""
    cards = _cards(host, gpu) if host else []
    on_cards, needs = _bytes_of(cards), f"The model takes {rough_size(model_bytes)}"
    if model_bytes > memory_bytes + on_cards:
        where = "this machine and its GPU have" if cards else "this machine has"
        return f"{needs}, and {where} {rough_size(memory_bytes + on_cards)} of memory. It will not fit.", False
    if cards and model_bytes > on_cards:
        names = " and ".join(card.name for card in cards)
        return f"{needs}, and will not fit the {rough_size(on_cards)} of {names}. It will be slower, or fail.", True
    return None


def check_room(name: str, model_bytes: int, missing_bytes: int, root: Path, gpu: str, reporter: Reporter) -> None:  # noqa: PLR0913, PLR0917
    from variantkit.host.detect import detect  # noqa: PLC0415 - only a download needs it

    if missing_bytes > (free := free_bytes(root)):
        raise VariantkitError(
            f"{name} will not fit the disk: it needs {rough_size(missing_bytes)} in {root}, "
            f"where {rough_size(free)} is free.",
            "Delete a model that `variantkit models` lists, or set HF_HOME to another disk.",
        )
    host = None if gpu == "none" else detect(None)
    if shortage := memory_shortage(model_bytes, SYSTEM.memory_bytes(), host, gpu):
        message, can_run = shortage
        reporter.warn(message)
        if not can_run and not reporter.confirm("Download it anyway?"):
            raise DeclinedError("Nothing was downloaded.", "Choose a smaller model or quantisation.")
    reporter.note(f"To download: {name} ({rough_size(missing_bytes)}), into {root}")
