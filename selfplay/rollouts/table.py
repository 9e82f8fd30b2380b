"""The samplers by name."""

from selfplay.rollouts.samplers import FreshDeals, Sampler

SAMPLERS: dict[str, type[Sampler]] = {"fresh": FreshDeals}
