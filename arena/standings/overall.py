"""The table across the competitive games, each with equal weight.

The agents that have played every game are the reference. Any other agent gets the place among them
that it has in the games that it did play, so an unplayed game neither lowers nor raises it.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

import ratings
from arena.standings.game_board import GameBoard
from ratings.resampling import Floats, bounded

# A rating is an array here. Its two rows are the lower and the upper bound, its first column is
# the value, and the others are the resamples.


def overall_rows(boards: Mapping[str, GameBoard]) -> list[dict[str, Any]]:
    """The rows, best first. There are none if no agent is rated in every game."""
    if not (reference := _reference(boards)):
        return []
    # Games are dealt independently, so their resamples are paired off at different offsets.
    scales = {
        game: _scale(board, reference, offset)
        for offset, (game, board) in enumerate(boards.items())
    }

    def mean(agent: str, games: list[str]) -> Floats:
        return np.mean([scales[game][agent] for game in games], axis=0)

    overall = np.array([mean(agent, list(boards)) for agent in reference])
    nash = ratings.nash_average_over_games(
        {game: {a: b.elo.ratings[a].value for a in reference} for game, b in boards.items()}
    )
    rows: list[dict[str, Any]] = []
    for agent in dict.fromkeys(agent for scale in scales.values() for agent in scale):
        games = [game for game in boards if agent in scales[game]]
        rating = mean(agent, games)
        if agent not in reference:
            rating = _equated(rating, np.array([mean(a, games) for a in reference]), overall)
        # A game in which all its deals are open could have given it any rating.
        entered = [b for b in boards.values() if agent in b.conduct]
        deals = min(b.means[agent].deals if agent in b.means else 0 for b in entered)
        elo = bounded(rating[0, 0], rating[0, 1:], rating[1, 1:], deals)
        skill = ratings.overall_skill([boards[game].skills for game in games])[agent]
        rows.append(
            {
                "agent": agent,
                "games": len(games),
                "elo": elo.value,
                "elo_interval": elo.interval,
                "mu": skill.mu,
                "sigma": skill.sigma,
                "conservative": skill.conservative,
                "nash": nash and nash.ratings.get(agent),
            }
        )
    return sorted(rows, key=lambda row: -row["elo"])


def overall_notes(boards: Mapping[str, GameBoard], rows: list[dict[str, Any]]) -> Iterator[str]:
    listed = {row["agent"] for row in rows}
    rated = dict.fromkeys(agent for board in boards.values() for agent in board.elo.ratings)
    if not rows:
        yield "No agent is rated in every competitive game, so there is no overall table."
    elif apart := [agent for agent in rated if agent not in listed]:
        yield f"The overall table leaves out those that never met its agents: {', '.join(apart)}."


def _reference(boards: Mapping[str, GameBoard]) -> list[str]:
    """The most agents that every game puts on one scale."""
    groups: dict[str, list[int]] = defaultdict(list)
    for board in boards.values():
        for number, group in enumerate(board.elo.groups):
            for agent in group:
                groups[agent].append(number)
    linked: dict[tuple[int, ...], list[str]] = defaultdict(list)
    for agent, numbers in groups.items():
        if len(numbers) == len(boards):
            linked[tuple(numbers)].append(agent)
    return max(linked.values(), key=len, default=[])


def _scale(board: GameBoard, reference: list[str], offset: int) -> dict[str, Floats]:
    """The ratings of the agents that a game links to the reference, whose mean becomes 0."""
    scale = {}
    for agent in next(group for group in board.elo.groups if reference[0] in group):
        elo = board.elo.ratings[agent]
        scale[agent] = np.insert(np.roll(elo.bounds, offset, axis=1), 0, elo.value, axis=1)
    # A group's ratings add up to 0, so what the others have is what the reference lacks.
    others = sum(rating for agent, rating in scale.items() if agent not in reference)
    return {agent: rating + others / len(reference) for agent, rating in scale.items()}


def _equated(own: Floats, in_its_games: Floats, in_all_games: Floats) -> Floats:
    """A rating that stands among the reference's in all games as `own` does in its games."""
    # Its lower bound is where it stands if the reference did its best in those games.
    before, after = np.sort(in_its_games[:, ::-1], axis=0), np.sort(in_all_games, axis=0)
    equated = own.copy()
    for at in np.ndindex(own.shape):
        steps = before[:, *at]
        equated[at] += np.interp(own[at], steps, after[:, *at] - steps)
    return equated
