"""A sampler of your own. Try: --set sampler=py:examples/sampler.py:FavourLongGames"""

from selfplay import Sampler


class FavourLongGames(Sampler):
    """Drops some deals of the games whose matches were shortest at the last step."""

    least_share: float = 0.25  # A field is a key of the recipe.

    def observe(self, matches):
        # Checkpoints keep `state`, so it holds plain data and not the matches.
        for game in {match.game for match in matches}:
            self.state[game] = max(len(match.turns) for match in matches if match.game == game)

    def fixtures(self, fresh, rng):
        longest = max(self.state.values(), default=1)
        draws = {fixture.deal: rng.random() for fixture in fresh}
        shares = {game: max(self.least_share, n / longest) for game, n in self.state.items()}
        return [f for f in fresh if draws[f.deal] < shares.get(f.game, 1)] or fresh
