"""Fits a recipe to a source that it was not written for: another revision of the engine, or a fork.

What adds only speed, the page or a convenience is left out if it does not suit. What makes an install safe is not.
"""

import re
from collections.abc import Callable, Collection, Iterable
from typing import TypeVar

from variantkit.errors import BuildError
from variantkit.model.base import Options
from variantkit.model.policy.variants import Variants
from variantkit.model.recipe.recipe import Recipe, RecipeChanges, Source
from variantkit.model.recipe.tables import Function, ServerHook
from variantkit.plan.planned import is_on
from variantkit.sources.source_tree import SourceTree

ItemT = TypeVar("ItemT")
_NOT_THE_ENGINES = re.compile(r"(VARIANTKIT|CMAKE)_\w+|BUILD_SHARED_LIBS|(AMD)?GPU_TARGETS")
_OWN_RECIPE = "a recipe of your own, which `variantkit recipe` prints to start from"


def own_version(source: Source, declared: str | None) -> str:
    """For a source that is none of upstream's tags. The ending keeps it apart from the release that it declares."""
    if source.commit:
        return f"{declared or 0}.g{source.commit[:7]}"
    return f"{declared or 0}.{f's{source.sha256[:7]}' if source.sha256 else 'local'}"


class _Fitting:
    def __init__(self, recipe: Recipe, tree: SourceTree, changes: RecipeChanges) -> None:
        self.recipe, self.tree, self.left_out = recipe, tree, list[str]()
        self._given = changes.options
        self._change(version=changes.version or own_version(recipe.source, tree.version))
        self._subject = f"{recipe.name} {self.recipe.version}"

    def _change(self, **fields: object) -> None:
        self.recipe = self.recipe.model_copy(update=fields)

    def _leave_out(self, what: str, reason: str) -> None:
        self.left_out.append(f"{self._subject} is built without {what}: {reason}.")

    def _keep(
        self, items: Iterable[ItemT], suits: Callable[[ItemT], bool], what: str, name: Callable[[ItemT], str] = str
    ) -> tuple[ItemT, ...]:
        """One line names all that do not suit, in place of the braces in `what`."""
        verdicts = [(item, suits(item)) for item in items]
        if names := [name(item) for item, is_kept in verdicts if not is_kept]:
            reason = f"its source lacks {'it' if len(names) == 1 else 'them'}"
            self._leave_out(what.format(", ".join(names)), reason)
        return tuple(item for item, is_kept in verdicts if is_kept)

    def check_ggml(self, variants: Variants) -> None:
        needed = [name for name, value in variants.options.items() if is_on(value)] + list(variants.cpu_switches)
        if missing := [name for name in needed if not self._has_option(name)]:
            raise BuildError(
                f"{self._subject} cannot be built for each CPU level, because its ggml lacks {', '.join(missing)}.",
                "Use a newer revision, and check that ggml is in its tree.",
            )

    def _has_option(self, name: str) -> bool:
        """A -D counts, so that the build can report its misspelling."""
        return name in self.tree.options or name in self._given or bool(_NOT_THE_ENGINES.fullmatch(name))

    def fit_options(self) -> None:
        recipe = self.recipe
        names = dict.fromkeys(name for table in (recipe.options, *recipe.part_options.values()) for name in table)
        kept = self._keep(names, self._has_option, "setting {}")

        def fitted(options: Options) -> Options:
            return {name: value for name, value in options.items() if name in kept}

        further = {name: value for name, value in recipe.revision_options.items() if name in self.tree.options}
        part_options = {kind: fitted(options) for kind, options in recipe.part_options.items()}
        self._change(options=further | fitted(recipe.options), part_options=part_options)
        if recipe.tls_option and not self._has_option(recipe.tls_option):
            self._leave_out("HTTPS", f"its source lacks {recipe.tls_option}")
            self._change(tls_option=None)

    def fit_files(self) -> None:
        recipe, tree = self.recipe, self.tree
        main, *others = recipe.programs
        if not tree.has_target(recipe.target_of(main)):
            raise BuildError(f"{self._subject} has no program {main}.", f"Use another revision, or {_OWN_RECIPE}.")
        if not any(map(tree.has_file, recipe.licenses)):
            message = f"{self._subject} has no licence file {recipe.licenses[0]}."
            raise BuildError(message, f"Use the whole source, or name its licence in {_OWN_RECIPE}.")
        programs = self._keep(others, lambda name: tree.has_target(recipe.target_of(name)), "{}")
        licenses = self._keep(recipe.licenses, tree.has_file, "{}")
        samples = recipe.samples or {}
        words = self._keep(samples, lambda word: tree.has_file(samples[word]), "the sample {}")
        self._change(programs=(main, *programs), licenses=licenses, samples={w: samples[w] for w in words} or None)

    def fit_uses_of_programs(self) -> None:
        recipe, inference, localai = self.recipe, self.recipe.inference, self.recipe.localai
        answer = inference.answer if inference else None
        if inference and inference.program not in recipe.programs:
            self._leave_out("the test of a --model", f"that needs {inference.program}")
            self._change(inference=None)
        elif inference and answer:
            needs = (answer.program, answer.sample)
            if lacking := [each for each in needs if each not in (None, *recipe.programs, *(recipe.samples or ()))]:
                self._leave_out("the comparison of a GPU's answer with the CPU's", f"that needs {lacking[0]}")
                self._change(inference=inference.model_copy(update={"answer": None}))
        if localai and not (recipe.library if localai.worker else localai.program in recipe.programs):
            self._leave_out("its LocalAI backend", f"that needs {'the library' if localai.worker else localai.program}")
            self._change(localai=None)

    def fit_functions(self) -> None:
        library, threads, tree = self.recipe.library, self.recipe.threads, self.tree

        def name(each: Function) -> str:
            return each.function

        if threads:
            what = "the thread limit in {}"
            kept = self._keep(threads.defaults, lambda it: tree.defines(it.file, it.function, it.fields), what, name)
            self._change(threads=threads.model_copy(update={"defaults": kept}))
        if library is None:
            return
        what = "the guard in {}"
        fields = {
            "targets": self._keep(library.targets, tree.has_target, "{}", lambda target: f"lib{target}"),
            "headers": self._keep(library.headers, tree.has_file, "{}"),
            "guards": self._keep(library.guards, lambda it: tree.defines(it.file, it.function), what, name),
            "switch": library.switch if library.switch and self._has_option(library.switch) else None,
        }
        is_usable = fields["headers"] and tree.has_target(library.targets[0])
        self._change(library=library.model_copy(update=fields) if is_usable else None)

    def _do_without(self, hook: ServerHook) -> None:
        """A hook that guards a feature is never left out alone. The feature goes with it, or the build stops."""
        option, place = hook.option or "", f"{hook.file} is not as the recipe's hook expects"
        if hook.optional:
            self._leave_out("a convenience of its server", place)
        elif option in self.tree.options and not is_on(self._given.get(option, False)):
            if is_on(self.recipe.options.get(option, True)):
                self._leave_out(option, "the recipe's hooks, which make that feature safe, do not suit its source")
            part_options = self.recipe.part_options
            core = {name: value for name, value in part_options.get("core", {}).items() if name != option}
            self._change(options=self.recipe.options | {option: False}, part_options=part_options | {"core": core})
        else:
            way_out = f"Leave -D {option} out, use" if option in self._given else "Use"
            raise BuildError(
                f"The server of {self._subject} cannot be made safe: {hook.file} must hold `{hook.before}` once.",
                f"{way_out} another revision, or correct server.hooks in {_OWN_RECIPE}.",
            )

    def fit_server(self) -> None:
        if server := self.recipe.server:
            kept = []
            for hook in server.hooks:
                is_needed = hook.concerns is None or self.tree.mentions(hook.concerns)
                # A convenience would not compile without its feature. A guard goes wherever its place is found.
                if self.tree.takes(hook) and (is_needed or not hook.optional):
                    kept.append(hook)
                elif is_needed:
                    self._do_without(hook)
            self._change(server=server.model_copy(update={"hooks": tuple(kept)}))

    def fit_patches(self, applied: Collection[str]) -> None:
        page = self.recipe.page
        for name in self.recipe.patches:
            if name not in applied and not (page and name == page.patch):
                self._leave_out(name, "that patch does not apply")
        self._change(patches=tuple(applied))
        if page is None:
            return
        lacking = [
            path for path in (f"{page.directory}/package-lock.json", *page.licenses) if not self.tree.has_file(path)
        ]
        if lacking or page.patch not in (None, *applied):
            reason = f"its source lacks {lacking[0]}" if lacking else f"{page.patch} does not apply"
            self._leave_out("the recipe's page", reason)
            self._change(page=None)


def fit(
    recipe: Recipe, tree: SourceTree, changes: RecipeChanges, variants: Variants, patches: Collection[str]
) -> tuple[Recipe, list[str]]:
    """The recipe to build, and a line for each thing that it leaves out. `tree` has the `patches` applied."""
    fitting = _Fitting(recipe, tree, changes)
    fitting.check_ggml(variants)
    fitting.fit_files()
    fitting.fit_options()
    fitting.fit_functions()
    fitting.fit_uses_of_programs()
    fitting.fit_server()
    fitting.fit_patches(patches)
    return fitting.recipe, fitting.left_out
