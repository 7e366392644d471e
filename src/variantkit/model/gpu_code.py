"""Which device code runs on which GPU."""

import re
from collections.abc import Iterable

from variantkit.model.base import is_older, version_key

_GENERIC_GFX = {
    "gfx9-generic": r"gfx90[02469c]",
    "gfx9-4-generic": r"gfx9(42|50)",
    "gfx10-1-generic": r"gfx101[0-3]",
    "gfx10-3-generic": r"gfx103[0-6]",
    "gfx11-generic": r"gfx11[05][0-3]",
    "gfx12-generic": r"gfx120[01]",
}


def architecture(code: str) -> int:
    """120 for `sm_120a`, `compute_120`, `sm120` and `12.0`."""
    return int(re.sub(r"[^0-9]", "", code))


def is_ptx(code: str) -> bool:
    return code.startswith("compute_")


def sorted_cuda(codes: Iterable[str]) -> list[str]:
    return sorted(set(codes), key=lambda code: (is_ptx(code), architecture(code), code))


def cuda_code_fits(code: str, capability: str) -> bool:
    built, card = architecture(code), architecture(capability)
    if code.endswith("a"):
        return built == card
    if is_ptx(code) and not code.endswith("f"):
        return built <= card
    return built // 10 == card // 10 and built <= card


def cuda_driver_needed(code: str, toolkit: str | None) -> str | None:
    """A cubin needs a driver of the toolkit's major version; PTX needs one as new as the toolkit."""
    if toolkit is None:
        return None
    return toolkit if is_ptx(code) else f"{(*version_key(toolkit), 0)[0]}.0"


def best_cuda_code(codes: Iterable[str], capability: str) -> str | None:
    """What the driver would pick: the closest cubin, or failing that the closest PTX."""
    fitting = [code for code in codes if cuda_code_fits(code, capability)]
    return max(fitting, key=lambda code: (not is_ptx(code), architecture(code)), default=None)


def cuda_refusal(codes: Iterable[str], toolkit: str | None, capability: str, driver: str | None) -> str | None:
    """Why this code does not run on this card, or None if it does."""
    codes = sorted_cuda(codes)
    code = best_cuda_code(codes, capability)
    if code is None:
        return f"has compute capability {capability}, and the code is for {', '.join(codes) or 'no GPU'}"
    needed = cuda_driver_needed(code, toolkit)
    if is_older(driver, needed):
        return f"has a driver for CUDA {driver}, and {code} code needs one for {needed}; update the NVIDIA driver"
    return None


def rocm_code_fits(codes: Iterable[str], gfx: str) -> bool:
    return any(re.fullmatch(_GENERIC_GFX.get(code, re.escape(code)), gfx) for code in codes)
