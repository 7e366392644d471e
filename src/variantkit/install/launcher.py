"""The text of run.sh, bin/NAME and the loader's variantkit.conf. Pure."""

from collections.abc import Iterator
from shlex import quote

from variantkit.model.part import SELFTEST, Part, with_runtimes
from variantkit.model.record import GpuLaunch, Record

CONF = "lib/variantkit.conf"
MARK = "# Written by variantkit"
EXIT_UNAVAILABLE = 69

# A script looks for its own install by name, so an upgrade halfway through cannot mix two.
# It reads links only when that fails: each process that it starts would double its cost.
_FIND_ROOT = """\
#!/bin/sh
{mark}, which replaces it at every install.
case $0 in /*) vk_self=$0 ;; *) vk_self=$PWD/$0 ;; esac
while :; do
  for vk_root in "${{vk_self%/*}}"/{from_engine} "${{vk_self%/*}}"/{from_install}; do
    [ -d "$vk_root" ] && break 2
  done
  if ! vk_link=$(PATH=$PATH:/usr/bin:/bin readlink "$vk_self"); then
    echo "variantkit: this launcher has lost its install. Link to it; do not copy it." >&2
    exit {unavailable}
  fi
  case $vk_link in /*) vk_self=$vk_link ;; *) vk_self=${{vk_self%/*}}/$vk_link ;; esac
done
set -f"""

_SEARCH_PATH = """\
vk_root=$(cd -P "$vk_root" && pwd)
vk_path=$vk_root/lib
vk_ifs=$IFS IFS=':;'
for vk_entry in ${{{variable}-}}; do
  [ -z "$vk_entry" ] || vk_path=$vk_path:$vk_entry
done
IFS=$vk_ifs
export {variable}="$vk_path\""""

_SPLIT_ON_PURPOSE = "# shellcheck disable=SC2086 # the runner is a list of words"


def needs_search_path(record: Record) -> bool:
    """Only files that variantkit did not link, and may not modify."""
    gpu = record.gpu
    return record.engine.foreign or bool(gpu and gpu.uses)


def _gpu_environment(gpu: GpuLaunch) -> Iterator[str]:
    for name, value in sorted(gpu.env.items()):
        # What the user sets wins, and only one of the variables that hide devices may be set.
        rivals = "".join(f"${{{rival}+x}}" for rival in (gpu.visible if name in gpu.visible else [name]))
        yield f'[ -n "{rivals}" ] || export {name}={quote(value)}'
    for name, path in sorted(gpu.path_env.items()):
        yield f'export {name}="$vk_root"/{quote(path)}'


def script(record: Record, program: str | None, *, in_bin: bool) -> str:
    up = "../" * in_bin
    lines = [
        _FIND_ROOT.format(
            mark=MARK,
            from_engine=quote(f"{up}installs/{record.id}"),
            from_install=quote(f"{up}../{record.id}"),
            unavailable=EXIT_UNAVAILABLE,
        )
    ]
    if needs_search_path(record):
        is_mac = record.cpu.platform.startswith("darwin/")
        lines.append(_SEARCH_PATH.format(variable="DYLD_LIBRARY_PATH" if is_mac else "LD_LIBRARY_PATH"))
    if record.launch.gpu:
        lines += _gpu_environment(record.launch.gpu)
    if program is None:
        lines += ['echo "variantkit: this engine has no programs, only the libraries in $vk_root/lib" >&2', "exit 1"]
        return "\n".join([*lines, ""])
    if record.engine.foreign and program != SELFTEST and record.holds(f"lib/{SELFTEST}"):
        lines += [
            "# These binaries have ggml's own loader, so variantkit's checks run beforehand.",
            _SPLIT_ON_PURPOSE,
            f'vk_said=$(${{VARIANTKIT_RUNNER-}} "$vk_root/lib/{SELFTEST}" 2>&1 </dev/null)',
            "vk_status=$?",
            "case $vk_status$vk_said in [!0]* | *'variantkit: '*) printf '%s\\n' \"$vk_said\" >&2 ;; esac",
            f'[ "$vk_status" = 0 ] || exit {EXIT_UNAVAILABLE}',
        ]
    lines += [_SPLIT_ON_PURPOSE, f'exec ${{VARIANTKIT_RUNNER-}} "$vk_root"/{quote(f"lib/{program}")} "$@"']
    return "\n".join([*lines, ""])


def _module(part: Part, record: Record) -> str:
    needed = with_runtimes([part], (held.part for held in record.parts))
    return " ".join([part.module or "-", *sorted({flag for each in needed for flag in each.requires.cpu_flags})])


def conf(record: Record) -> str:
    launch = record.launch
    lines = ["format 1", f"engine {record.engine.name}"]
    for key in (*launch.cpus, *filter(None, [launch.spare])):
        level = record.part(key)
        lines.append(f"{'cpu' if key in launch.cpus else 'spare'} {level.name} {_module(level, record)}")
    if launch.gpu and record.gpu:
        lines.append(f"gpu {record.gpu.name} {launch.gpu.backend} {_module(record.gpu, record)}")
        lines += [f"software {name}" for name in launch.gpu.software]
        lines += [f"proven {name}" for name in launch.gpu.proven]
    lines += ["required yes"] * launch.gpu_required + ["unsettled yes"] * launch.unsettled
    return "".join(f"{line.splitlines()[0][:1000]}\n" for line in lines)


def generated_files(record: Record) -> dict[str, str]:
    programs = record.engine.programs
    files = {CONF: conf(record), "run.sh": script(record, programs[0] if programs else None, in_bin=False)}
    launched = [name for name in (*programs, SELFTEST) if record.holds(f"lib/{name}")]
    return files | {f"bin/{name}": script(record, name, in_bin=True) for name in launched}
