"""Signs in a step's metrics that training is going wrong, for the terminal and the viewer."""

from collections.abc import Iterator, Mapping

GAP = "log-probability gap"
_COLLAPSED_ENTROPY, _MOSTLY_INVALID, _LARGE_GAP = 0.02, 0.9, 0.05
_COLLAPSED_STEPS = 5
"""Early play swings, and is sure of one move for a step or two."""


def problems(by_step: Mapping[int, Mapping[str, float]], step: int) -> Iterator[str]:
    """Each problem of a step, in words that follow "at step N"."""
    metrics, lately = by_step[step], range(max(1, step - _COLLAPSED_STEPS + 1), step + 1)
    entropies = [by_step.get(each, {}).get("entropy", 1) for each in lately]
    if max(entropies, default=1) < _COLLAPSED_ENTROPY:
        yield (
            "the policy has collapsed: it nearly always gives the same answer. Unless that is "
            "the best play, raise entropy_start or kl_weight, or lower learning_rate."
        )
    if metrics.get("invalid rate", 0) > _MOSTLY_INVALID:
        yield (
            "nearly every reply is invalid, so there is little to learn from. Try a "
            "warm_start, or a higher max_tokens if replies are cut off."
        )
    if metrics.get(GAP, 0) > _LARGE_GAP:
        yield (
            f"the server's log-probabilities are more than {_LARGE_GAP} a token from the "
            "learner's, which capped importance weights correct only in part. Serve the model "
            "unquantised and in the learner's dtype, and train with whitening=0."
        )
