"""From matches to advantages: trajectories, their rewards, and the estimators."""
