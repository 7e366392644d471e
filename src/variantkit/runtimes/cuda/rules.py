"""Which cubins and PTX run on which card. Pure."""

import re
from collections.abc import Collection, Iterable, Sequence

from variantkit.model.base import is_older, major_version, newest
from variantkit.model.host import CudaDevice, Device
from variantkit.model.policy.toolchain import ToolkitOffer
from variantkit.model.release.part import Requirements
from variantkit.model.verdict import Cause, Fit, Refusal
from variantkit.runtimes.rules import RUNTIME_DRIVER, Measured, Question, RuntimeRules

PTX, ALL = "ptx", "all"
"""The two targets that are not one architecture."""
_TOOLKIT_LIBRARY = re.compile(r"(?:libcudart\S*\.so\.|cudart64_|cublas64_)([1-9][0-9]?)")


def architecture(code: str) -> int:
    """120 for `sm_120a`, `compute_120`, `sm120` and `12.0`."""
    return int(re.sub(r"[^0-9]", "", code))


def _is_ptx(code: str) -> bool:
    return code.startswith("compute_")


def _sorted(codes: Iterable[str]) -> list[str]:
    return sorted(set(codes), key=lambda code: (_is_ptx(code), architecture(code), code))


def _driver_needed(code: str, toolkit: str | None) -> str | None:
    """A cubin needs a driver of the toolkit's major version; PTX needs one as new as the toolkit."""
    return toolkit if toolkit is None or _is_ptx(code) else f"{major_version(toolkit)}.0"


