"""How often the 95% intervals on Elo ratings hold the truth."""

from benchmarks.simulation import coverage

print(f"1,000 tournaments of 6 agents and 100 correlated deals: {coverage(1000):.1%} covered")
