"""Which gfx code, and which rocBLAS data, serve which GPU. Pure."""

import re
from collections.abc import Collection, Sequence

from variantkit.model.host import Device, Host, HostRuntime, RocmDevice
from variantkit.model.install.preferences import Preferences
from variantkit.model.policy.toolchain import ToolkitOffer
from variantkit.model.release.part import Requirements
from variantkit.model.verdict import Cause, Fit, Refusal
from variantkit.runtimes.rocm.devices import OVERRIDE_VARIABLE
from variantkit.runtimes.rules import Measured, Question, RuntimeRules

ROCBLAS_INDEX = re.compile(r"TensileLibrary_(?:lazy_)?(gfx[0-9a-f]+)\.dat(?:\.zlib)?")
KERNEL_PACKS = ".kpack"
"""Beside lib/, which is where the libraries look."""
_NO_SUCH_GFX = "gfx100"
_NO_ACCESS = (
    "cannot be opened: this user needs to read and write /dev/kfd and /dev/dri/renderD*. Join the render and video "
    "groups and log in again; in a container, pass --device /dev/kfd --device /dev/dri"
)


def _gfx(device: Device) -> str:
    return device.gfx if isinstance(device, RocmDevice) else ""


def _as_version(gfx: str) -> str:
    """`gfx90a` as the override wants it: `9.0.10`."""
    return f"{gfx[3:-2]}.{int(gfx[-2], 16)}.{int(gfx[-1], 16)}"


class RocmRules(RuntimeRules):
    def planned(self, targets: Sequence[str], toolkit: ToolkitOffer) -> Requirements:
        return Requirements(rocm=tuple(targets))

    def at_best(self, devices: Sequence[Device], toolkit: str | None) -> Requirements:
        return Requirements(rocm=tuple(sorted(set(map(_gfx, devices)))))

    def targets_for(self, devices: Sequence[Device], toolkit: ToolkitOffer) -> list[list[str]]:
        return [[gfx] for gfx in sorted(set(map(_gfx, devices)).intersection(toolkit.able or ()))]

    def data_parts(self, needs: Requirements, generation: int | None) -> dict[str, Requirements]:
        return {f"rocblas{generation or ''}-{gfx}": Requirements(rocblas=(gfx,)) for gfx in needs.rocm}

    def required(self, measured: Measured) -> dict[str, object]:
        return {"rocm": sorted(measured.code), "rocblas": sorted(measured.data)}

    def code_in(self, needs: Requirements) -> tuple[str, ...]:
        return needs.rocm

    def data_in(self, needs: Requirements) -> tuple[str, ...]:
        return needs.rocblas

    def has_target(self, code: Collection[str], target: str) -> bool:
        return any(target == each or target in self.policy.generic_targets.get(each, ()) for each in code)

    def data_target(self, path: str) -> str | None:
        index = ROCBLAS_INDEX.fullmatch(path.rpartition("/")[2])
        return index[1] if index and "hipblaslt/" not in path else None

    def data_path(self, path: str) -> str | None:
        if pack := re.search(rf"(?:^|/)({re.escape(KERNEL_PACKS)}/[^/]+\.kpack)$", path):
            return pack[1]
        found = re.search(r"rocblas/library/.+", path)
        return f"lib/{found[0]}" if found else None

    def data_fault(self, fit: Fit, measured: Measured) -> str | None:
        gfx = fit.runs_as or _gfx(fit.device)
        if gfx not in measured.data and any(name.startswith("librocblas") for name in measured.libraries):
            return f"its rocBLAS has no data for {gfx}, and aborts at the first matrix product"
        return None

    def target_of(self, device: Device) -> str | None:
        return _gfx(device)

    def kind(self, device: Device) -> str:
        """The kernel does not say which GPUs are integrated, so the list in variants.toml overrides a profile."""
        return "integrated" if _gfx(device) in self.policy.integrated else device.kind

    def unusable(self, device: Device, host: Host, request: Preferences) -> str | None:
        if not isinstance(device, RocmDevice) or device.accessible:
            return None
        return f"cannot be opened. {self.policy.driver_advice(host)}" if host.is_wsl else _NO_ACCESS

    def fit(self, device: Device, needs: Requirements, driver: str | None) -> Fit | Refusal:
        gfx = _gfx(device)
        if self.has_target(needs.rocm, gfx):
            return Fit(device)
        for override in self.variants.overrides.values():
            if gfx in override.gpus and self.has_target(needs.rocm, override.runs):
                version = _as_version(override.runs)
                if override.safe:
                    return Fit(device, indirect=True, runs_as=override.runs, env={OVERRIDE_VARIABLE: version})
                fault = f"{device.name} ({gfx}) would need {OVERRIDE_VARIABLE}={version}, and {override.reason}"
                return Refusal(Cause.DRIVER, f"{fault}; set it yourself to try")
        return Refusal(Cause.NO_CODE, f"{device.name} is {gfx}, and the code is for {', '.join(needs.rocm)}")

    def kept_variables(self, found: HostRuntime[Device]) -> dict[str, str]:
        return {name: value for name, value in found.env.items() if name.startswith(OVERRIDE_VARIABLE)}

    def questions(self, platform: str, held: Sequence[Requirements]) -> list[Question]:
        known = map(_gfx, self.typical_devices(platform, held))
        return [
            Question("accessible", {"false": {"accessible": False}}),
            Question("gfx", {gfx: {"gfx": gfx} for gfx in known}, otherwise={"gfx": _NO_SUCH_GFX}),
        ]

    def filters(self) -> Sequence[str]:
        """Not CUDA_VISIBLE_DEVICES, which HIP obeys too: on a mixed machine it is meant for other cards."""
        return self.policy.visible[:2]

    def typical_devices(self, platform: str, held: Sequence[Requirements]) -> list[Device]:
        names = {*self.targets_on(platform), *self.policy.integrated, *(gfx for needs in held for gfx in needs.rocm)}
        names.update(*self.policy.generic_targets.values(), *(each.gpus for each in self.variants.overrides.values()))
        gpus = [name for name in names if re.fullmatch(r"gfx[0-9]{1,2}[0-9a-f]{2}", name)]
        return [RocmDevice(name=gfx, gfx=gfx) for gfx in sorted(gpus, key=lambda gfx: (len(gfx), gfx))]

    def served_by(self, fit: Fit, needs: Requirements) -> str | None:
        if fit.runs_as:
            return f"{fit.runs_as} code, under {OVERRIDE_VARIABLE}={fit.env[OVERRIDE_VARIABLE]}"
        gfx = _gfx(fit.device)
        return (
            None if gfx in needs.rocm else next(f"{code} code" for code in needs.rocm if self.has_target([code], gfx))
        )
