"""Reads a free-text action from a reply.

Other players may see the text, and what a model writes around its answer is private. So only
an explicit answer counts, and never the reply as a whole.
"""

import json
import re

from agents.replies.boxes import box_pattern, without_text_commands
from agents.replies.thinking import NOT_JUST_MENTIONED, split_speech
from agents.replies.wording import DECORATION, RETRACTION, Mention

_EXPLICIT = re.compile(
    rf"""
      <(?P<tag>answer|move|action)>{NOT_JUST_MENTIONED}
        (?P<tagged>(?:(?!</?(?:answer|move|action)>).)*+) (?P<closed></(?P=tag)>)?
    | {box_pattern()}
    | "(?:final_)?(?:answer|move|action)"\s{{0,9}}:\s{{0,9}}
        (?P<field>"(?:[^"\\\n]|\\["\\/bfnrt]|\\u[0-9a-f]{{4}})*+"|-?\d[\d.]*+)
    """,
    re.IGNORECASE | re.VERBOSE | re.DOTALL,
)
# TextArena's notation: "[4]", "[Bid 0: 5] [Bid 1: 9]", "[Propose] $1.20".
_COMMAND = r"\[(?:[^\[\]\n]|\[[^\[\]\n]*+\])++\]"
_FINAL_BRACKETS = re.compile(
    rf"(?<![\w\]\[]){_COMMAND}(?: ?{_COMMAND})*+(?: \$?\d+(?:\.\d+)?| [A-Z]{{2,20}})?$"
)
_BRACKETS_REACH = 400
_IN_BRACKETS = re.compile(r"\[([^\[\]]*)\]")
_NUMBER_WORD_OR_SIGN = re.compile(r"\d+(?:\.\d+)?|[^\W\d]+|[^\s,:]")


def read_text(reply: str) -> str | None:
    """The last explicit answer outside thinking and speech, unless it is taken back.

    That is a tag, a box or a JSON field; failing those, square brackets that end the reply.
    """
    visible = split_speech(reply)[1]
    answers = list(_EXPLICIT.finditer(visible))
    if not answers:
        return _final_brackets(visible)
    last = answers[-1]
    if RETRACTION.search(visible[last.end() :]):
        return None
    if last["tag"]:
        # Without its closing tag, nothing says where the answer ends and private text begins.
        return last["tagged"].strip() if last["closed"] else None
    if last["field"]:
        return _field_text(last["field"])
    return without_text_commands(last["boxed"]).strip()


def spelling_free(action: str) -> tuple[str, ...]:
    """An action's words, numbers and signs, whatever its case, separators and outer brackets.

    So `[Bid: 1, 3]` and `bid 1,3` give the same, and `Bid: 13` does not.
    """
    text = action.strip().removesuffix(".")
    inner = _IN_BRACKETS.fullmatch(text)
    return tuple(_NUMBER_WORD_OR_SIGN.findall((inner[1] if inner else text).casefold()))


def _field_text(field: str) -> str | None:
    try:
        return json.loads(field, strict=False).strip() if field.startswith('"') else field
    except ValueError:
        return None


def _final_brackets(visible: str) -> str | None:
    text = visible.rstrip(f".!{DECORATION}")
    found = _FINAL_BRACKETS.search(text, max(0, len(text) - _BRACKETS_REACH))
    if found is None:
        return None
    mention = Mention.at(found)
    is_meant = mention.is_played or mention.is_appended
    return found[0] if is_meant and not mention.is_doubted else None
