"""What Windows says of its CPU, beyond the features that the probe finds."""

import sys
from typing import NamedTuple

_FIRST_CPU = r"HARDWARE\DESCRIPTION\System\CentralProcessor\0"
_ARM64 = 0xAA64


class WindowsCpu(NamedTuple):
    model: str = ""
    is_arm: bool = False
    """Then this process, and the probe, run under emulation."""


if sys.platform == "win32":
    import ctypes
    import winreg
    from ctypes import wintypes

    def _cpu_model() -> str:
        """The registry names the real CPU. Under emulation, CPUID names a virtual one."""
        try:
            with winreg.OpenKey(winreg.HKEY_LOCAL_MACHINE, _FIRST_CPU) as key:
                name = str(winreg.QueryValueEx(key, "ProcessorNameString")[0])
        except OSError:
            return ""
        return " ".join(name.split())

    def _is_arm() -> bool:
        kernel = ctypes.WinDLL("kernel32")
        if not hasattr(kernel, "IsWow64Process2"):  # it came before Windows could emulate x86-64
            return False
        this_process, emulated, native = wintypes.HANDLE(-1), wintypes.USHORT(), wintypes.USHORT()
        kernel.IsWow64Process2(this_process, ctypes.byref(emulated), ctypes.byref(native))
        return native.value == _ARM64

    def describe_cpu() -> WindowsCpu:
        return WindowsCpu(_cpu_model(), _is_arm())

else:

    def describe_cpu() -> WindowsCpu:
        return WindowsCpu()
