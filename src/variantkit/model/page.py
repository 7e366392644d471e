"""An engine's web page, which npm builds once for all platforms."""

from pydantic import Field

from variantkit.model.base import Name, RelativePath, StrictModel, Variable

PAGE = "page"
"""The part's name, and its kind."""
ANY_PLATFORM = "any"
PAGE_TOOLCHAIN = "node"
PAGE_FOLDER = "share/page"


class Page(StrictModel):
    directory: RelativePath = Field(description="In the source; it has package.json and package-lock.json.")
    node: Name = Field(description="The version of Node.js, from conda-forge.")
    output_variable: Variable = Field(description="Tells `npm run build` where to write.")
    launch_variable: Variable = Field(description="Tells the engine where the page is.")
    licenses: tuple[RelativePath, ...] = Field(min_length=1, description="In the source.")
