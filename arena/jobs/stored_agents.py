"""Agents as a run has stored them, for a command that continues it."""

import json
from typing import Any

from agents.registry import KINDS, AgentSpec
from arena.jobs.entrants import Entrant, WrittenAgent
from arena.jobs.trust import HARMLESS_KINDS, Risk
from arena.store import Run
from arena.store.redaction import lacks_a_secret, without_secrets
from arena.store.totals import spending
from games import InputError
from games.specs import StoredSpec, validate

StoredAgent = WrittenAgent | dict[str, Any]
"""An agent as the user wrote it, or else its identity."""


def stored_agent(run: Run, name: str, written: WrittenAgent | None, flag: str) -> StoredAgent:
    """What the run has of an agent, unparsed. If that is too little, the error asks for `flag`."""
    identity = run.agents().get(name)
    if not isinstance(identity, dict):
        raise InputError(f"a record in {run.folder} is damaged: it has no agent {name!r}")
    if _is_harmless(identity):
        return identity
    if written:
        return written.model_copy(update={"spec": StoredSpec(written.spec)})
    if identity.get("kind") not in ("openai", "hf") or not isinstance(identity.get("model"), str):
        lacking = "how to build it"
    elif lacks_a_secret(identity):
        lacking = "its secret"
    elif "experience" in identity:  # It is stored as a digest.
        lacking = "its experience"
    elif isinstance(identity.get("prompt"), str):  # The option would take this for a file's path.
        lacking = "its template"
    elif any(spent.agent == name and spent.cost for spent in spending(run)):
        lacking = "its prices"
    else:
        return {**identity, "model": StoredSpec(identity["model"])}
    raise InputError(
        f"{run.folder} has the agent {name!r}, but not {lacking}. Give it again with "
        f"{flag}. The run knows this of it: {json.dumps(without_secrets(identity))}"
    )


def risks_of(agents: dict[str, StoredAgent]) -> list[Risk]:
    """Those of the agents, by the names that `--trust` takes, that need the user's trust."""
    return [
        Risk("agent", name, agent if isinstance(agent, dict) else agent.as_written())
        for name, agent in agents.items()
        if not _is_harmless(agent)
    ]


def restored(name: str, agent: StoredAgent) -> Entrant:
    """The agent as an entrant, which can be entered once it is trusted."""
    if isinstance(agent, WrittenAgent):
        return agent
    options = dict(agent)
    kind = options.pop("kind")
    # An identity has a context's text, and the option would take that for a file's path.
    context = {"context": str(options.pop("context"))} if "context" in options else {}
    return AgentSpec(name, kind, validate(KINDS[kind], options, name).model_copy(update=context))


def _is_harmless(agent: StoredAgent) -> bool:
    return isinstance(agent, dict) and agent.get("kind") in HARMLESS_KINDS
