"""The good side's win rate among scripted bots. AvalonBench reports 38.2%."""

import agents
from arena.engine.runner import play_matches
from arena.jobs import schedule

MATCHES = 20_000

fixtures = schedule.fixtures("avalon,talk=false", [("bot",) * 5], range(MATCHES), 0)
ended = play_matches(fixtures, {"bot": agents.make("scripted")}, in_flight=16)
rate = sum(m.returns[m.sides.index("good")] > 0 for matches in ended for m in matches) / MATCHES
print(f"good wins {rate:.1%} ± {1.96 * (rate * (1 - rate) / MATCHES) ** 0.5:.1%} of {MATCHES:,}")
