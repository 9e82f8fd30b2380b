"""How often a leaderboard tells identical agents apart.

Each seed plays one round robin of the most agents and deals, and stores nothing. A smaller
tournament with that seed is exactly its first agents and deals, so it is not played again.
"""

from collections import Counter
from collections.abc import Iterable, Sequence

import agents
import games
from arena.engine.runner import play_in_order
from arena.jobs import schedule
from arena.records import Match
from arena.standings.game_board import GameBoard
from arena.standings.pooling import Played
from ratings.ranking import Place

SEEDS, AGENTS = 200, (3, 7)
# In both games all the luck lies in the agents' samples. One throw is quick enough for 100 deals.
DEALS = {"rock_paper_scissors,throws=1": (5, 20, 100), "tic_tac_toe": (5, 20)}


def round_robin(game: str, size: int, deals: int, seed: int) -> list[Match]:
    """The matches of `size` random agents, named from 0."""
    names = [str(number) for number in range(size)]
    tables = schedule.round_robin(games.info(game), names)
    fixtures = schedule.fixtures(game, tables, range(deals), seed)
    players = dict.fromkeys(names, agents.make("random"))
    return play_in_order(schedule.with_table_streams(fixtures, names), players)


def ranking(matches: Sequence[Match], size: int, deals: int) -> list[Place]:
    """The leaderboard's ranking of the first `size` agents in the first `deals` deals."""
    rated = [m for m in matches if m.deal < deals and max(map(int, m.seats)) < size]
    (places,) = GameBoard(games.info(rated[0].game), Played(rated, rated)).rankings
    return places


def tells_apart(places: Sequence[Place]) -> bool:
    """Whether any agent is called ahead of the next, or has any rank ruled out."""
    return any(p.ahead_of_next or p.rank_interval != (1, len(places)) for p in places)


def told_apart(
    tournaments: Iterable[Sequence[Match]], sizes: Sequence[int], lengths: Sequence[int]
) -> Counter[tuple[int, int]]:
    """For each number of agents and of deals, how many of the tournaments tell some apart."""
    counts: Counter[tuple[int, int]] = Counter()
    for matches in tournaments:
        for size in sizes:
            for deals in lengths:
                counts[size, deals] += tells_apart(ranking(matches, size, deals))
    return counts


if __name__ == "__main__":
    for game, lengths in DEALS.items():
        played = (round_robin(game, max(AGENTS), max(lengths), seed) for seed in range(SEEDS))
        for (size, deals), count in told_apart(played, AGENTS, lengths).items():
            print(f"{game}, {size} agents, {deals} deals: told apart in {count} of {SEEDS} runs")
