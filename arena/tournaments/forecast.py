"""What a plan has left to play and pay. It calls no model: prompts come from random matches."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import fmean

from agents import Attempt, Decision, Reply
from agents.baselines.simple import choices
from agents.panels.discussion import longest_requests
from agents.panels.settings import PanelSettings
from agents.prompts.messages import CHARACTERS_PER_TOKEN
from agents.prompts.options import PromptOptions
from agents.prompts.prompter import Prompter
from agents.settings import AgentSettings, ModelSettings
from arena.engine.runner import play_in_order
from arena.jobs import schedule
from arena.jobs.conditions import Conditions
from arena.jobs.session import is_done
from arena.records import Fixture
from arena.standings.completion import PLAN
from arena.store import Run
from arena.store.commands import holds_a_run, open_run_of
from arena.store.reader import Summary
from arena.tournaments.plan import Plan
from games import GameInfo

_SAMPLE_MATCHES = 8
_SAMPLE_TURNS = 100

TableCount = tuple[str, schedule.Table, int]
"""A game and a table, with its number of matches."""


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
    """The matches that are left of a plan, and what its agents are expected to spend on them."""

    tables: list[TableCount]
    spending: dict[str, Spending]
    """For each agent that uses tokens."""
    unknown: list[str]
    """The agents whose spending cannot be foreseen."""
    is_begun: bool = False
    """Whether its run exists already."""


class _RandomPlayer:
    """A player that keeps the decisions for which a model would be prompted."""

    def __init__(self) -> None:
        self.decisions: list[Decision] = []

    def act(self, decisions: Sequence[Decision]) -> list[Reply]:
        self.decisions += [replace(decision, copy_state=None) for decision in decisions]
        sentence = "A message about as long as the ones that models usually write. " * 3
        return [Reply(d.rng.choice(choices(d)), sentence) for d in decisions]


def forecast(plan: Plan, out: str | Path | None = None) -> Forecast:
    """For a tournament that continues any run in `out`."""
    with begun_run("tournament", out) as run:
        if run:
            plan = plan.in_order_of([*run.agents(), *(agent.name for agent in plan.agents)])
        tables = tables_left(plan, run)
        if run and _is_settled(plan, run):
            tables = [(game, table, 0) for game, table, _ in tables]
    return replace(forecast_tables(plan, tables), is_begun=run is not None)


@contextmanager
def begun_run(command: str, out: str | Path | None) -> Iterator[Run | None]:
    """The run that a command would continue, if there is one."""
    if out is None or not holds_a_run(out):
        yield None
        return
    with open_run_of(command, out) as run:
        yield run


def done_matches(run: Run | None, conditions: Conditions) -> Iterator[Summary]:
    """The stored matches that a command would not play again."""
    if run is None:
        return
    for match in run.summaries():
        ending = run.ending(match.id) if match.outcome == "void" else None
        if not ending or is_done(ending[1], conditions):
            yield match


def tables_left(plan: Plan, run: Run | None) -> list[TableCount]:
    done = Counter(
        (match.game, match.seats)
        for match in done_matches(run, plan.settings)
        if match.game in plan.tables
        and match.deal < plan.deals(match.game)
        and match.id == _id_from_the_start(match)
    )
    return [
        (game, table, sum(plan.deals(game) - done[game, seats] for seats in _seatings(table)))
        for game, tables in plan.tables.items()
        for table in tables
    ]


def forecast_tables(plan: Plan, tables: list[TableCount]) -> Forecast:
    """For so many matches among a plan's agents."""
    samples = {game: _sample_decisions(game, plan) for game in plan.games}
    seats: Counter[tuple[str, str]] = Counter()
    for game, table, matches in tables:
        for name in table:
            seats[game, name] += matches
    spending = {}
    for agent in plan.agents:
        if agent.settings.reply_limit:
            requests = {
                game: seats[game.spec, agent.name] * len(asked) / (_SAMPLE_MATCHES * game.players)
                for game, asked in samples.items()
            }
            spending[agent.name] = spending_on(agent.settings, requests, samples)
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


def _seatings(table: schedule.Table) -> list[schedule.Table]:
    return [table[turn:] + table[:turn] for turn in range(schedule.rotations(table))]


def _id_from_the_start(match: Summary) -> str:
    """The id that a match has unless it is a branch."""
    return Fixture(match.game, match.deal, match.seed, match.seats).id


def _is_settled(plan: Plan, run: Run) -> bool:
    """Whether this very adaptive schedule has come to its end, short of its most deals."""
    planned = {"tables": json.loads(json.dumps(plan.tables)), "complete": True}
    rules = plan.settings.model_dump(include={"schedule", "deals", "tolerance"})
    return (
        planned.items() <= run.artefacts(PLAN).get(0, {}).items()
        and rules.items() <= run.settings().items()
    )


def spending_on(
    settings: AgentSettings, turns: dict[GameInfo, float], samples: dict[GameInfo, list[Decision]]
) -> Spending:
    """For so many turns of each game. A panel's turn has several requests, each at its price."""
    each_turn: Sequence[tuple[AgentSettings, int]] = (
        longest_requests(settings) if isinstance(settings, PanelSettings) else [(settings, 0)]
    )
    count, used = round(sum(turns.values())), []
    prompts: dict[int, float] = {}  # By the model's id, since one may be asked many times a turn.
    for model, discussion in each_turn:
        if limit := model.reply_limit:
            if id(model) not in prompts:
                sizes = (n * _mean_tokens(model, samples[game]) for game, n in turns.items() if n)
                prompts[id(model)] = sum(sizes)
            read, written = round(prompts[id(model)]) + count * discussion, count * limit
            used.append((read, written, model.cost(read, written)))
    reads, writes, costs = zip(*used, strict=True)
    cost = None if None in costs else sum(costs)
    return Spending(count * len(used), sum(reads), sum(writes), cost)


def _sample_decisions(game: GameInfo, plan: Plan) -> list[Decision]:
    player = _RandomPlayer()
    fixtures = schedule.fixtures(game.spec, [("",) * game.players], range(_SAMPLE_MATCHES), 0)
    play_in_order(fixtures, {"": player}, plan.settings.limits)
    return player.decisions


def _mean_tokens(settings: AgentSettings, decisions: list[Decision]) -> float:
    """The tokens of an agent's average prompt, if each of its earlier replies filled its limit."""
    prompter = Prompter(PromptOptions())
    if isinstance(settings, ModelSettings):
        prompter = settings.prompter()
        if settings.experience:
            some = decisions[:: 1 + len(decisions) // _SAMPLE_TURNS]
            decisions = [settings.with_experience(decision, seed=-1) for decision in some]
    if not prompter.is_default:
        # Notes are the part of a reply that either kind of history keeps.
        filler = "x" * int((settings.reply_limit or 0) * CHARACTERS_PER_TOKEN)
        full = (Attempt(Reply(text=f"<notes>{filler}</notes>")),)
        decisions = [
            replace(d, earlier=tuple(replace(turn, attempts=full) for turn in d.earlier))
            for d in decisions[:: 1 + len(decisions) // _SAMPLE_TURNS]
        ]
    return fmean(prompter.conversation(d).estimated_tokens() for d in decisions)