class CudaRules(RuntimeRules):
    def runs_on(self, code: str, card: int) -> bool:
        built = architecture(code)
        is_exclusive = not {f"sm{built}", f"sm{card}"}.isdisjoint(self.policy.exclusive_targets)
        if code.endswith("a") or (is_exclusive and not _is_ptx(code)):
            return built == card
        if _is_ptx(code) and not code.endswith("f"):
            return built <= card
        return built // 10 == card // 10 and built <= card

    def _best_code(self, codes: Iterable[str], card: int) -> str | None:
        """What the driver would pick: the closest cubin, or failing that the closest PTX."""
        fitting = [code for code in codes if self.runs_on(code, card)]
        return max(fitting, key=lambda code: (not _is_ptx(code), architecture(code)), default=None)

    def _code_of(self, target: str) -> str:
        return self.policy.code.get(target) or f"sm_{architecture(target)}"

    def planned(self, targets: Sequence[str], toolkit: ToolkitOffer) -> Requirements:
        if ALL in targets:
            every = [target for target in toolkit.targets if target != ALL]
            kept = [self._code_of(target) for target in every if target not in self.policy.left_out_of_all]
            targets = [each for each in every if self._code_of(each) in kept or not self.has_target(kept, each)]
        return Requirements(cuda=tuple(_sorted(map(self._code_of, targets))), cuda_toolkit=toolkit.version)

    def at_best(self, devices: Sequence[Device], toolkit: str | None) -> Requirements:
        oldest = architecture(self.policy.oldest_targets.get(str(major_version(toolkit or "0")), "sm50"))
        cards = (architecture(device.capability) for device in devices if isinstance(device, CudaDevice))
        cubins = (f"sm_{card}" for card in (oldest, *cards) if card >= oldest)
        return Requirements(cuda=tuple(_sorted(cubins)), cuda_toolkit=toolkit)

    def cmake_targets(self, needs: Requirements) -> list[str]:
        return [f"{code.partition('_')[2]}-{'virtual' if _is_ptx(code) else 'real'}" for code in needs.cuda]

    def targets_for(self, devices: Sequence[Device], toolkit: ToolkitOffer) -> list[list[str]]:
        cubins = {self._code_of(target): target for target in toolkit.targets if target not in (PTX, ALL)}
        needed = set()
        for card in (architecture(device.capability) for device in devices if isinstance(device, CudaDevice)):
            if code := self._best_code(cubins, card):
                needed.add(cubins[code])
            elif f"sm{card}" in (toolkit.able or ()):
                needed.add(f"sm{card}")
        together = sorted(needed, key=architecture)
        return [*([target] for target in together), together] if together else []

    def _toolkit_of_ptx(self, version: str) -> str | None:
        toolkits = self.policy.ptx_toolkits
        major, _, minor = version.partition(".")
        return toolkits.get(version) or (f"{toolkits[major]}.{minor}" if major in toolkits else None)

    def required(self, measured: Measured) -> dict[str, object]:
        """The toolkit is exact where there is PTX; otherwise its major version is all that a driver must match."""
        runtimes = filter(None, (_TOOLKIT_LIBRARY.match(name) for name in measured.libraries))
        toolkits = [*(f"{found[1]}.0" for found in runtimes), *map(self._toolkit_of_ptx, measured.code_versions)]
        return {"cuda": _sorted(measured.code), "cuda_toolkit": newest(toolkits)}

    def code_in(self, needs: Requirements) -> tuple[str, ...]:
        return needs.cuda

    def targets_in(self, needs: Requirements) -> list[str]:
        return [f"sm{number}" for number in sorted(set(map(architecture, needs.cuda)))]

    def toolkit_in(self, needs: Requirements) -> str | None:
        return needs.cuda_toolkit

    def has_target(self, code: Collection[str], target: str) -> bool:
        return target in (PTX, ALL) or self._best_code(code, architecture(target)) is not None

    def _too_new_driver(self, code: str, toolkit: str | None) -> str | None:
        is_exclusive = f"sm{architecture(code)}" in self.policy.exclusive_targets and not _is_ptx(code)
        return f"{major_version(toolkit) + 1}.0" if toolkit and is_exclusive else None

    def fit(self, device: Device, needs: Requirements, driver: str | None) -> Fit | Refusal:
        capability = device.capability if isinstance(device, CudaDevice) else "0.0"
        card = architecture(capability)
        code = self._best_code(needs.cuda, card)
        if code is None:
            held = ", ".join(_sorted(needs.cuda)) or "no GPU"
            return Refusal(
                Cause.NO_CODE, f"{device.name} has compute capability {capability}, and the code is for {held}"
            )
        oldest = self.policy.toolkit_needed.get(f"sm{card}")
        if is_older(needs.cuda_toolkit, oldest):
            return Refusal(
                Cause.NO_CODE, f"{device.name} needs CUDA {oldest}, and the code is from {needs.cuda_toolkit}"
            )
        if (newer := self._too_new_driver(code, needs.cuda_toolkit)) and driver and not is_older(driver, newer):
            fault = (
                f"has CUDA {driver}, and on a Jetson the libraries of CUDA {needs.cuda_toolkit} do not mix with that"
            )
            return Refusal(Cause.NO_CODE, f"{device.name} {fault}")
        needed = _driver_needed(code, needs.cuda_toolkit)
        if is_older(driver, needed):
            fault = f"has a driver for CUDA {driver}, and {code} code needs one for {needed}; update the NVIDIA driver"
            return Refusal(Cause.DRIVER, f"{device.name} {fault}")
        return Fit(device, indirect=_is_ptx(code), distance=card - architecture(code))

    def questions(self, platform: str, held: Sequence[Requirements]) -> list[Question]:
        codes = [(code, needs.cuda_toolkit) for needs in held for code in needs.cuda]
        special = (*self.policy.exclusive_targets, *self.policy.toolkit_needed, *(code for code, _ in codes))
        # Code starts to serve at its own capability, and may stop at the next minor or major one.
        cards = {edge for card in map(architecture, special) for edge in (card, card + 1, (card // 10 + 1) * 10)}
        drivers = [bound(code, toolkit) for code, toolkit in codes for bound in (_driver_needed, self._too_new_driver)]
        return [
            Question.of_version("capability", (f"{card // 10}.{card % 10}" for card in cards), least="1.0"),
            Question.of_version(RUNTIME_DRIVER, [*drivers, *self.bad_driver_bounds()]),
            *super().questions(platform, held),
        ]

    def typical_devices(self, platform: str, held: Sequence[Requirements]) -> list[Device]:
        targets = {*self.targets_on(platform), *(target for needs in held for target in self.targets_in(needs))}
        cards = sorted({architecture(target) for target in targets if re.fullmatch(r"sm[1-9][0-9]{1,2}", target)})
        return [CudaDevice(name=f"sm{card}", capability=f"{card // 10}.{card % 10}") for card in cards]

    def served_by(self, fit: Fit, needs: Requirements) -> str | None:
        card = architecture(fit.device.capability) if isinstance(fit.device, CudaDevice) else 0
        code = self._best_code(needs.cuda, card)
        if fit.indirect:
            driver = f"a driver for CUDA {needs.cuda_toolkit}" if needs.cuda_toolkit else "the driver"
            return f"{code} PTX, which {driver} compiles at first use"
        return f"{code} code" if fit.distance else None
