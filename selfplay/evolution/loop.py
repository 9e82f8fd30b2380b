"""The loop: breed prompts, play them, rank them, reflect. At the end, compare on fresh deals.

A generation is a function of the last one's record and of journalled replies, so a continued run
takes up the same generation and pays for nothing twice.
"""

from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from random import Random
from typing import Any

from arena.jobs import schedule
from arena.jobs.agent_pool import AgentPool
from arena.jobs.session import Session
from arena.jobs.standing import Progress
from arena.jobs.text_model import TextModel
from arena.records import Fixture, Match, digest
from arena.standings.results import to_results, whole_deals
from arena.store import RunWriter
from games import InputError, Stopped
from selfplay.evolution.asking import Tally
from selfplay.evolution.memory import Insight, memory_of
from selfplay.evolution.plan import BASELINE, REFLECTOR, Plan, Settings
from selfplay.evolution.population import START, Prompt, conceive, ranked
from selfplay.evolution.reflector import Reflector
from selfplay.evolution.replay import Positions
from selfplay.evolution.result import Evolved, write_context
from selfplay.evolution.stored_plan import store_command
from selfplay.pairing import Difference, pooled, returns_by_deal


def run_evolution(
    plan: Plan, out: str | Path, carried: Sequence[Insight], progress: Progress | None
) -> Evolved:
    if carried and not plan.settings.memory:
        raise InputError("a memory cannot be carried into a run that has memory off")
    with RunWriter(out) as run, AgentPool(plan.settings, [plan.game.spec]) as agent_pool:
        start = Prompt(START, plan.model.context or "", "start")
        agents = [*filter(None, [plan.agent(START, start.context), plan.baseline, plan.reflector])]
        settings = plan.settings.identity() | {"game": plan.game.spec}
        settings["carried"] = [insight.text for insight in carried]
        identities = {BASELINE: None} | {agent.name: agent.identity() for agent in agents}
        run.check_command("evolve")
        if fixed := _fixed_agents(run, plan):
            own = settings | {name: identities[name] for name in fixed}
            run.check_same_settings(own, Settings.defaults() | run.settings())
        run.check_same_game(plan.game)
        agent_pool.add(agents[:-1])
        writer = TextModel(plan.reflector)
        run.add_game(plan.game)
        for agent in agents:
            run.add_agent(agent.name, agent.identity())
        run.save_settings({"command": "evolve", **settings, **identities})
        store_command(run, plan, list(carried))
        # The journal prices earlier prompts' replies by these.
        agents += [
            plan.agent(name, "") for name in run.agents().keys() - {START, BASELINE, REFLECTOR}
        ]
        session = Session(run, agent_pool, agents, plan.settings, plan.most_matches, progress)
        return _Evolution(plan, session, writer).evolve(start, list(carried))


def _fixed_agents(run: RunWriter, plan: Plan) -> list[str]:
    """The agents that a continued run may not change. One that has not answered yet may."""
    fixed = run.agents_with_records()
    if fixed - {REFLECTOR}:
        fixed.add(START)
        # To add or drop the opponent changes the game that the prompts have played.
        if plan.baseline is None or run.settings().get(BASELINE) is None:
            fixed.add(BASELINE)
    return [name for name in (START, BASELINE, REFLECTOR) if name in fixed]


