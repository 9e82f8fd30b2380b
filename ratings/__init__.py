"""Statistics on plain results. It knows no game and no agent."""

from ratings.elo import bradley_terry
from ratings.nash import nash_average, nash_average_over_games
from ratings.race import Race
from ratings.ranking import rank
from ratings.resampling import Estimate
from ratings.results import Result
from ratings.scores import cross_play, head_to_head, joint_returns, mean_returns, role_win_rates
from ratings.skill import Skill, overall_skill, trueskill

__all__ = [
    "Estimate",
    "Race",
    "Result",
    "Skill",
    "bradley_terry",
    "cross_play",
    "head_to_head",
    "joint_returns",
    "mean_returns",
    "nash_average",
    "nash_average_over_games",
    "overall_skill",
    "rank",
    "role_win_rates",
    "trueskill",
]
