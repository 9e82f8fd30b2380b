"""A loss term of your own. Try: --set terms=py:examples/term.py:Sureness"""

from selfplay import Term


class Sureness(Term):
    """Charges for the probability of the likeliest move."""

    sureness_weight: float = 0.1  # A field is a key of the recipe.

    def loss(self, segment, scores):
        sureness = scores.log_p.max().exp()
        self.log("sureness", sureness, weight=segment.share)
        return self.sureness_weight * sureness
