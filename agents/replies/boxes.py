"""LaTeX's `\\boxed{...}`, as the readers of moves, of free text and of answers all find it."""

import re

_DEEPEST = 8


def box_pattern(longest: int | None = None) -> str:
    """A regular expression for an innermost box, whose group `boxed` has its content.

    Braces in it must pair up, unless they are escaped. With `longest`, it gives up after so many
    characters within one pair, which keeps a search linear.
    """
    opening = r"\\(?:boxed|fbox)\s?\{"
    character, repeated = rf"(?!{opening})(?:\\.|[^{{}}\\])", f"{{0,{longest or ''}}}+"
    content = f"(?:{character}){repeated}"
    for _ in range(_DEEPEST):
        content = rf"(?:{character}|\{{{content}\}}){repeated}"
    return rf"{opening}(?P<boxed>{content})\}}"


_TEXT_COMMAND = re.compile(r"\\(?:boxed|text|textbf|texttt|mathrm|mathbf)\s?\{([^{}]*)\}")


def without_text_commands(latex: str) -> str:
    return _TEXT_COMMAND.sub(r"\1", latex)
