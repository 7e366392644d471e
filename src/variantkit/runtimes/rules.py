"""The questions that are asked of every runtime. Pure."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from typing import ClassVar

from variantkit.model.base import version_key
from variantkit.model.host import Device, Host, HostRuntime
from variantkit.model.install.preferences import Preferences
from variantkit.model.policy.runtimes import BadDriver, BadToolkit, Runtime
from variantkit.model.policy.toolchain import ToolkitOffer
from variantkit.model.policy.variants import Variants
from variantkit.model.release.part import ModuleLaunch, Part, Requirements
from variantkit.model.verdict import Fit, Refusal


@dataclass(frozen=True)
class Measured:
    """What the audit found of one runtime in some binaries."""

    code: Collection[str] = ()
    code_versions: Collection[str] = ()
    libraries: Collection[str] = ()
    """Those that the binaries are, or link."""
    data: Collection[str] = ()
    """The targets that data files beside them serve."""


@dataclass(frozen=True)
class Question:
    """One fact that the probe states of a device, and the values at which a verdict may change."""

    fact: str
    answers: dict[str, dict[str, object]]
    """For each value, the fields of a device that has it."""
    otherwise: dict[str, object] = field(default_factory=dict)
    is_version: bool = False
    """Then the values are lower bounds, highest first."""

    @classmethod
    def of_version(cls, fact: str, bounds: Iterable[str | None], least: str = "0") -> "Question":
        ordered = sorted(set(filter(None, bounds)), key=lambda bound: (version_key(bound), bound), reverse=True)
        return cls(fact, {bound: {fact: bound} for bound in ordered}, {fact: least}, is_version=True)


RUNTIME_DRIVER = "runtime_driver"
"""The one fact that is no field of a device: the version of the runtime's own driver."""


@dataclass(frozen=True)
class RuntimeRules:
    """The defaults suit a runtime whose one module serves every device. Other runtimes override what differs."""

    name: str
    variants: Variants
    data_is_code: ClassVar[bool] = False
    """Whether its data files hold the module's own device code, and not a vendor library's."""

    @property
    def policy(self) -> Runtime:
        return self.variants.runtimes[self.name]

    # Planning

    def planned(self, targets: Sequence[str], toolkit: ToolkitOffer) -> Requirements:
        """What a module for these targets ought to show."""
        return Requirements()

    def at_best(self, devices: Sequence[Device], toolkit: str | None) -> Requirements:
        """What a module that has not been read yet may show, if it has code for all that its toolkit can target."""
        return Requirements()

    def cmake_targets(self, needs: Requirements) -> list[str]:
        return list(self.code_in(needs))

    def targets_for(self, devices: Sequence[Device], toolkit: ToolkitOffer) -> list[list[str]]:
        """Lists of targets that match exactly these devices. Only a local build has a use for them."""
        return []

    def data_parts(self, needs: Requirements, generation: int | None) -> dict[str, Requirements]:
        """By name, the parts that hold the vendor's data for a module's targets."""
        return {}

    def bad_toolkit(self, version: str | None) -> BadToolkit | None:
        """The known fault of this version of the toolkit's compiler."""
        own = (bad for bad in self.variants.bad_toolkits.values() if bad.runtime == self.name)
        return next((bad for bad in own if version and bad.covers(version)), None)

    # Auditing

    def required(self, measured: Measured) -> dict[str, object]:
        """The fields of `Requirements` that are this runtime's."""
        return {}

    def code_in(self, needs: Requirements) -> tuple[str, ...]:
        return ()

    def data_in(self, needs: Requirements) -> tuple[str, ...]:
        return ()

    def targets_in(self, needs: Requirements) -> list[str]:
        return list(self.code_in(needs))

    def toolkit_in(self, needs: Requirements) -> str | None:
        return None

    def has_target(self, code: Collection[str], target: str) -> bool:
        return True

    def data_target(self, path: str) -> str | None:
        """The target that a file holds data for, if it is such a file."""
        return None

    def data_path(self, path: str) -> str | None:
        """Where in an install a vendor's data file belongs, if it is such a file."""
        return None

    def data_fault(self, fit: Fit, measured: Measured) -> str | None:
        """Why the vendor's libraries would fail on a device that the module fits."""
        return None

    # Selecting

    def kind(self, device: Device) -> str:
        return device.kind

    def target_of(self, device: Device) -> str | None:
        return None

    def driver_of(self, device: Device, found: HostRuntime[Device]) -> tuple[str | None, str | None]:
        """The name and version of its driver."""
        return self.name, found.driver

    def driver_rank(self, device: Device, found: HostRuntime[Device]) -> int:
        """Lower is better."""
        preferred, driver = self.policy.driver_order, self.driver_of(device, found)[0]
        return preferred.index(driver) if driver in preferred else len(preferred)

    def driver_faults(self, engine: str, device: Device, found: HostRuntime[Device]) -> list[BadDriver]:
        """The known faults of its driver with this engine. Some of them apply only to certain devices."""
        driver, version = self.driver_of(device, found)
        return [
            bad
            for bad in self.variants.bad_drivers.values()
            if bad.runtime == self.name and bad.driver in (None, driver) and bad.covers(version)
            if not bad.engines or engine in bad.engines
        ]

    def unusable(self, device: Device, host: Host, request: Preferences) -> str | None:
        """Why no part could use this device."""
        return None

    def fit(self, device: Device, needs: Requirements, driver: str | None) -> Fit | Refusal:
        return Fit(device)

    def launch_of(self, part: Part) -> ModuleLaunch:
        """A stored part may not record its launch settings. It then gets those of variants.toml."""
        return part.launch or self.policy.launch(has_vendor_libraries=bool(part.uses))

    def kept_variables(self, found: HostRuntime[Device]) -> dict[str, str]:
        """The user's variables that shaped the choice, and so must hold at every launch."""
        return {}

    def visible_list(self, names: Sequence[str]) -> str:
        """The value of the variable that hides all other devices."""
        return ",".join(names)

    def lasting_names(self, devices: Sequence[Device]) -> list[str]:
        """Stable names for the devices, if that variable takes only indexes, which can change between launches."""
        return []

    # Choosing at launch

    def questions(self, platform: str, held: Sequence[Requirements]) -> list[Question]:
        """Every fact about a device that can change the verdict on these parts, except its name and index."""
        return [Question("integrated", {"true": {"integrated": True}})]

    def bad_driver_bounds(self) -> list[str | None]:
        own = (bad for bad in self.variants.bad_drivers.values() if bad.runtime == self.name)
        return [bound for bad in own for bound in (bad.since, bad.before)]

    def filters(self) -> Sequence[str]:
        """The variables that hide devices from an engine, but not from the probe, in the order that they apply."""
        return ()

    # Showing

    def typical_devices(self, platform: str, held: Sequence[Requirements]) -> list[Device]:
        """One device of each kind that variants.toml names, or that a part in `held` is built for."""
        return [Device(name="any device")]

    def served_by(self, fit: Fit, needs: Requirements) -> str | None:
        """What the device runs, if that is not code of its own."""
        return None

    def targets_on(self, platform: str) -> set[str]:
        tables = (self.policy.targets, *(toolkit.targets for toolkit in self.policy.toolkits.values()))
        return {target for table in tables for target in table.get(platform, ())}

    def is_built_for(self, platform: str) -> bool:
        return platform in self.policy.targets or bool(self.targets_on(platform))
