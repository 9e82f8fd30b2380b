"""The requests to a small reflector, which ask little in one reply.

A reflection shows a good and a bad match, and takes one of the operations that are possible. A
request begins with the part that never changes, which a local model reads once for a whole batch.
"""

from collections.abc import Sequence
from dataclasses import replace
from random import Random

from arena.records import Match
from selfplay.evolution.asking import Question, UnusableReply, is_copied, read_proposal
from selfplay.evolution.decisive_matches import decisive_groups, describe, distinct_to_the_player
from selfplay.evolution.memory import Insight, Operation, is_repeat, read_operations, words
from selfplay.evolution.population import Child

_MATCHES_SHOWN, _INSIGHTS_SHOWN, _FEWEST_WORDS = 2, 3, 3
_EXAMPLE = "If your rook is attacked, move it away."
_TASK = (
    "Read the matches below. Then reply with one line of advice that says which move to play in "
    f"which situation. In chess, a reply could be:\nADD: {_EXAMPLE}"
)
_CORRECTING = (
    "If a numbered insight is wrong, you may begin with EDIT, its number and a colon to replace "
    "it, or reply with REMOVE and its number."
)
_REMINDER = 'Write one short sentence of new advice for this game. Begin with "ADD:".'
_COACHING = "Tell the player which move to play in which situation."
_BRIEFLY = "Write one or two short sentences of advice, under 30 words in all, and nothing else."


def reflections(
    rules: str, matches: Sequence[Match], memory: Sequence[Insight], count: int, rng: Random
) -> list[Question[list[Operation]]]:
    """Up to `count` questions, each about other matches."""
    groups = decisive_groups(distinct_to_the_player(matches), count, _MATCHES_SHOWN, rng)
    return [_reflection(rules, group, memory, rng) for group in groups]


def proposal(rules: str, child: Child) -> Question[str]:
    opening = f"You are coaching a player of this game:\n{rules}\n\n{_COACHING}"
    earlier = [parent.text for parent in child.parents if parent.text]
    if child.prompt.origin == "memory":
        earlier += child.prompt.insights
    task = "Build on this advice:" if earlier else f"The player's style is: {child.style}."

    def read(reply: str) -> str:
        text = read_proposal(reply)
        # To keep a parent's text is allowed, since the new prompt has other insights.
        if is_copied(text, f"{opening}\n{task}\n{_BRIEFLY}"):
            raise UnusableReply("It only copied words from above.")
        return text

    return Question("\n".join([f"{opening} {task}", *earlier]), read, _BRIEFLY)


def _reflection(
    rules: str, matches: Sequence[Match], memory: Sequence[Insight], rng: Random
) -> Question[list[Operation]]:
    described = describe(matches)
    shown = _nearest(memory, described, rng)
    parts = [f"You are studying a game, to play it better. The rules:\n{rules}", _TASK]
    if shown:
        listed = (f"{number}. {memory[at].text}" for number, at in enumerate(shown, start=1))
        parts += [_CORRECTING, "\n".join(["Insights so far:", *listed])]
    text = "\n\n".join([*parts, described])

    def read(reply: str) -> list[Operation]:
        operations = read_operations(reply, len(shown), tuple(match.id for match in matches))
        if not operations:
            raise UnusableReply('It did not begin with "ADD:".')
        if len(operations) > 1:
            raise UnusableReply(f"It had {len(operations)} operations, and only one is allowed.")
        (operation,) = operations
        if operation.kind != "remove":
            _check_advice(operation.text, f"{text}\n{_REMINDER}")
        if operation.kind != "add":  # The reply numbers the insights shown, and not the memory.
            operation = replace(operation, number=shown[operation.number - 1] + 1)
        return [operation]

    return Question(text, read, _REMINDER)


def _nearest(memory: Sequence[Insight], described: str, rng: Random) -> list[int]:
    """The places of the insights that have most of their words in the matches. Ties are drawn."""
    seen = words(described)

    def share(at: int) -> float:
        own = words(memory[at].text)
        return len(own & seen) / max(len(own), 1)

    shuffled = rng.sample(range(len(memory)), len(memory))
    return sorted(sorted(shuffled, key=share, reverse=True)[:_INSIGHTS_SHOWN])


def _check_advice(advice: str, request: str) -> None:
    if is_repeat(_EXAMPLE, advice):
        raise UnusableReply("It copied the example, which is about another game.")
    if is_copied(advice, request):
        raise UnusableReply("It only copied words from above.")
    # Scripts such as Chinese put no spaces between words, so their words cannot be counted.
    if advice.isascii() and len(advice.split()) < _FEWEST_WORDS:
        raise UnusableReply("Its advice was not a whole sentence.")
