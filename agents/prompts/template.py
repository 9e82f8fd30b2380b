"""A prompt template: Jinja text that turns what a seat may know into messages."""

import traceback
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache, lru_cache, partial
from pathlib import Path
from typing import Any

from jinja2 import Template, TemplateSyntaxError, nodes

from agents.prompts import sandbox
from agents.prompts.messages import Message
from games import InputError
from games.errors import unknown

SHIPPED = {
    file.stem: file for file in sorted(Path(__file__).with_name("templates").glob("*.jinja"))
}
"""The templates that come with the package, by name."""
VARIABLES = (
    "game", "rules", "seat", "role", "text", "view", "legal_moves", "talk", "free_text",
    "needs_move", "mode", "first", "earlier", "notes", "move_list", "instructions", "answer",
)  # fmt: skip
_BLOCKS = ("system", "user", "assistant", "retry")
_JINJA_NAMES = ("caller", "kwargs", "loop", "varargs")
_LONGEST_OUTPUT = 1 << 20


@dataclass(frozen=True, slots=True)
class Rendered:
    """What is written for one turn."""

    opening: list[Message]
    """The messages before the turn's own, such as examples."""
    request: str
    retry: str | None = None
    """What follows the objection to a refused reply; None for the usual words."""


def render(source: str, variables: Mapping[str, Any]) -> Rendered:
    """Raises an `InputError` that names the template's line."""
    template, blocks = compiled(source), list[Message]()

    def block(role: str, caller: Callable[[], str]) -> str:
        blocks.append({"role": role, "content": caller().strip()})
        return ""

    functions = {role: partial(block, role) for role in _BLOCKS}
    try:
        request = sandbox.render(template, {**variables, **functions}).strip()
    except Exception as error:  # A template is a program, and may raise anything.
        frames = traceback.extract_tb(error.__traceback__)
        lines = [frame.lineno for frame in frames if frame.filename == template.filename]
        raise InputError(f"line {lines[-1] if lines else 1}: {error}") from None
    retry = next((each["content"] for each in blocks if each["role"] == "retry"), None)
    opening = [each for each in blocks if each["role"] != "retry" and each["content"]]
    if not request and opening and opening[-1]["role"] == "user":
        request = opening.pop()["content"]
    _check_messages(opening, request)
    return Rendered(opening, request, retry)


@lru_cache(maxsize=1024)
def compiled(source: str) -> Template:
    """Raises an `InputError` for the mistakes that show without a game."""
    try:
        tree = _environment().parse(source)
        _check_names(tree)
        return _environment().bounded(tree)
    except TemplateSyntaxError as error:
        raise InputError(f"line {error.lineno}: {error.message}") from None
    except (RecursionError, SyntaxError, ValueError) as error:
        raise InputError(f"the template cannot be compiled: {error}") from None


@lru_cache(maxsize=256)
def uses(source: str, *variables: str) -> bool:
    """Whether a template that compiles names one of these variables anywhere."""
    return any(name.name in variables for name in _environment().parse(source).find_all(nodes.Name))


@cache
def _environment() -> sandbox.Sandbox:
    return sandbox.Sandbox()


def _check_names(tree: nodes.Template) -> None:
    """Finds a misspelled name even in a branch that no sample turn takes."""
    environment, names = _environment(), list(tree.find_all(nodes.Name))
    own = {name.name for name in names if name.ctx != "load"}
    own |= {macro.name for macro in tree.find_all(nodes.Macro)}
    known = {*VARIABLES, *_BLOCKS, *_JINJA_NAMES, *environment.globals, *own}
    for name in names:
        if name.name not in known:
            raise InputError(f"line {name.lineno}: {unknown('name', name.name, VARIABLES)}")
    filters = [name for name in environment.filters if not name.startswith("_")]
    for used in tree.find_all(nodes.Filter):
        if used.name not in filters:
            raise InputError(f"line {used.lineno}: {unknown('filter', used.name, filters)}")
    for node in tree.find_all((nodes.Extends, nodes.FromImport, nodes.Import, nodes.Include)):
        raise InputError(f"line {node.lineno}: a template cannot read other files")


def _check_messages(opening: list[Message], request: str) -> None:
    roles = [message["role"] for message in opening]
    if not request:
        raise InputError("the template writes no request for this turn")
    if "system" in roles[roles.count("system") :]:
        raise InputError("the template's system() must come before its other messages")
    if roles[roles.count("system") :][:1] == ["assistant"]:
        raise InputError("the template's first assistant() needs a user() before it")
    if len(request) + sum(len(message["content"]) for message in opening) > _LONGEST_OUTPUT:
        raise InputError(f"the template writes more than {_LONGEST_OUTPUT:,} characters")
