"""Wordings: prompts that give the same facts in other words, for any game and any mode.

A wording is a template and an answer format, drawn from a set of phrases. There are two sets, which
share no phrase. Training draws from one, and a model is measured with the other. The game's own
text is the same in all wordings. The rules always come first, so that a game's prompts share their
beginning.
"""

from dataclasses import dataclass
from functools import cache
from itertools import permutations
from random import Random
from typing import TypeVar

from agents.prompts.formats import FormatName
from agents.prompts.options import PromptOptions, TemplateText

OptionsT = TypeVar("OptionsT", bound=PromptOptions)

MOST_UNSEEN = 100

_ORDERS = [*permutations(["position", "moves", "task"])]
# What follows the position is read again for each one, so half of the wordings end with it.
_ORDERS += [order for order in _ORDERS if order[-1] == "position"]
_FORMATS: tuple[FormatName, ...] = ("tag", "json", "tag", "boxed")
_DEFAULT_EVERY = 16


@dataclass(frozen=True, slots=True)
class Wording:
    """A template, or None for the default one, and the format in which it asks for an answer."""

    name: str
    prompt: TemplateText | None
    answer: FormatName = "tag"

    def applied_to(self, options: OptionsT) -> OptionsT:
        """`options` with this prompt. A format other than the default one stays as it is."""
        answer = self.answer if options.answer == "tag" else options.answer
        return options.model_copy(update={"prompt": self.prompt, "answer": answer})


class _Mix(TemplateText):
    """Several templates, among which the positions are divided.

    Positions that differ only in their last line get the same one, and so share most of a prompt.
    """

    others: tuple[str, ...]

    def text_for(self, position: str) -> str:
        texts, shared = (self.text, *self.others), position.rpartition("\n")[0] or position
        return Random(f"{len(self.text)} {shared}").choice(texts)


@dataclass(frozen=True, slots=True)
class _Phrases:
    """The ways to put each part of a prompt. An empty phrase leaves a part without a label."""

    systems: tuple[str, ...]
    rules: tuple[str, ...]
    positions: tuple[str, ...]
    moves: tuple[str, ...]
    separators: tuple[str, ...]
    tasks: tuple[str, ...]
    forms: tuple[str, ...]


_TRAINING = _Phrases(
    systems=(
        "",
        "",
        "You play games to win.",
        "Act as a careful player of games. Keep your answers short.",
        "You are taking part in a tournament.",
        "The user describes a game, and you make the moves.",
        "You are a strategist. Think about what the others can see and what they cannot.",
        "Follow the user's request exactly.",
        "I need a partner for a game tonight, and you are it!",
        "You are a friendly chatbot with a taste for puzzles, cards and board games.",
    ),
    rules=(
        "",
        "Here is the game.\n",
        "How to play: ",
        "# The game\n",
        "Read this first.\n",
        "Let's play. ",
        "GAME DESCRIPTION\n",
        "We are in the middle of a match that works like this:\n",
    ),
    positions=(
        "",
        "",
        "Now: ",
        "Current state:\n",
        "# Your view\n",
        "Here is where things stand.\n",
        "Observation: ",
        "So far, so good. ",
        "WHAT YOU SEE\n",
    ),
    moves=(
        "Legal moves: ",
        "Legal moves: ",
        "You can play: ",
        "Actions = ",
        "Pick from these: ",
        "# Allowed\n",
        "CHOICES ",
        "The game accepts ",
    ),
    separators=(", ", ", ", " or ", "; ", " / ", "\n"),
    tasks=(
        "What do you play?",
        "Your move.",
        "Name the best action.",
        "Decide now, and say nothing else.",
        "Go ahead!",
        "Tell me what you would do here.",
        "Output one action only.",
    ),
    forms=("Use the form", "Format:", "Write it like", "It must look like"),
)
_UNSEEN = _Phrases(
    systems=(
        "You are a helpful assistant.",
        "As a professional gambler, you never give away more than you must.",
        "This conversation is part of a study of decision making.",
        "Be concise and accurate.",
    ),
    rules=("Background\n", "These are the terms of play: ", "[Instructions]\n", "To recap: "),
    positions=("Situation: ", "[Status]\n", "At this moment:\n", "Facts known to you - "),
    moves=("Available: ", "[Menu]\n", "One of the following is required: ", "Valid responses are "),
    separators=(" | ", " - ", ",\n"),
    tasks=(
        "Which one will it be?",
        "Select an option.",
        "Please submit a decision.",
        "Respond with a single choice.",
    ),
    forms=("Expected pattern:", "Present it as"),
)


