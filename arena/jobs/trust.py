"""Asks for the user's say before a command uses what a run has stored.

A run may come from someone else. Whatever in it could run code, read a file or contact a server
is shown, and is not even parsed until the user trusts it. A run gives out such a spec as a
`StoredSpec`, which nothing loads until `check_trusted` has let it pass.
"""

import json
import shlex
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from arena.store.redaction import lacks_a_secret, without_secrets
from games import InputError
from games.errors import unknown
from games.specs import stored_specs_in

Trust = Iterable[str] | bool
"""The names of the stored things that may be used, or True for all of them."""

HARMLESS_KINDS = ("random", "nash", "minimax", "mcts", "scripted", "roshambo", "human")
"""The kinds of agent that have no option for a file, a model or a server."""


class Risk(NamedTuple):
    """Something stored that needs the user's trust."""

    kind: str
    """What it is, such as `agent` or `setting`."""
    name: str
    """What `--trust` calls it."""
    content: Any = None
    """What would be used, as JSON data, if the name does not say it all."""

    def line(self) -> str:
        shown = without_secrets({self.name if self.kind == "key" else "": self.content})
        content = "" if self.content is None else f": {json.dumps(*shown.values())}"
        return f"the {self.kind} {json.dumps(self.name)}{content}"


def is_harmless_spec(spec: str | None) -> bool:
    """Whether an agent's spec, which is not parsed for this, is that of a built-in player."""
    # With an `=`, what stands first may be just a name for an agent of any kind.
    return spec is not None and "=" not in spec and spec.partition(":")[0] in HARMLESS_KINDS


def check_trusted(
    run: str | Path, risks: Sequence[Risk], trust: Trust, known: Iterable[str]
) -> None:
    """Refuse, and show exactly what would be used, unless the user trusts all of these `risks`.

    `known` has every name that `trust` may hold.
    """
    if partial := next((risk for risk in risks if lacks_a_secret(risk.content)), None):
        raise InputError(
            f"a run stores no secret, so {run} has only this of {partial.line()}\n"
            "Give it again in full, as in the command that began the run."
        )
    if trust is not True:
        _check_named(run, risks, trust or (), known)
    for spec in stored_specs_in(list(risks)):
        spec.trusted = True


def _check_named(
    run: str | Path, risks: Sequence[Risk], trust: Iterable[str], known: Iterable[str]
) -> None:
    trusted, known = {trust} if isinstance(trust, str) else set(trust), list(known)
    if wrong := trusted - set(known):
        raise InputError(f"--trust: {unknown('name', min(wrong), known)}")
    # Trust in a game must not pass to an agent that has been named after it.
    shared = {name for name, count in Counter(risk.name for risk in risks).items() if count > 1}
    if missing := [risk for risk in risks if risk.name not in trusted - shared]:
        listing = "".join(f"\n  {risk.line()}" for risk in missing)
        flags = " ".join(f"--trust {shlex.quote(risk.name)}" for risk in missing)
        raise InputError(
            f"to continue {run} would use what is stored in it, which may run code, read files "
            f"or send a key to a server:{listing}\n"
            f"If you trust these, add --trust-all{'' if shared else f' or {flags}'}"
        )
