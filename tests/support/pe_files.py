"""Small Windows binaries, compiled by clang and linked with no C runtime."""

import struct

from support.tools import compile_c, need, run

_TARGET = "--target=x86_64-pc-windows-msvc"
_COMMON = "int _fltused; void *__delayLoadHelper2(void *one, void *two) { return 0; }\n"


def _import_library(folder, name, symbols):
    definition = folder / f"{name}.def"
    definition.write_text("\n".join([f"LIBRARY {name}", "EXPORTS", *symbols]))
    run("lld-link-19", "/lib", "/machine:x64", f"/def:{definition}", f"/out:{definition}.lib")
    return f"{definition}.lib"


def pe_file(path, source="", *, code="", imports=None, exports=(), linker=(14, 0), flags=(), objects=()):
    """A DLL or a program, by its suffix. `code` is the assembly of its exported function `work`.

    `imports` has the symbols by DLL, written as in a .def file. `exports` are defined as empty functions.
    """
    need("lld-link-19")
    scratch = path.parent / "objects" / path.name
    names = [symbol.split()[0] for symbols in (imports or {}).values() for symbol in symbols]
    source = _COMMON + source + "".join(f"\n__declspec(dllimport) void {name}(void);" for name in names)
    source += "".join(f"\n__declspec(dllexport) void {name}(void) {{}}" for name in exports)
    source += f'\n__declspec(dllexport) void work(void) {{ __asm__("{code}"); {"".join(f"{n}();" for n in names)} }}'
    main = compile_c(scratch / "main.obj", source, _TARGET, "-c", compiler="clang-19")
    libraries = [_import_library(scratch, name, symbols) for name, symbols in (imports or {}).items()]
    kind = ("/entry:work", "/subsystem:console") if path.suffix.lower() == ".exe" else ("/dll", "/noentry")
    run("lld-link-19", "/nodefaultlib", "/noimplib", *kind, *flags, main, *objects, *libraries, f"/out:{path}")
    content = bytearray(path.read_bytes())
    (header,) = struct.unpack_from("<I", content, 60)
    content[header + 26 : header + 28] = linker
    path.write_bytes(content)
    return path


def assembled(path, assembly):
    """An object file for `pe_file`, from Intel syntax."""
    need("clang-19")
    path.parent.mkdir(parents=True, exist_ok=True)
    run("clang-19", _TARGET, "-c", "-x", "assembler", "-", "-o", path, input=f".intel_syntax noprefix\n{assembly}\n")
    return path


def runtime_dll(path, version, exports=()):
    """Stands in for a DLL of the Visual C++ runtime. Its resources hold only the fixed part of a version."""
    major, minor = map(int, version.split("."))
    fixed = struct.pack("<IIHH40x", 0xFEEF04BD, 0x10000, minor, major)
    entry = struct.Struct("<IIHHHH16x")
    resources = path.parent / "objects" / f"{path.name}.res"
    resources.parent.mkdir(parents=True, exist_ok=True)
    resources.write_bytes(entry.pack(0, 32, 0xFFFF, 0, 0xFFFF, 0) + entry.pack(52, 32, 0xFFFF, 16, 0xFFFF, 1) + fixed)
    return pe_file(path, exports=exports, objects=[resources])


_HIP = """typedef struct { unsigned x, y, z; } dim3;
extern "C" int hipLaunchKernel(const void *, dim3, dim3, void **, unsigned long long, void *);
extern "C" __attribute__((global)) void scale(float *values) { values[0] *= 2; }
extern "C" int atexit(void (*)(void)) { return 0; }"""
_HIP_CALLS = ("hipLaunchKernel", "__hipPopCallConfiguration", "__hipRegisterFatBinary", "__hipRegisterFunction")


def hip_module(path, *targets, imports=None):
    """With a kernel that clang compiles for these GPUs, as it does in AMD's SDK for Windows."""
    need("clang-19")
    unit = path.parent / "objects" / "kernel.obj"
    unit.parent.mkdir(parents=True, exist_ok=True)
    source = unit.with_suffix(".hip")
    source.write_text(_HIP)
    options = ["-x", "hip", "-nogpuinc", "-nogpulib", "-fhip-new-launch-api", "-fno-stack-protector", "-O2", "-c"]
    run("clang-19", _TARGET, *options, *(f"--offload-arch={each}" for each in targets), source, "-o", unit)
    driver = _import_library(unit.parent, "amdhip64_7.dll", [*_HIP_CALLS, "__hipUnregisterFatBinary"])
    return pe_file(path, imports=imports, objects=[unit, driver])