@cache
def training_wording(number: int, seed: int, templates: int = 1) -> Wording:
    """One of a run's wordings. The default prompt is among them, since checkpoints play with it.

    A step with many updates needs as many `templates`, or the model would fit itself to one.
    """
    name = f"training {number + 1}"
    if number % _DEFAULT_EVERY == 0:
        return Wording(name, None)
    rng = Random(f"{seed} {name}")
    first, *others = (_template(_TRAINING, rng) for _ in range(templates))
    return Wording(name, _Mix(text=first, others=tuple(others)), _FORMATS[number % len(_FORMATS)])


def unseen_wordings(count: int) -> list[Wording]:
    """The first `count` of a fixed list of wordings, which no training draws."""
    wordings = [
        Wording(name, PromptOptions.model_validate({"prompt": name}).prompt)
        for name in ("brief", "expert")
    ]
    for number in range(len(wordings), count):
        name, answer = f"unseen {number + 1}", _FORMATS[(number + 1) % len(_FORMATS)]
        wordings.append(Wording(name, TemplateText(text=_template(_UNSEEN, Random(name))), answer))
    return wordings[:count]


def _template(phrases: _Phrases, rng: Random) -> str:
    gap = rng.choice(["\n", "\n\n"])
    system, rules = rng.choice(phrases.systems), rng.choice(phrases.rules) + "{{ rules }}"
    if rng.random() < 0.25:
        system, rules = f"{system}\n\n{rules}", ""
    parts = {
        "position": rng.choice(phrases.positions) + "{{ text }}" + gap,
        "moves": _if("move_list", _move_list(phrases, rng) + gap),
        "task": _task(phrases, rng) + gap,
    }
    lines = [
        "{% call system() %}" + system + "{% endcall %}" if system else "",
        _if("first", rules + gap) if rules else "",
        _if("notes", "Your notes:\n{{ notes }}" + gap),
        *(parts[part] for part in rng.choice(_ORDERS)),
    ]
    return "".join(lines)


def _if(condition: str, text: str) -> str:
    return "{% if " + condition + " %}\n" + text + "{% endif %}\n"


def _move_list(phrases: _Phrases, rng: Random) -> str:
    """The moves, turned round by some places and perhaps reversed."""
    cut = f"{rng.randrange(60)} % (legal_moves | length)"
    moves = f"(legal_moves[{cut}:] + legal_moves[:{cut}])" + rng.choice(["", " | reverse"])
    separator = rng.choice(phrases.separators)
    # Where a move holds the separator, only lines tell the moves apart.
    between = f"'\\n' if {separator!r} in legal_moves | join('') else {separator!r}"
    return rng.choice(phrases.moves) + "{{ " + f"{moves} | join({between})" + " }}"


def _task(phrases: _Phrases, rng: Random) -> str:
    """A model that writes always gets the usual instructions, which cover talk and notes."""
    task, form = rng.choice(phrases.tasks), f" {rng.choice(phrases.forms)} "
    choosing = f"{task!r} ~ ({form!r} ~ answer('MOVE') if answer('MOVE') != 'MOVE' else '')"
    writing = f"{task!r} ~ ' ' ~ instructions"
    if phrases is _TRAINING and rng.random() < 0.25:
        return "{{ instructions }}"
    return "{{ " + f"{choosing} if mode == 'choose' else {writing}" + " }}"
