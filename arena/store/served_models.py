"""Which models answered for each agent of a run, by what their servers called them."""

import logging
from collections.abc import Iterator, Mapping, Sequence

from agents import Usage
from arena.safe_text import printable
from arena.store.reader import Run
from arena.store.writer import RunWriter
from games import InputError, Stopped

Served = dict[str, list[str]]
"""For `model` and for `fingerprint`, the values that one agent's replies had, the first first."""

_ARTEFACT = "served"
_MOST_VALUES = 10
"""Some servers give every reply a fingerprint of its own."""

_log = logging.getLogger("arena")


def served_models(run: Run) -> dict[str, Served]:
    """By agent, and in a panel by member. One whose replies named no model is left out."""
    stored = run.artefacts(_ARTEFACT).get(0, {})
    try:
        return {
            agent: {field: list(map(str, values)) for field, values in served.items()}
            for agent, served in stored.items()
        }
    except (AttributeError, TypeError) as error:
        raise InputError(f"a record in {run.folder} is damaged: {error!r}") from error


def change_notes(agent: str, served: Mapping[str, Sequence[str]]) -> Iterator[str]:
    """A sentence for each sign that more than one model has played as `agent`."""
    for field, values in served.items():
        if len(values) > 1:
            yield (
                f"The replies of {agent} name more than one {field} "
                f"({', '.join(map(repr, values))}), so its results may mix different models."
            )


class ModelWatch:
    """Stores each new model name and fingerprint in a run, and notices when an agent's changes.

    A second model stops the run, once: only the user knows whether it is another name for the
    first, or a router's choice. A fingerprint also changes with a server's hardware.
    """

    def __init__(self, run: RunWriter) -> None:
        self._run = run
        self._served = served_models(run)
        self._warned: set[tuple[str, str]] = set()

    def see(self, agent: str, usage: Usage) -> None:
        for field, value in (("model", usage.model), ("fingerprint", usage.fingerprint)):
            if value is None:
                continue
            seen = self._served.setdefault(agent, {}).setdefault(field, [])
            if value in seen or len(seen) >= _MOST_VALUES:
                continue
            seen.append(value)
            self._run.add_artefact(_ARTEFACT, 0, self._served)
            if len(seen) > 1 and (agent, field) not in self._warned:
                self._warned.add((agent, field))
                change = f"the {field} behind {agent} has changed from {seen[-2]!r} to {value!r}"
                if field == "model" and len(seen) == 2:
                    raise Stopped(
                        f"{change}. If that is another model, give the agent a new name: "
                        "NAME=SPEC. If both may count as one agent, run the same command again."
                    )
                _log.warning("Warning: %s. The run goes on.", printable(change))
