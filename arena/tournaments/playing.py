"""Plays what a run still lacks of a plan."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from statistics import fmean

from agents import Agent
from arena import schedule
from arena.records import Fixture
from arena.results import to_results, whole_deals
from arena.runner import play_matches
from arena.store import RunWriter
from arena.store.journal import Journal
from arena.tournaments.continuation import check_continues, enter_plan
from arena.tournaments.plan import Plan
from games import GameInfo
from ratings import Race
from ratings.results import duels


@dataclass
class Standing:
    """How far a tournament has come. It counts earlier calls on the same run too."""

    planned: int
    outcomes: Counter[str] = field(default_factory=Counter)
    cost: float = 0.0
    tokens: int = 0
    first_void: str | None = None
    """Why the first void match of this call is void."""
    rankings: dict[str, list[str]] = field(default_factory=dict)
    """For an adaptive schedule, each game's agents with the best first."""
    open_pairs: dict[str, list[tuple[str, str]]] = field(default_factory=dict)
    """For an adaptive schedule, the neighbours that are not settled."""

    @property
    def complete(self) -> bool:
        return self.outcomes.total() - self.outcomes["void"] == self.planned

    def shortfall(self) -> str:
        """What is missing, and how to get it."""
        parts = []
        if unplayed := self.planned - self.outcomes.total():
            parts.append(
                f"the budget is spent ({self.tokens:,} tokens, cost {self.cost:.4f}) with "
                f"{unplayed:,} matches to go. Run again with a higher limit to continue."
            )
        if void := self.outcomes["void"]:
            example = f", the first through {self.first_void}" if self.first_void else ""
            parts.append(
                f"{void:,} matches are void{example}. Running again replays those that a server "
                "failed; add --retry-void for the others."
            )
        return " ".join(parts)


Progress = Callable[[Standing], None]


def play_plan(plan: Plan, out: str | Path, progress: Progress | None = None) -> Standing:
    with RunWriter(out) as run:
        check_continues(run, plan)
        agents = {entrant.name: entrant.build() for entrant in plan.agents}
        session = _Session(run, enter_plan(run, plan), agents, progress)
        if any(entrant.settings.reply_limit for entrant in plan.agents):
            run.set_room_aside()
        if plan.settings.schedule == "adaptive":
            session.race()
        else:
            session.play(session.plan.fixtures())
        return session.standing


class _Session:
    def __init__(
        self, run: RunWriter, plan: Plan, agents: dict[str, Agent], progress: Progress | None
    ) -> None:
        self.run, self.plan, self.agents, self.progress = run, plan, agents, progress
        self.journal = Journal(run, plan.agents, plan.settings.max_cost, plan.settings.max_tokens)
        self.standing = Standing(sum(map(plan.match_count, plan.tables)))

    def play(self, fixtures: Iterable[Fixture]) -> None:
        standing, missing = self.standing, self.missing(fixtures)
        with closing(play_matches(missing, self.agents, self.plan.limits, self.journal)) as ended:
            for matches in ended:
                self.run.add_matches(matches)
                standing.outcomes.update(match.outcome for match in matches)
                reasons = (match.reason for match in matches if match.outcome == "void")
                standing.first_void = standing.first_void or next(reasons, None)
                self.report()
        for _ in missing:  # Count what is stored beyond the point at which the budget ran out.
            pass
        self.report()

    def missing(self, fixtures: Iterable[Fixture]) -> Iterator[Fixture]:
        for fixture in fixtures:
            with self.run.thread_lock:
                outcome, fault = self.run.ending(fixture.id) or (None, None)
            if outcome is None or fault == "server" or (fault and self.plan.settings.retry_void):
                yield fixture
            else:
                self.standing.outcomes[outcome] += 1

    def report(self) -> None:
        self.standing.cost, self.standing.tokens = self.journal.cost, self.journal.tokens
        if self.progress:
            self.progress(self.standing)

    def race(self) -> None:
        """Rounds for the open pairs. Results decide them, so a resumed run repeats them."""
        settings, standing = self.plan.settings, self.standing
        names = [agent.name for agent in self.plan.agents]
        races = {game: Race(names, settings.tolerance) for game in self.plan.games}
        dealt: Counter[tuple[GameInfo, tuple[str, str]]] = Counter()
        wanted = [(game, pair) for game, race in races.items() for pair in race.pairs]
        scheduled = 0
        while wanted:
            rounds = {}
            for game, pair in wanted:
                done = dealt[game, pair]
                dealt[game, pair] = min(settings.deals, done + Race.round_size(done))
                tables = [t for t in self.plan.tables[game.spec] if set(t) == set(pair)]
                deals = range(done, dealt[game, pair])
                rounds[game, pair] = list(
                    schedule.fixtures(game.spec, tables, deals, settings.seed)
                )
            self.play(fixture for fixtures in rounds.values() for fixture in fixtures)
            scheduled += sum(map(len, rounds.values()))
            if standing.outcomes.total() < scheduled:
                break
            for (game, pair), fixtures in rounds.items():
                races[game].add(pair, self.deal_scores(game, pair[0], fixtures))
            wanted = [
                (game, pair)
                for game, race in races.items()
                for pair in race.open_pairs()
                if dealt[game, pair] < settings.deals
            ]
        standing.planned = scheduled
        standing.rankings = {game.spec: race.ranking() for game, race in races.items()}
        standing.open_pairs = {game.spec: race.open_pairs() for game, race in races.items()}

    def deal_scores(self, game: GameInfo, agent: str, fixtures: list[Fixture]) -> list[float]:
        by_deal = defaultdict(list)
        for result in to_results(whole_deals(self.run.summaries([f.id for f in fixtures]))):
            for first, _, score in duels(result, game.return_range):
                by_deal[result.deal].append(score if first == agent else 1 - score)
        return [fmean(scores) for scores in by_deal.values()]
