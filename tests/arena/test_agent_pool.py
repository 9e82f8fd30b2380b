"""The order in which a job's agents are served."""

import pytest

from arena.cluster.placement import Placement
from arena.engine.referee import Limits
from arena.jobs.agent_pool import AgentPool
from arena.jobs.entrants import enter


class RecordingWorkers:
    """Stands in for Ray's workers, and notes the agents that they are sent."""

    def open_pools(self, specs, *_):
        self.names = [spec.name for spec in specs]
        return []


@pytest.mark.parametrize("workers", [1, 2])
@pytest.mark.parametrize("earlier", [[], ["old"], ["old", "gone", "policy"]])
def test_the_order_of_agents_does_not_depend_on_earlier_calls(workers, earlier):
    pool = AgentPool(Placement(workers=workers), ["kuhn_poker"])
    pool._workers = recorded = RecordingWorkers()
    pool.add([enter("random", "fixed")])
    pool.set_temporary([enter("random", name) for name in earlier])
    built = pool.agents.get("old")
    pool.set_temporary([enter("random", name) for name in ("policy", "new", "old")])
    assert list(pool.play([], Limits())) == []
    served = recorded.names if workers > 1 else list(pool.agents)
    assert served == ["fixed", "policy", "new", "old"]
    assert built is None or pool.agents["old"] is built
