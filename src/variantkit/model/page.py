"""An engine's web page, which npm builds once for all platforms."""

from pydantic import Field

from variantkit.model.base import RelativePath, StrictModel, Variable


class Page(StrictModel):
    directory: RelativePath = Field(description="In the source; it has package.json and package-lock.json.")
    output_variable: Variable = Field(description="Tells `npm run build` where to write.")
    launch_variable: Variable = Field(description="Tells the engine where the page is.")
    licenses: tuple[RelativePath, ...] = Field(min_length=1, description="In the source.")
