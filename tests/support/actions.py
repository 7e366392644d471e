"""Runs a GitHub workflow here: its conditions, matrices, calls and `run` steps, each job on a clean runner.

It knows only the syntax that this repository's workflows use. Other people's actions are not run.
"""

import json
import re
import sys
from dataclasses import dataclass, field
from pathlib import Path

import yaml

from support.engines import ALLOW_LOCAL_SUBMODULES, git
from support.tools import KEPT, REPOSITORY, run

HOME = "OWNER/variantkit"
_EXPRESSION = re.compile(r"\$\{\{(.*?)\}\}")
_TOKEN = re.compile(r"'[^']*'|\.[\w-]+|\[0\]|&&|\|\||!=?")
_IN_PYTHON = {"&&": " and ", "||": " or ", "!": " not ", "[0]": "[:1]"}


class Context(dict):
    def __missing__(self, key):
        return ""


def workflow_file(name):
    loaded = yaml.safe_load((REPOSITORY / ".github/workflows" / name).read_text())
    loaded["on"] = loaded.pop(True)  # to YAML 1.1, `on` is a boolean
    return loaded


def _evaluate(expression, contexts):
    def translated(token):
        return f"[{token[0][1:]!r}]" if token[0].startswith(".") else _IN_PYTHON.get(token[0], token[0])

    known = {"fromJSON": json.loads, "toJSON": json.dumps, "cancelled": lambda: False, "null": None}
    return eval(_TOKEN.sub(translated, expression).strip(), known | contexts)  # noqa: S307 - our own workflows


def _expanded(value, contexts):
    if isinstance(value, dict):
        return {key: _expanded(each, contexts) for key, each in value.items()}
    whole = _EXPRESSION.fullmatch(value) if isinstance(value, str) else None
    if whole:
        return _evaluate(whole[1], contexts)
    return _EXPRESSION.sub(lambda found: _evaluate(found[1], contexts), value) if isinstance(value, str) else value


def _should_run(item, contexts, all_is_well):
    """As on GitHub, a condition that calls no status function also needs all before it to have succeeded."""
    condition = item.get("if", "True").removeprefix("${{").removesuffix("}}")
    return (all_is_well or "cancelled()" in condition) and _evaluate(condition, contexts)


def _combinations(job, contexts):
    matrix = _expanded(job.get("strategy", {}).get("matrix", {"include": [{}]}), contexts)
    ((key, values),) = matrix.items()
    assert 0 < len(values) <= 256, "GitHub refuses such a matrix"
    return values if key == "include" else [{key: value} for value in values]


