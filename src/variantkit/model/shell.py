"""How to spell a command so that a user can paste it."""

import re
import shlex
from collections.abc import Iterable, Mapping, Sequence

# PowerShell splits `-a.b` and `-a:b` in two, and reads a leading `@` or any comma as its own syntax.
_PLAIN_ON_WINDOWS = re.compile(r"(?!-[^-].*[.:]|@)[\w@+=:./\\-]+")
_SPECIAL_IN_DOUBLE_QUOTES = re.compile('[$`"\u201c-\u201e]')
_SINGLE_QUOTE = re.compile("['\u2018-\u201b]")
_START_OF_PATH = re.compile(r"[A-Za-z]:|[\w.\\]")


class Shell:
    """sh and its relatives."""

    def words(self, words: Iterable[str]) -> str:
        return shlex.join(words)

    def command(self, words: Sequence[str], variables: Mapping[str, str] | None = None) -> str:
        """The first word is the program. `variables` are those that the command needs, from this environment."""
        settings = [f"{name}={shlex.quote(value)}" for name, value in (variables or {}).items()]
        return " ".join([*settings, self.words(words)])

    def printing(self, line: str) -> str:
        # Some shells' echo reads backslashes, and most read a leading dash.
        is_plain = "\\" not in line and not line.startswith("-")
        return self.words(["echo", line] if is_plain else ["printf", "%s\\n", line])

    def how_to_add_to_path(self, directory: str) -> str:
        return f'Add this to your shell\'s profile:\n  export PATH={shlex.quote(directory)}:"$PATH"'


class WindowsShell(Shell):
    """What both PowerShell and cmd read in the same way. Where there is no such spelling, it is PowerShell's."""

    def _word(self, word: str) -> str:
        if _PLAIN_ON_WINDOWS.fullmatch(word):
            return word
        if _SPECIAL_IN_DOUBLE_QUOTES.search(word):
            return "'" + _SINGLE_QUOTE.sub(r"\g<0>\g<0>", word) + "'"
        # The program would take a last backslash and the closing quote for an escaped quote.
        return '"' + re.sub(r"\\+\Z", r"\g<0>\g<0>", word) + '"'

    def words(self, words: Iterable[str]) -> str:
        return " ".join(map(self._word, words))

    def command(self, words: Sequence[str], variables: Mapping[str, str] | None = None) -> str:  # noqa: ARG002
        """Neither shell can set a variable for one command, so the user's shell already has `variables`."""
        program = self._word(words[0])
        # PowerShell takes a word that starts with a quote for text, and cmd refuses the `&` that would start it.
        if program != words[0] and (start := _START_OF_PATH.match(words[0])):
            program = start[0] + program[0] + program[1 + start.end() :]
        return " ".join([program, *map(self._word, words[1:])])

    def printing(self, line: str) -> str:
        return f"echo {self._word(line)}"

    def how_to_add_to_path(self, directory: str) -> str:  # noqa: ARG002
        return 'Search the Start menu for "Edit environment variables for your account", and add it to Path.'
