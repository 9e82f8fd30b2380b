"""Writing replies and learning from them, beside plain transformers: one model, all in float32.

Each side runs in turn in a process of its own, after a warm-up on another game. With `--vllm`, a
server that you have started on this machine with the same model writes the same replies.
"""

import argparse
import uuid
from collections.abc import Callable
from functools import partial

import openai

import agents
from arena.engine.referee import Limits
from arena.records import Turn
from benchmarks.metering import Cost, apart, arithmetic_limit, linear_weights, metered, report
from benchmarks.plain_transformers import BATCH, Plain
from selfplay.credit.trajectories import Trajectory
from selfplay.learning.learner import Learner
from selfplay.learning.options import LearnerOptions, PolicyOptions
from selfplay.learning.policy import Policy
from selfplay.losses.segments import Experience
from selfplay.losses.terms import LossSum, PolicyGradient
from tests.support import REAL_MODEL, self_play

GAMES, WARM_UP_GAME = ("kuhn_poker", "tic_tac_toe,opening=2"), "leduc_poker"


def first_turns(agent: agents.Agent, game: str) -> list[Turn]:
    """One turn of each match, since the untrained model seldom writes a legal move."""
    return [m.turns[0] for m in self_play(game, agent, BATCH, Limits(retries=0, max_turns=1))]


def our_writer(tokens: int) -> agents.Agent:
    return agents.make(f"hf:{REAL_MODEL},mode=reply,max_tokens={tokens},device=cpu")


def warm_up_turns() -> Cost:
    return Cost(turns=first_turns(our_writer(32), WARM_UP_GAME))


def our_replies(game: str, tokens: int) -> Cost:
    warm, agent = our_writer(32), our_writer(tokens)  # They share their weights, and no cache.
    first_turns(warm, WARM_UP_GAME)
    with metered() as cost:
        cost.turns = first_turns(agent, game)
    written = sum(len(turn.reply.tokens) for turn in cost.turns)
    head = agent.model.network.get_output_embeddings()
    products = linear_weights(agent.scorer.decoder) * cost.tokens + linear_weights(head) * written
    peak = arithmetic_limit()
    share = 2 * products / cost.seconds / peak
    print(f"{written:,} tokens written, at {share:.0%} of {peak / 1e9:.0f} GFLOP/s", flush=True)
    return cost


def after_warm_up(
    work: Callable[[list[Turn]], object], warm: list[Turn], turns: list[Turn]
) -> Cost:
    work(warm)
    with metered() as cost:
        work(turns)
    return cost


def plain_replies(warm: list[Turn], turns: list[Turn], tokens: int) -> Cost:
    plain = Plain(REAL_MODEL, adapted=False)
    plain.generate([turn.prompt for turn in warm[:8]], 8)
    with metered() as cost:
        plain.generate([turn.prompt for turn in turns], tokens)
    return cost


def vllm_replies(url: str, warm: list[Turn], turns: list[Turn], tokens: int) -> Cost:
    """One request with every prompt. A new salt keeps it from finding an earlier run's prompts."""
    client = openai.OpenAI(base_url=url, api_key="none", timeout=3600, max_retries=0)
    complete = partial(client.completions.create, model=REAL_MODEL, temperature=1, top_p=1)
    for some, limit in ((warm, 32), (turns, tokens)):
        salt = {"cache_salt": uuid.uuid4().hex}
        with metered() as cost:
            prompts = [turn.prompt for turn in some]
            usage = complete(prompt=prompts, max_tokens=limit, logprobs=0, extra_body=salt).usage
    cost.tokens = usage.completion_tokens
    return cost


def our_learning(warm: list[Turn], turns: list[Turn]) -> Cost:
    loss, policy = LossSum([PolicyGradient()]), Policy(PolicyOptions(mode="reply", device="cpu"))
    learner = Learner(policy, LearnerOptions())

    def update(some: list[Turn]) -> None:
        experience = Experience([Trajectory("", 0, "", 1, [], some)], [[[1.0]] * len(some)])
        learner.update(loss, [loss.batch(experience, learner)], [1e-5], step=1)

    return after_warm_up(update, warm, turns)


def plain_learning(warm: list[Turn], turns: list[Turn]) -> Cost:
    plain = Plain(REAL_MODEL)

    def update(some: list[Turn]) -> None:
        plain.learn([turn.prompt for turn in some], [turn.reply.tokens for turn in some])

    return after_warm_up(update, warm[:8], turns)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tokens", type=int, default=32, help="the longest reply")
    parser.add_argument("--vllm", metavar="URL", help="such as http://127.0.0.1:8000/v1")
    parser.add_argument("--no-learning", action="store_true")
    options = parser.parse_args()
    warm, tokens = apart(warm_up_turns).turns, options.tokens
    for game in GAMES:
        ours = apart(our_replies, game, tokens)
        turns = ours.turns
        report(f"replies, {game}", ours, apart(plain_replies, warm, turns, tokens), turns)
        if options.vllm:
            served = vllm_replies(options.vllm, warm, turns, tokens)
            print(
                f"vLLM, {game}: we are {served.seconds / ours.seconds:.2f} times as fast; "
                f"it wrote {served.tokens:,} tokens in {served.seconds:.1f} s",
                flush=True,
            )
        if not options.no_learning:
            learned = apart(our_learning, warm, turns), apart(plain_learning, warm, turns)
            report(f"learning, {game}", *learned, turns)


if __name__ == "__main__":
    main()
