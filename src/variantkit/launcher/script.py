"""The text of run.sh and bin/NAME. Pure."""

import re
from collections.abc import Iterator
from shlex import join, quote

from variantkit.launcher.environment import (
    ModelArguments,
    Setting,
    environment,
    launched_programs,
    model_arguments,
    needs_check_first,
)
from variantkit.model.install.record import InstallPlan
from variantkit.model.policy.variants import FALLBACKS
from variantkit.model.release.part import SELFTEST
from variantkit.model.target import architecture_of

CONF = "lib/variantkit.conf"
MARK = "# Written by variantkit"
EXIT_UNAVAILABLE = 69

# In a home a script looks for its own install by name, so an upgrade halfway through cannot mix two. Anywhere else
# it takes the directory that it lies in. It reads links last: each process that it starts would double its cost.
_FIND_ROOT = """\
#!/bin/sh
{mark}, which replaces it at every install.
case $0 in /*) vk_self=$0 ;; *) vk_self=$PWD/${{0#./}} ;; esac
while :; do
  vk_root=${{vk_self%{own_path}}}
  vk_root=${{vk_root%/current}}/installs/{name}
  [ -d "$vk_root" ] && break
  vk_root=${{vk_self%/*}}{up}
  [ ! -L "$vk_self" ] && [ -f "$vk_root/{conf}" ] && break
  if ! vk_link=$(PATH=$PATH:/usr/bin:/bin readlink "$vk_self"); then
    echo "variantkit: this launcher has lost its install. Link to it, or copy its whole directory." >&2
    exit {unavailable}
  fi
  case $vk_link in /*) vk_self=$vk_link ;; *) vk_self=${{vk_self%/*}}/$vk_link ;; esac
done
set -f"""

_SEARCH_PATH = """\
vk_root=$(cd -P "$vk_root" && pwd)
vk_path=$vk_root/lib
# A search path cannot hold these characters, but it can name an open directory.
case $vk_path in *[:\\;$]*) exec 9<"$vk_path" && vk_path=/dev/fd/9 ;; esac
vk_ifs=$IFS IFS=':;'
for vk_entry in ${{{variable}-}}; do
  [ -z "$vk_entry" ] || vk_path=$vk_path:$vk_entry
done
IFS=$vk_ifs
export {variable}="$vk_path\""""

# In this mode, which is ldd's, glibc's loader lists what it finds and runs nothing.
_FALLBACKS = """\
# The package's own copy of these libraries is used only if the host has none, or one that is too old.
# shellcheck disable=SC2043 # a list may have one name
vk_trace() {{
  for vk_file in {programs}; do
    LD_TRACE_LOADED_OBJECTS=1 LD_PRELOAD={libraries} {loader} "$vk_root/lib/$vk_file"
  done
}} 2>&1 </dev/null
vk_found=$(vk_trace)
# shellcheck disable=SC2043
for vk_name in {names}; do
  case $vk_found in *"/$vk_name: version "* | *"$vk_name => not found"*)
    LD_LIBRARY_PATH=${{vk_path%%:*}}/{folder}/$vk_name:$LD_LIBRARY_PATH
    vk_found=$(vk_trace)
  esac
done"""
_LIBRARY = re.compile(r"lib/(lib[^/\s:]*\.so[^/\s:]*)")

_SPLIT_ON_PURPOSE = "# shellcheck disable=SC2086 # the runner is a list of words"


def needs_search_path(plan: InstallPlan) -> bool:
    """Only packed binaries and vendors' libraries do: variantkit did not link them, and may not modify them."""
    return plan.engine.foreign or any(gpu.uses for gpu in plan.gpus)


def _export(setting: Setting) -> str:
    values = [f"{name}={quote(value)}" for name, value in setting.values.items()]
    paths = [f'{name}="$vk_root"/{quote(path)}' for name, path in setting.paths.items()]
    command = " ".join(["export", *values, *paths, *(f"{name}=" for name in setting.no_devices)])
    already_set = "".join(f"${{{name}+x}}" for name in setting.unless)
    return f'[ -n "{already_set}" ] || {command}' if already_set else command


def _fallbacks(plan: InstallPlan, program: str) -> Iterator[str]:
    paths = [file.path for file in plan.files]
    names = [path.rpartition("/")[2] for path in paths if path.startswith(f"{FALLBACKS}/")]
    loader = plan.system.glibc_loaders.get(architecture_of(plan.cpu.platform))
    if names and loader:
        yield _FALLBACKS.format(
            programs=join(each for each in dict.fromkeys([program, SELFTEST]) if f"lib/{each}" in paths),
            # Those that it would open later count too.
            libraries=quote(" ".join(found[1] for found in map(_LIBRARY.fullmatch, paths) if found)),
            loader=loader,
            # The others may need a newer libgcc than the program does.
            names=join(sorted(names, key=lambda name: name.startswith("libgcc"))),
            folder=FALLBACKS.removeprefix("lib/"),
        )


def _passing_model(model: ModelArguments) -> Iterator[str]:
    yield "vk_given=" + "".join(f"${{{name}-}}" for name in model.unless_variables)
    if patterns := ["*".join(piece and quote(piece) for piece in each.split("*")) for each in model.unless_arguments]:
        yield f"for vk_word; do case $vk_word in ({' | '.join(patterns)}) vk_given=1 ;; esac; done"
    words = (f'"$vk_root"/{quote(word)}' if word in model.paths else quote(word) for word in model.words)
    yield f'[ -n "$vk_given" ] || set -- {" ".join(words)} "$@"'


def script(plan: InstallPlan, name: str, program: str | None, *, in_bin: bool) -> str:
    place = {"own_path": "/bin/*", "up": "/.."} if in_bin else {"own_path": "/*", "up": ""}
    lines = [_FIND_ROOT.format(mark=MARK, name=quote(name), conf=CONF, unavailable=EXIT_UNAVAILABLE, **place)]
    if needs_search_path(plan):
        lines.append(_SEARCH_PATH.format(variable=plan.system.search_path_variable))
    lines += map(_export, environment(plan))
    if program is None:
        lines += ['echo "variantkit: this engine has no programs, only the libraries in $vk_root/lib" >&2', "exit 1"]
        return "\n".join([*lines, ""])
    if model := model_arguments(plan, program):
        lines += _passing_model(model)
    lines += _fallbacks(plan, program)
    if needs_check_first(plan) and program != SELFTEST:
        lines += [
            "# A module that is linked in starts before the loader does, so the checks also run beforehand.",
            _SPLIT_ON_PURPOSE,
            f'vk_said=$(${{VARIANTKIT_RUNNER-}} "$vk_root/lib/{SELFTEST}" 2>&1 </dev/null)',
            "vk_status=$?",
            "case $vk_status$vk_said in [!0]* | *'variantkit: '*) printf '%s\\n' \"$vk_said\" >&2 ;; esac",
            f'[ "$vk_status" = 0 ] || exit {EXIT_UNAVAILABLE}',
        ]
    lines += [_SPLIT_ON_PURPOSE, f'exec ${{VARIANTKIT_RUNNER-}} "$vk_root"/{quote(f"lib/{program}")} "$@"']
    return "\n".join([*lines, ""])


def scripts(plan: InstallPlan, name: str) -> dict[str, str]:
    files = {plan.system.launcher: script(plan, name, next(iter(plan.engine.programs), None), in_bin=False)}
    return files | {f"bin/{program}": script(plan, name, program, in_bin=True) for program in launched_programs(plan)}
