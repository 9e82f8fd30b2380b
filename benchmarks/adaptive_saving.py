"""Matches that the adaptive schedule and round robin take under one stopping rule."""

from statistics import fmean

from benchmarks.simulation import ADAPTIVE_FIELD, matches_to_settle

SEEDS = range(50)

means = []
for name, adaptive in (("adaptive", True), ("round robin", False)):
    runs = [matches_to_settle(ADAPTIVE_FIELD, seed, adaptive) for seed in SEEDS]
    right = sum(order == sorted(ADAPTIVE_FIELD, reverse=True) for _, order in runs)
    means.append(fmean(matches for matches, _ in runs))
    print(f"{name}: {means[-1]:,.0f} matches on average, true order in {right} of {len(runs)}")
print(f"ratio: {means[0] / means[1]:.2f}")