class _Evolution:
    """One evolution in progress: its plan, its run and the positions that it can replay."""

    def __init__(self, plan: Plan, session: Session, writer: TextModel) -> None:
        self.plan = plan
        self.session = session
        self.run = session.run
        self.reflector = Reflector(plan, session, writer)
        self.positions = Positions(plan.game)

    def evolve(self, start: Prompt, memory: list[Insight]) -> Evolved:
        """Play the generations that are not stored yet, and then the final comparison."""
        settings = self.plan.settings
        records = self.run.artefacts("generation")
        survivors = [start]
        for number in range(1, settings.generations + 1):
            if number not in records:
                self.generation(number, survivors, memory)
                records |= self.run.artefacts("generation", number)
            prompts = [Prompt(**prompt) for prompt in records[number]["prompts"]]
            if settings.replay and number < settings.generations:
                self.positions.add(self.stored(self.fixtures(number, prompts)))
            survivors = [replace(p, origin="survivor") for p in prompts[: settings.survivors]]
            memory = memory_of(records[number])
        skipped = sum(record["skipped"] for record in records.values())
        context = survivors[0].context
        found = self.compare(start, survivors[0])
        void = sum(match.outcome == "void" for match in self.run.summaries())
        means = found.pairs, found.base, found.trained, found.interval
        tallies = _total(records, "reflections"), _total(records, "proposals")
        result = Evolved(context, *means, skipped, void, *tallies)
        write_context(self.run.folder, context)
        self.run.add_artefact("comparison", settings.generations + 1, asdict(result))
        return result

    def generation(self, number: int, survivors: list[Prompt], memory: list[Insight]) -> None:
        """Breed, play, rank and reflect once, and store the generation's record."""
        plan, rng = self.plan, self.rng("generation", number)
        prompts, proposals = self.breed(number, survivors, memory, rng)
        fixtures = self.fixtures(number, prompts)
        self.play(prompts, fixtures, number)
        rated = self.run.summaries([fixture.id for fixture in fixtures if not fixture.prefix])
        prompts = ranked(prompts, to_results(whole_deals(rated)), plan)
        if prompts[0].score is None:
            raise Stopped(
                f"every deal of generation {number} is void ({self.stored(fixtures)[0].reason}). "
                "Add --retry-void to play them again."
            )
        reflections = Tally()
        if plan.settings.memory:
            memory, reflections = self.reflector.reflect(number, self.stored(fixtures), memory, rng)
        skipped = sum(tally.asked - tally.usable for tally in (proposals, reflections))
        means = [prompt.mean_return for prompt in prompts if prompt.mean_return is not None]
        metrics = {"return/best": means[0], "return/mean": sum(means) / len(means)}
        self.run.add_metrics(number, metrics | {"insights": len(memory), "skipped": skipped})
        record = {"prompts": [*map(asdict, prompts)], "memory": memory, "skipped": skipped}
        record |= {"reflections": asdict(reflections), "proposals": asdict(proposals)}
        self.run.add_artefact("generation", number, record)

    def breed(
        self, number: int, survivors: list[Prompt], memory: list[Insight], rng: Random
    ) -> tuple[list[Prompt], Tally]:
        """A generation's distinct prompts, and the tally of its proposals."""
        children = conceive(survivors, memory, number, self.plan, rng)
        written, tally = self.reflector.write_prompts(children)
        distinct = {prompt.context: prompt for prompt in survivors}
        for prompt in written:
            distinct.setdefault(prompt.context, prompt)
        return list(distinct.values()), tally

    def fixtures(self, number: int, prompts: Sequence[Prompt]) -> list[Fixture]:
        """A generation's matches. All prompts get the same deals, some from a stored position."""
        settings, rng = self.plan.settings, self.rng("deals", number)
        deals = range((number - 1) * settings.deals, number * settings.deals)
        replayed = [deal for deal in deals[1:] if rng.random() < settings.replay]
        starts = dict(zip(replayed, self.positions.draw(len(replayed), rng), strict=False))
        tables = [self.plan.table(name) for name in sorted(prompt.name for prompt in prompts)]
        fixtures = []
        for fixture in schedule.fixtures(self.plan.game.spec, tables, deals, settings.seed):
            if fixture.deal in starts:
                seed, prefix = starts[fixture.deal]
                fixture = replace(fixture, seed=seed or fixture.seed, prefix=prefix)
            fixtures.append(fixture)
        return fixtures

    def compare(self, start: Prompt, best: Prompt) -> Difference:
        """Play the starting and the best prompt on the same fresh deals."""
        plan, game, standing = self.plan, self.plan.game, self.session.standing
        if best.name == START:
            return Difference(game.spec, 0, best.mean_return or 0, best.mean_return or 0, None)
        tables = [plan.table(START), plan.table(best.name)]
        # Negative deals are in no generation, so the selection has never seen them.
        deals = range(-plan.settings.final_deals, 0)
        fixtures = list(schedule.fixtures(game.spec, tables, deals, plan.settings.seed))
        standing.planned = standing.outcomes.total() + len(fixtures)
        self.play([start, best], fixtures, plan.settings.generations + 1)
        matches = list(self.run.summaries([fixture.id for fixture in fixtures]))
        before, after = (returns_by_deal(matches, prompt.name) for prompt in (start, best))
        width = game.return_range[1] - game.return_range[0]
        return _allowing_for_void(pooled(game.spec, [(before, after)], width), len(deals), width)

    def play(self, prompts: Sequence[Prompt], fixtures: Sequence[Fixture], step: int) -> None:
        agents = [self.plan.agent(prompt.name, prompt.context) for prompt in prompts]
        self.session.agent_pool.set_temporary(agents)
        for agent in agents:
            self.run.add_agent(agent.name, agent.identity())
        self.session.play_all(fixtures, step)

    def stored(self, fixtures: Sequence[Fixture]) -> list[Match]:
        return [self.run.match(fixture.id) for fixture in fixtures]

    def rng(self, *purpose: object) -> Random:
        return Random(digest(self.plan.settings.seed, *purpose))


def _allowing_for_void(found: Difference, deals: int, width: float) -> Difference:
    """With an interval for all `deals`, in which a void one may differ by `width` either way."""
    if found.interval is None or found.pairs == deals:
        return found
    played, (low, high) = found.pairs / deals, found.interval
    unknown = (1 - played) * width
    return replace(found, interval=(played * low - unknown, played * high + unknown))


def _total(records: dict[int, Any], key: str) -> Tally | None:
    """The sum of the generations' tallies, or None if a generation was stored without one."""
    if not all(key in record for record in records.values()):
        return None
    return Tally.total(Tally(**record[key]) for record in records.values())
