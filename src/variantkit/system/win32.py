"""The functions of Windows that Python's library lacks. Each raises OSError on failure, unless it says otherwise."""

import ctypes
import sys

if sys.platform != "win32":
    raise ImportError("This module is for Windows.")

import msvcrt
from ctypes import byref, c_size_t, c_uint64, sizeof
from ctypes.wintypes import DWORD, HANDLE, LPVOID

from variantkit.system.long_paths import with_prefix, without_prefix

READ, WRITE, DELETE, ADD_FILE = 0x80000000, 0x40000000, 0x10000, 0x2
SHARE_READ_WRITE, SHARE_ALL = 0x3, 0x7
CREATE_NEW, OPEN_EXISTING, OPEN_ALWAYS = 1, 3, 4
ALSO_DIRECTORIES, NOT_THROUGH_LINK = 0x02000000, 0x00200000
SHARING_VIOLATION = 32
CREATE_SUSPENDED = 0x4

_LOCK_VIOLATION = 33
_LONGEST_PATH = 32768
_INVALID_HANDLE = HANDLE(-1).value
_FAIL_IMMEDIATELY, _EXCLUSIVE = 0x1, 0x2
_BREAKAWAY_OK, _KILL_ON_JOB_CLOSE = 0x800, 0x2000
_EXTENDED_LIMITS = 9
_ESCAPE_CODES = 0x4
_OWNER_AND_ADMINISTRATORS = "D:P(A;;FA;;;OW)(A;;FA;;;SY)(A;;FA;;;BA)"

# A handle is wrapped in HANDLE at each call, because ctypes would pass a bare number in 32 bits.
_kernel = ctypes.WinDLL("kernel32", use_last_error=True)
for _name in ("CreateFileW", "CreateJobObjectW", "GetCurrentProcess", "OpenProcess"):
    getattr(_kernel, _name).restype = HANDLE


class _Overlapped(ctypes.Structure):
    _fields_ = (("internal", c_size_t * 2), ("offset", c_uint64), ("event", HANDLE))


class _SecurityAttributes(ctypes.Structure):
    _fields_ = (("size", DWORD), ("descriptor", LPVOID), ("is_inherited", DWORD))


class _JobLimits(ctypes.Structure):
    _fields_ = (("times", c_uint64 * 2), ("flags", DWORD), ("others", c_uint64 * 15))


class _Memory(ctypes.Structure):
    _fields_ = (
        ("size", DWORD),
        ("load", DWORD),
        ("physical", c_uint64),
        ("free", c_uint64),
        ("with_page_file", c_uint64),
        ("others", c_uint64 * 4),
    )


def _last_error(path: str | None = None) -> OSError:
    error = ctypes.WinError(ctypes.get_last_error())
    error.filename = path
    return error


def _checked(result: int | None) -> int:
    if not result:
        raise _last_error()
    return result


def open_file(path: str, access: int, sharing: int, how: int, flags: int = 0, security: object = None) -> int:  # noqa: PLR0913, PLR0917
    """Returns a descriptor, as `os.open` does. That function never lets others delete or rename the file."""
    handle = _kernel.CreateFileW(path, DWORD(access), sharing, security, how, flags, None)
    if handle == _INVALID_HANDLE:
        raise _last_error(path)
    return msvcrt.open_osfhandle(handle, 0)


def create_private_file(path: str) -> int:
    security = _SecurityAttributes(sizeof(_SecurityAttributes))
    library = ctypes.WinDLL("advapi32", use_last_error=True)
    descriptor = LPVOID()
    parse = library.ConvertStringSecurityDescriptorToSecurityDescriptorW
    _checked(parse(_OWNER_AND_ADMINISTRATORS, 1, byref(descriptor), None))
    security.descriptor = descriptor
    try:
        return open_file(path, WRITE, 0, CREATE_NEW, security=byref(security))
    finally:
        _kernel.LocalFree(descriptor)


def _locked_byte() -> object:
    """A lock keeps others from the bytes that it covers, so it is far beyond the end. The loader uses the same one."""
    return byref(_Overlapped(offset=0x7FFFFFFF << 32))


def try_lock(descriptor: int, *, shared: bool) -> bool:
    flags = _FAIL_IMMEDIATELY | (0 if shared else _EXCLUSIVE)
    if _kernel.LockFileEx(HANDLE(msvcrt.get_osfhandle(descriptor)), flags, 0, 1, 0, _locked_byte()):
        return True
    if ctypes.get_last_error() != _LOCK_VIOLATION:
        raise _last_error()
    return False


def unlock(descriptor: int) -> None:
    """Does nothing if the descriptor has no lock."""
    _kernel.UnlockFileEx(HANDLE(msvcrt.get_osfhandle(descriptor)), 0, 1, 0, _locked_byte())


def startable(program: str) -> str:
    """The spelling of a path that Windows is most likely to start: with 8.3 names if it is long and has them."""
    plain = without_prefix(program)
    if (prefixed := with_prefix(plain)) == plain:
        return plain
    folder, _, name = prefixed.rpartition("\\")  # a launcher goes by its name, so that stays
    short = ctypes.create_unicode_buffer(_LONGEST_PATH)
    if _kernel.GetShortPathNameW(folder, short, _LONGEST_PATH):
        return f"{short.value}\\{name}"
    return prefixed


def close(handle: int) -> None:
    _kernel.CloseHandle(HANDLE(handle))


def new_job() -> int:
    """A job holds some processes, and all that they start."""
    return _checked(_kernel.CreateJobObjectW(None, None))


def resume_in_job(process_id: int, job: int) -> None:
    """For a process that was started suspended, so that it cannot start another before it is in the job."""
    terminate_quota_resume = 0x1 | 0x100 | 0x800
    process = HANDLE(_checked(_kernel.OpenProcess(terminate_quota_resume, 0, process_id)))
    try:
        _checked(_kernel.AssignProcessToJobObject(HANDLE(job), process))
        # Popen has closed the thread's handle, which ResumeThread would need.
        ctypes.WinDLL("ntdll").NtResumeProcess(process)
    finally:
        _kernel.CloseHandle(process)


def kill_job(job: int) -> None:
    _checked(_kernel.TerminateJobObject(HANDLE(job), 1))


def end_children_with_this_process() -> None:
    job, limits = HANDLE(new_job()), _JobLimits(flags=_KILL_ON_JOB_CLOSE | _BREAKAWAY_OK)
    _checked(_kernel.SetInformationJobObject(job, _EXTENDED_LIMITS, byref(limits), sizeof(limits)))
    _checked(_kernel.AssignProcessToJobObject(job, HANDLE(_kernel.GetCurrentProcess())))


def has_console() -> bool:
    return bool(_kernel.GetConsoleCP())


def is_console(descriptor: int) -> bool:
    """For an output, it also turns on the escape codes for colours."""
    handle, mode = HANDLE(msvcrt.get_osfhandle(descriptor)), DWORD()
    if not _kernel.GetConsoleMode(handle, byref(mode)):
        return False
    if descriptor:
        _kernel.SetConsoleMode(handle, mode.value | _ESCAPE_CODES)
    return True


def memory() -> tuple[int, int]:
    """The bytes of physical memory, and of the page files."""
    facts = _Memory(sizeof(_Memory))
    _checked(_kernel.GlobalMemoryStatusEx(byref(facts)))
    return facts.physical, max(0, facts.with_page_file - facts.physical)


def system_directory() -> str:
    buffer = ctypes.create_unicode_buffer(_LONGEST_PATH)
    _checked(_kernel.GetSystemDirectoryW(buffer, _LONGEST_PATH))
    return buffer.value
