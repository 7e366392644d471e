"""Parts that are built from the recipe as they are asked for."""

from collections.abc import Iterator, Sequence

from variantkit.builder.part_builder import PartBuilder
from variantkit.builder.resources import job_count, shortage
from variantkit.config.project import Project
from variantkit.config.settings import cache_directory
from variantkit.errors import BuildError, RegistryError, VariantkitError
from variantkit.home import store
from variantkit.home.home import Home
from variantkit.install.part_source import PartSource
from variantkit.install.source_plan import SourcePlan
from variantkit.model.install.cost import Cost
from variantkit.model.install.record import StoredPart
from variantkit.model.recipe.tables import PAGE, PAGE_TOOLCHAIN
from variantkit.model.release.engine import Engine
from variantkit.model.release.part import Part
from variantkit.oci.layout import Layout
from variantkit.parts.layers import QUICKEST
from variantkit.parts.packer import Packer
from variantkit.plan import PlannedPart
from variantkit.repo.artifacts import read_part
from variantkit.reporter import Reporter
from variantkit.sources.sources import Sources
from variantkit.toolchains.node import CondaNode
from variantkit.toolchains.openssl import TlsSource
from variantkit.toolchains.toolchain import toolchains_named


def cache_builders(  # noqa: PLR0913
    project: Project,
    engine: str,
    toolchain: str,
    platform: str,
    reporter: Reporter,
    *,
    with_page: bool = True,
    is_offline: bool = False,
) -> list[PartBuilder]:
    packer = Packer(Layout(cache_directory() / "parts", reporter), QUICKEST, reporter)
    sources = Sources(project, engine, reporter, with_page=with_page, is_offline=is_offline, node=CondaNode())
    return [
        PartBuilder(sources, each, project.variants, packer, is_for_this_machine=True)
        for each in toolchains_named(project, toolchain, platform)
    ]


class BuiltParts(PartSource):
    def __init__(self, home: Home, builders: Sequence[PartBuilder], plan: SourcePlan, *, is_offline: bool) -> None:
        self._builders = {builder.toolchain.name: builder for builder in builders}
        self._builders.setdefault(PAGE_TOOLCHAIN, builders[0])  # any of them can build a page
        self._planned = {planned.part.key: planned for planned in plan.parts}
        self._sources, self._packer = builders[0].sources, builders[0].packer
        self._is_offline = is_offline
        parts = [each.part for each in self._planned.values()]
        super().__init__(home, Engine.of(self._sources.inputs.recipe), parts, None, self._packer.reporter)
        self.unavailable = plan.unavailable
        self.has_portable_fallback = len(builders) > 1
        self._why_no_tls: str | None = None
        self._missing_toolchains: set[str] = set()
        if is_offline and (tls := self._needed_tls()) and tls.cost().downloads:
            self._drop_tls("The TLS library is not in the cache, and --offline fetches nothing.")

    def _needed_tls(self) -> TlsSource | None:
        needed = (each.tls for each in self._planned.values() if each.tls and not self._packer.existing(each.part))
        return next(map(TlsSource, needed), None)

    def _drop_tls(self, reason: str) -> None:
        plain = {key: each.without_tls for key, each in self._planned.items() if each.without_tls}
        self.candidates = [plain[part.key].part if part.key in plain else part for part in self.candidates]
        self._planned = {key: each for key, each in self._planned.items() if key not in plain}
        self._planned |= {each.part.key: each for each in plain.values()}
        self._why_no_tls = reason

    def fetch_optional(self) -> bool:
        if tls := self._needed_tls():
            try:
                tls.fetch(self.reporter)
            except BuildError as error:
                self._drop_tls(error.message)
        if self._why_no_tls:
            name = self.engine.name
            self.reporter.warn(f"{name} will lack HTTPS. {self._why_no_tls} `variantkit upgrade {name}` tries again.")
        return self._why_no_tls is not None

    def _by_builder(self, parts: Sequence[Part]) -> Iterator[tuple[PartBuilder, list[PlannedPart]]]:
        for name, builder in self._builders.items():
            if own := [self._planned[part.key] for part in parts if part.toolchain == name]:
                yield builder, own

    def _do_without_page(self, error: VariantkitError) -> None:
        self.reporter.warn(f"Going on without {self.engine.name}'s page; `upgrade` tries again. {error.message}")
        self.drop_page()

    def affordable_pages(self) -> list[Part]:
        try:
            self.check(sum(self._own_costs(super().affordable_pages()), Cost()))
        except BuildError as error:
            self._do_without_page(error)
        return super().affordable_pages()

    def obtain_pages(self) -> list[StoredPart]:
        """The engine works without its page, so a page that does not build is no reason to fail."""
        try:
            return super().obtain_pages()
        except (BuildError, RegistryError) as error:
            self._do_without_page(error)
            return []

    def can_obtain(self, part: Part) -> bool:
        builder, planned = self._builders[part.toolchain], self._planned[part.key]
        core = next(each for each in self.candidates if each.kind == "core")
        if part.toolchain != core.toolchain and not self._packer.existing(part):
            # A second toolchain only adds speed, so the install goes on without it.
            if part.toolchain in self._missing_toolchains:
                return False
            try:
                builder.toolchain.provision(None, self.reporter)
            except BuildError as error:
                self.reporter.warn(f"Not building {part.name}. {error.message}")
                self._missing_toolchains.add(part.toolchain)
                return False
        return builder.can_compile(planned)

    def _own_costs(self, parts: Sequence[Part]) -> list[Cost]:
        return [builder.cost(planned) for builder, planned in self._by_builder(parts)]

    def cost(self, parts: Sequence[Part]) -> Cost:
        costs = self._own_costs(parts)
        return sum(costs, self._sources.cost() if any(costs) else Cost())

    @property
    def cores(self) -> int:
        return job_count()

    def check(self, cost: Cost) -> None:
        if self._is_offline and cost.downloads:
            message = f"--offline fetches nothing, and this needs {' and '.join(cost.downloads)}."
            raise BuildError(message, "Leave --offline out once, or install from a layout with --from oci:DIR.")
        if lack := shortage(cost):
            raise BuildError(f"Cannot build {self.engine.name} here: {lack}.")

    def _get(self, parts: Sequence[Part]) -> list[StoredPart]:
        store.require_executable(cache_directory(), "VARIANTKIT_CACHE")
        try:
            built = [each for builder, planned in self._by_builder(parts) for each in builder.build(planned)]
        except BuildError as error:
            recipe = self._sources.inputs.recipe
            # A patch may apply to another revision and still not compile there.
            if recipe.is_for_other_source and recipe.page and recipe.page.patch and parts[0].kind != PAGE:
                error.hint = f"If the error is about the page, --no-page leaves out its patch. {error.hint}"
            raise
        layout = self._packer.out
        return store.fetch(self.home, layout, [read_part(layout, each.artifact) for each in built], self.reporter)
