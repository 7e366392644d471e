"""The `sitecustomize` of the bridge's interpreter. variantkit itself never imports it.

In the C locale Python sets LC_CTYPE, which the engine would inherit. run.sh passes the value that it was given.
"""

import os
import sys

if "lc_ctype" in sys._xoptions:  # noqa: SLF001 - it is documented
    os.environ["LC_CTYPE"] = str(sys._xoptions["lc_ctype"])  # noqa: SLF001
else:
    os.environ.pop("LC_CTYPE", None)
