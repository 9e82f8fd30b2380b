"""Plays a plan: all of it, or for an adaptive schedule what its results call for."""

from collections import Counter, defaultdict
from pathlib import Path
from statistics import fmean

from arena.jobs import schedule
from arena.jobs.agent_pool import AgentPool
from arena.jobs.session import Session
from arena.jobs.standing import Progress, Standing
from arena.records import Fixture
from arena.standings.completion import PLAN, earlier_tables
from arena.standings.results import to_results
from arena.store import Run, RunWriter
from arena.store.totals import deals_begun
from arena.tournaments.continuation import check_continues, enter_plan
from arena.tournaments.plan import Plan
from arena.tournaments.suite import Suite
from games import GameInfo
from ratings import Race
from ratings.results import duels


def play_plan(plan: Plan, out: str | Path, progress: Progress | None = None) -> Standing:
    with RunWriter(out) as run, AgentPool(plan.settings, list(plan.tables)) as agent_pool:
        check_continues(run, plan)
        if not plan.suite:
            agent_pool.add(plan.agents)
        earlier = earlier_tables(run, plan.tables)
        plan = enter_plan(run, plan)
        stored = {"tables": plan.tables, "deals": {g: plan.deals(g) for g in plan.tables}}
        run.add_artefact(PLAN, 0, stored := stored | {"earlier": earlier})
        planned = sum(map(plan.match_count, plan.tables))
        session = Session(run, agent_pool, plan.agents, plan.settings, planned, progress)
        if plan.suite:
            _play_suite(session, plan, plan.suite)
        elif plan.settings.schedule == "adaptive":
            _race(session, plan)
            run.add_artefact(PLAN, 0, stored | {"complete": session.standing.complete})
        else:
            deals, begun = range(plan.settings.deals), deals_begun(run)
            session.play(plan.fixtures(deals[:begun]), new=plan.fixtures(deals[begun:]))
        if not session.standing.complete:
            run.note_stop(session.standing.shortfall())
        return session.standing


def _play_suite(session: Session, plan: Plan, suite: Suite) -> None:
    """One agent after another, so that none shares a batch, a budget or the memory."""
    session.agent_pool.add(agent for agent in plan.agents if agent.name in suite.anchors)
    for agent in plan.agents:
        if agent.name not in suite.anchors:
            session.agent_pool.set_temporary([])
            session.agent_pool.set_temporary([agent])
            session.budget_for(agent)
            session.play(plan.of(agent.name).fixtures(range(max(map(plan.deals, plan.tables)))))


def _race(session: Session, plan: Plan) -> None:
    """Play rounds for the unsettled pairs. Results pick the pairs, so a resumed run repeats."""
    settings, standing = plan.settings, session.standing
    names = [agent.name for agent in plan.agents]
    races = {game: Race(names, settings.tolerance) for game in plan.games}
    dealt: Counter[tuple[GameInfo, tuple[str, str]]] = Counter()
    wanted = [(game, pair) for game, race in races.items() for pair in race.pairs]
    scheduled = 0
    while wanted:
        rounds = {}
        for game, pair in wanted:
            done = dealt[game, pair]
            dealt[game, pair] = min(settings.deals, done + Race.round_size(done))
            tables = [table for table in plan.tables[game.spec] if set(table) == set(pair)]
            deals = range(done, dealt[game, pair])
            rounds[game, pair] = list(schedule.fixtures(game.spec, tables, deals, settings.seed))
        session.play(fixture for fixtures in rounds.values() for fixture in fixtures)
        scheduled += sum(map(len, rounds.values()))
        if standing.outcomes.total() < scheduled:
            break
        for (game, pair), fixtures in rounds.items():
            races[game].add(pair, _deal_scores(session.run, game, pair[0], fixtures))
        wanted = [
            (game, pair)
            for game, race in races.items()
            for pair in race.open_pairs()
            if dealt[game, pair] < settings.deals
        ]
    standing.planned = scheduled
    standing.rankings = {game.spec: race.ranking() for game, race in races.items()}
    standing.open_pairs = {game.spec: race.open_pairs() for game, race in races.items()}


def _deal_scores(run: Run, game: GameInfo, agent: str, fixtures: list[Fixture]) -> list[float]:
    """The agent's score in each deal, which is NaN if a seating is void."""
    by_deal = defaultdict(list)
    for result in to_results(run.summaries([fixture.id for fixture in fixtures])):
        for first, _, score in duels(result, game.return_range):
            by_deal[result.deal].append(score if first == agent else 1 - score)
    return [fmean(scores) for scores in by_deal.values()]
