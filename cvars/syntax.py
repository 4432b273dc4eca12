"""Lines into words, and back.

A backslash is an ordinary character, so Windows paths need no care. Inside quotes, `""` stands for one quote.
"""

import re
from collections.abc import Iterable, Sequence

from cvars.errors import ConsoleError

MAX_LINE = 16384

Words = list[str]

# The slashes of a URL start no comment.
_TOKEN = re.compile(
    r"""(?P<comment> //.* | ^\s*\#.* )
      | (?P<end> ; )
      | "(?P<quoted> (?: [^"] | "" )*+ )"
      | (?P<bare> (?: :// | (?!//)[^\s;"] )++ )
      | "
    """,
    re.VERBOSE,
)
_CONTROL = re.compile("[\x00-\x08\x0a-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff]")
_CURLY_QUOTES = ("“", "„")


def lines(text: str) -> list[str]:
    """Split at line endings only. `str.splitlines` also splits at characters that can hide inside a value."""
    return re.split(r"\r\n|\r|\n", text)


def check_text(text: str) -> str:
    """Return `text` if it can stand on one line of a file."""
    if found := _CONTROL.search(text):
        raise ConsoleError(f"the control character {found[0]!a} is not allowed")
    return text


def printable(text: str) -> str:
    """`text` without what could steer a terminal."""
    return _CONTROL.sub("?", text)


def parse(line: str) -> tuple[list[Words], str]:
    """The statements on one line, and its comment."""
    if len(line) > MAX_LINE:
        raise ConsoleError(f"a line has at most {MAX_LINE} characters")
    statements: list[Words] = [[]]
    comment = ""
    for token in _TOKEN.finditer(check_text(line)):
        match token.lastgroup:
            case "comment":
                comment = token[0]
            case "end":
                statements.append([])
            case "quoted":
                statements[-1].append(token["quoted"].replace('""', '"'))
            case "bare" if token[0].startswith(_CURLY_QUOTES):
                raise ConsoleError(f'{token[0]} starts with a curly quote; use a straight one (")')
            case "bare":
                statements[-1].append(token[0])
            case _:
                raise ConsoleError("a quote is never closed")
    return [words for words in statements if words], comment


def quote(text: str) -> str:
    """`text` as exactly one word, whatever it holds. Use it to put a player's name into a command."""
    return '"' + check_text(text).replace('"', '""') + '"'


def join(words: Iterable[str]) -> str:
    """The statement that `parse` reads as `words`."""
    return " ".join(word if re.fullmatch(r"[\w+.:-]+", word) else quote(word) for word in words)


def last_statement(line: str) -> tuple[str, Words]:
    """For completion: the text before the word being typed, and its statement's words up to and including it."""
    if line.count('"') % 2:
        line += '"'
    words: Words = []
    start = end = 0
    for token in _TOKEN.finditer(line):
        if token.lastgroup == "end":
            words = []
        else:
            words.append(token[0] if token["quoted"] is None else token["quoted"].replace('""', '"'))
            start, end = token.span()
    return (line[:start], words) if words and end == len(line) else (line, [*words, ""])


def split_arguments(argv: Sequence[str]) -> list[Words]:
    """The statements of a command line such as `+set name ann +connect host`. The shell has done the quoting."""
    statements: list[Words] = []
    for argument in argv:
        current = statements[-1] if statements else []
        bound_action = len(current) == 2 and current[0].lower() == "bind"
        if re.match(r"\+\+?[A-Za-z_]", argument) and not bound_action:
            statements += parse(argument[1:])[0]
        elif current:
            current.append(argument)
        else:
            raise ConsoleError(f"{argument!r} is not a command: commands start with +, as in +set NAME VALUE")
    return statements
