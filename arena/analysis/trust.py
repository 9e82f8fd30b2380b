"""Games that are the user's own code. A stored run never has one loaded; only the user can."""

from collections.abc import Iterable
from typing import Any

import games
from games.registry import rules_of
from games.rules import Game


def trusted_specs(named: Iterable[str] | str) -> frozenset[str]:
    """The games that the user has named, spelled as a run stores them. This runs their code."""
    return frozenset(
        games.info(spec).spec for spec in ([named] if isinstance(named, str) else named)
    )


def named_rules(spec: str) -> Game[Any]:
    """The rules of a game that the user has named, whatever code that runs."""
    return rules_of(str(spec))  # No longer a `StoredSpec`.
