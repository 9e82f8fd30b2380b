"""What a plan would play and cost. It calls no model: prompts come from a few random matches."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from agents import Decision, Reply
from agents.prompts.messages import as_text, estimate_tokens, reply_messages
from arena.engine.runner import play_in_order
from arena.jobs import schedule
from arena.tournaments.plan import Plan
from games import GameInfo

_SAMPLE_MATCHES = 8


@dataclass(frozen=True, slots=True)
class Spending:
    """What one agent is expected to use."""

    requests: int
    input_tokens: int
    output_tokens: int
    """If every reply runs to the agent's limit."""
    cost: float | None


@dataclass(frozen=True, slots=True)
class Forecast:
    """The matches of a plan, and what its agents are expected to spend on them."""

    tables: list[tuple[str, schedule.Table, int]]
    """Each game and table, with its number of matches."""
    spending: dict[str, Spending]
    """For each agent that uses tokens."""
    unknown: list[str]
    """The agents whose spending cannot be foreseen."""


class _PromptMeter:
    """A random player that counts the tokens of the prompts that a model would get."""

    def __init__(self) -> None:
        self.turns = self.tokens = 0

    def act(self, decisions: Sequence[Decision]) -> list[Reply]:
        self.turns += len(decisions)
        self.tokens += sum(estimate_tokens(as_text(reply_messages(d))) for d in decisions)
        sentence = "A message about as long as the ones that models usually write. " * 3
        return [Reply(d.rng.choice(d.legal_moves), sentence) for d in decisions]


def forecast(plan: Plan) -> Forecast:
    tables = [
        (game, table, plan.settings.deals * schedule.rotations(table))
        for game, tables in plan.tables.items()
        for table in tables
    ]
    per_seat = {game.spec: _turns_and_tokens(game, plan) for game in plan.games}
    seats: Counter[tuple[str, str]] = Counter()
    for game, table, matches in tables:
        for name in table:
            seats[game, name] += matches
    spending = {}
    for agent in plan.agents:
        if limit := agent.settings.reply_limit:
            turns = round(sum(seats[game, agent.name] * n for game, (n, _) in per_seat.items()))
            read = round(sum(seats[game, agent.name] * n for game, (_, n) in per_seat.items()))
            read += turns * estimate_tokens(getattr(agent.settings, "system_prompt", None) or "")
            cost = agent.settings.cost(read, turns * limit)
            spending[agent.name] = Spending(turns, read, turns * limit, cost)
    unknown = [agent.name for agent in plan.agents if not agent.settings.declares_spending]
    return Forecast(tables, spending, unknown)


def repeat_warnings(plan: Plan) -> list[str]:
    fixed = {agent.name for agent in plan.agents if agent.settings.deterministic}
    return [
        f"{game.spec} has no chance and {' and '.join(dict.fromkeys(table))} play "
        "deterministically, so every deal would repeat one match. Use a temperature above 0, "
        "or opening=K where the game has it."
        for game in plan.games
        if not game.has_chance and plan.settings.deals > 1
        for table in plan.tables[game.spec]
        if fixed.issuperset(table)
    ]


def _turns_and_tokens(game: GameInfo, plan: Plan) -> tuple[float, float]:
    meter = _PromptMeter()
    fixtures = schedule.fixtures(game.spec, [("",) * game.players], range(_SAMPLE_MATCHES), 0)
    play_in_order(fixtures, {"": meter}, plan.settings.limits)
    seats = _SAMPLE_MATCHES * game.players
    return meter.turns / seats, meter.tokens / seats
