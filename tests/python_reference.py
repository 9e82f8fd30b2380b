"""Writes docs/python.md from the docstrings of the public names.

python -m tests.python_reference
"""

import ast
import dataclasses
import importlib
import inspect
import re
import textwrap

from tests.support import ROOT

PAGE = ROOT / "docs/python.md"
PACKAGES = ["selfplay", "arena", "agents", "games", "ratings"]
HEAD = """\
# Python reference

These names stay compatible from release to release, and all other modules may change. Bad input
raises `games.InputError`, and work that has stopped but can be continued raises `games.Stopped`.
`help(NAME)` explains each option and field. `python -m tests.python_reference` writes this page.

```python
import arena

arena.tournament("kuhn_poker", ["nash", "random"], "runs/first", deals=20)
with arena.open_run("runs/first") as run:
    for match in run.matches():
        print(match.seats, [turn.move for turn in match.turns], match.returns)
```
"""


def one_line(text):
    return " ".join((text or "").split())


def call(function):
    """A function's name and parameters, without their types."""
    arguments = ast.parse(textwrap.dedent(inspect.getsource(function))).body[0].args
    for node in ast.walk(arguments):
        if isinstance(node, ast.arg):
            node.annotation = None
    return f"{function.__name__}({re.sub(r'^self,? ?', '', ast.unparse(arguments))})"


def members(cls):
    """A class's fields, and its methods that have a docstring. A dataclass's inherited ones too."""
    for base in filter(dataclasses.is_dataclass, cls.__bases__):
        yield from members(base)
    body = ast.parse(textwrap.dedent(inspect.getsource(cls))).body[0].body
    for node in body:
        if isinstance(node, ast.AnnAssign):
            yield node.target.id
        elif isinstance(node, ast.FunctionDef) and ast.get_docstring(node):
            member = getattr(cls, node.name)  # Those without one serve the package itself.
            yield call(member) if inspect.isfunction(member) else node.name


def summary(thing):
    return one_line(inspect.getdoc(thing).partition("\n\n")[0])


def entry(package, name):
    thing = getattr(package, name)
    if not callable(thing):
        return f"- **`{name}`** is `{thing!r}`."
    if not inspect.isclass(thing):
        return f"- **`{call(thing)}`** {summary(thing)}"
    listed = ", ".join(f"`{member}`" for member in members(thing) if not member.startswith("_"))
    return f"- **`class {name}`** {summary(thing)}" + f" It has {listed}." * bool(listed)


def page():
    parts = [HEAD.strip()]
    for package in map(importlib.import_module, PACKAGES):
        names = sorted(package.__all__, key=lambda name: (name[0].isupper(), name))
        parts += [f"## `{package.__name__}`", "\n".join(entry(package, name) for name in names)]
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page())
