"""The default requests to the reflector, which ask much of a model in one reply.

A reflection shows 4 matches and the whole memory, and takes up to 5 operations. Stopped runs
find their paid replies by the text of these requests, so no word here may change.
"""

from collections.abc import Sequence
from random import Random

from arena.records import Match
from selfplay.evolution.asking import Question, UnusableReply, read_proposal
from selfplay.evolution.decisive_matches import decisive_groups, describe
from selfplay.evolution.memory import Insight, Operation, plain_lines, read_operations
from selfplay.evolution.population import Child

_MATCHES_SHOWN, _MOST_OPERATIONS = 4, 5


def reflections(
    rules: str, matches: Sequence[Match], memory: Sequence[Insight], count: int, rng: Random
) -> list[Question[list[Operation]]]:
    groups = decisive_groups(matches, count, _MATCHES_SHOWN, rng)
    return [_reflection(rules, group, memory) for group in groups]


def proposal(rules: str, child: Child) -> Question[str]:
    shown = "\n\n".join(
        f"Instructions {letter}:\n{parent.text or '(none)'}"
        for letter, parent in zip("AB", child.parents, strict=False)
    )
    listed = "\n".join(f"- {insight}" for insight in child.prompt.insights)
    task = {
        "random": f"Write instructions for a player who is {child.style}.",
        "crossover": f"{shown}\n\nBoth did well. Combine the best of them in new instructions.",
        "memory": f"{shown}\n\nInsights from matches:\n{listed}\n\nWork them in.",
    }[child.prompt.origin]
    text = (
        f"You are coaching a player of this game:\n{rules}\n\n{task} Reply with the "
        "instructions alone, in under 100 words. Leave out how to format a move."
    )
    return Question(text, read_proposal)


def _reflection(
    rules: str, matches: Sequence[Match], memory: Sequence[Insight]
) -> Question[list[Operation]]:
    listed = [f"{number}. {insight.text}" for number, insight in enumerate(memory, start=1)]
    parts = [
        f"You are studying your own matches of a game, to play it better. The rules:\n{rules}",
        describe(matches),
        "Your insights so far:\n" + "\n".join(listed or ["(none yet)"]),
        "What do these matches teach? An insight is one sentence of advice for later matches, "
        "under 300 characters. Correct or remove one that they contradict. Reply "
        "with at most 5 lines of these forms, or with the word NONE:\n"
        "ADD: insight\nEDIT number: insight\nREMOVE number",
    ]

    def read(reply: str) -> list[Operation]:
        operations = read_operations(reply, len(memory), tuple(match.id for match in matches))
        says_none = any(line.lower() in ("none", "none.") for line in plain_lines(reply))
        if len(operations) > _MOST_OPERATIONS or not (operations or says_none):
            raise UnusableReply("It had no operation, or too many.")
        return operations

    return Question("\n\n".join(parts), read)
