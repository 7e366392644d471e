"""One file for each command, named after it. Add a new one's name to `PANELS` in `cli/app.py`.

A file defines `command`, whose docstring is the help. It only parses and prints. It imports its workflow inside the
function, so that --help and completion stay quick. It may also set:

- `USES_CACHE = False`, if `gc` may clear the cache while the command runs;
- `PARSER_SETTINGS`, which are typer's `context_settings`.
"""