@dataclass
class GitHub:
    project: Path
    """A git repository."""
    directory: Path
    repository: str = "OWNER/recipes"
    variables: dict = field(default_factory=dict)
    secrets: dict = field(default_factory=dict)
    env: dict = field(default_factory=dict)
    results: dict = field(default_factory=dict)
    """Of the last run, by `CALLER/JOB`."""
    log: str = ""
    runners: list = field(default_factory=list)

    def start(self, name, event="workflow_call", **inputs):
        self.results, self.log = {}, ""
        github = Context(event_name=event, token="token", repository=self.repository)
        self._workflow(name, "", inputs, self.secrets, github)
        return self.results

    def _workflow(self, name, prefix, inputs, secrets, github):
        workflow = workflow_file(name)
        declared = (workflow["on"]["workflow_call"] or {}).get("inputs", {})
        assert inputs.keys() <= declared.keys()
        defaults = {key: each.get("default", "") for key, each in declared.items()}
        contexts = {
            "inputs": Context(inputs if not prefix and github["event_name"] == "push" else defaults | inputs),
            "secrets": Context(secrets),
            "vars": Context(self.variables),
            "github": github,
            "job": Context(workflow_repository=HOME, workflow_sha="main"),
        }
        done = {}
        for key, job in workflow["jobs"].items():
            needed = [job["needs"]] if isinstance(job.get("needs"), str) else job.get("needs", [])
            own = contexts | {"needs": {each: done[each] for each in needed}}
            all_is_well = all(done[each]["all_is_well"] for each in needed)
            result, outputs = "skipped", Context()
            if _should_run(job, own, all_is_well):
                passes = [
                    self._job(workflow, job, prefix, own | {"matrix": Context(each)}, outputs)
                    for each in _combinations(job, own)
                ]
                result = "success" if all(passes) else "failure"
            done[key] = {"result": result, "outputs": outputs, "all_is_well": all_is_well and result == "success"}
            self.results[prefix + key] = result
        return all(each["result"] != "failure" for each in done.values())

    def _job(self, workflow, job, prefix, contexts, outputs):
        if "uses" in job:
            name, inputs, secrets = (_expanded(job.get(key, {}), contexts) for key in ("name", "with", "secrets"))
            return self._workflow(Path(job["uses"]).name, f"{prefix}{name}/", inputs, secrets, contexts["github"])
        assert _expanded(job["runs-on"], contexts)
        runner = self._clean_runner()
        contexts = contexts | {"runner": {"temp": str(runner / "temp")}, "steps": {}}
        all_is_well = True
        for step in job["steps"]:
            contexts["steps"][step.get("id")] = {"outputs": Context()}
            if not _should_run(step, contexts, all_is_well):
                continue
            if "run" in step:
                all_is_well &= self._script(workflow, job, step, runner, contexts)
            elif step["uses"].startswith("actions/checkout@"):
                self._check_out(_expanded(step["with"], contexts), runner / "workspace")
            elif step["uses"].startswith("./"):
                assert (runner / "workspace" / step["uses"] / "action.yml").is_file()
        outputs.update(_expanded(job.get("outputs", {}), contexts))
        return all_is_well

    def _clean_runner(self):
        """Clean but for the toolchains, which are slow to download."""
        runner = self.directory / f"runner{len(self.runners)}"
        for place in (runner / "workspace", runner / "temp", runner / "cache", KEPT / "cache/toolchains"):
            place.mkdir(parents=True, exist_ok=True)
        (runner / "cache/toolchains").symlink_to(KEPT / "cache/toolchains")
        self.runners.append(runner)
        return runner

    def _check_out(self, options, workspace):
        if options.get("repository") == HOME:
            (workspace / options["path"]).symlink_to(REPOSITORY)
            return
        git(workspace, "clone", "--quiet", str(self.project), options["path"])
        if options.get("ref"):
            git(workspace / options["path"], "checkout", "--quiet", options["ref"])

    def _script(self, workflow, job, step, runner, contexts):
        assert "${{" not in step["run"], "values reach a script only through its environment"
        declared = _expanded(workflow.get("env", {}) | job.get("env", {}) | step.get("env", {}), contexts)
        output = runner / "output"
        output.write_text("")
        env = ALLOW_LOCAL_SUBMODULES | self.env
        env |= {"VARIANTKIT_CACHE": runner / "cache", "VARIANTKIT_HOME": runner / "home", "CCACHE_DISABLE": "1"}
        env |= {"GITHUB_OUTPUT": output, "RUNNER_TEMP": runner / "temp", "GITHUB_REPOSITORY": self.repository}
        env |= {key: json.dumps(value) if isinstance(value, bool) else value for key, value in declared.items()}
        settings = workflow["defaults"]["run"] | step
        assert settings["shell"] == "bash", "only a named shell gets pipefail"
        script = f'PATH="{Path(sys.executable).parent}:$PATH"\n{step["run"]}'
        place = runner / "workspace" / settings.get("working-directory", "")
        done = run("bash", "-eo", "pipefail", "-c", script, cwd=place, env=env, status=None)
        self.log += done.text
        written = (line.split("=", 1) for line in output.read_text().splitlines())
        contexts["steps"][step.get("id")]["outputs"].update(written)
        return done.returncode == 0
