"""What the English around a move's name says: that it is played, doubted or taken back.

Each test looks a bounded distance from the name, which keeps the time linear.
"""

import re
from dataclasses import dataclass

DECORATION = " \t\r\n*_`$\"'\u201c\u201d\u2018\u2019"

_REACH = 80
_SENTENCE_END = re.compile(r"[.!;\n]\s")


def _words(pattern: str) -> re.Pattern[str]:
    """In any case, and with either kind of apostrophe."""
    return re.compile(pattern.replace("'", "['\u2019]"), re.IGNORECASE)


DOUBT = _words(
    r"n't\b|\?|\b(?:not|no|never|cannot|neither|nor|avoid\w*|instead|rather|without|except"
    r"|against|bad|worse|worst|wrong|mistake|blunder|loses?|risky|refuse|if|unless|or|maybe|could"
    r"|might|they|their|opponent\w*)\b"
)
RETRACTION = _words(
    r"(?:^|[.!?\n])\W{0,9}(?:(?:oh|but),? )?"
    r"(?:(?:wait|no|oops|sorry|correction)(?:[,.!:]| ?[-\u2013\u2014] | no\b| wait\b)"
    r"|actually\b|hmm+\b|on reflection\b|hold on\b|wait a )"
    r"|\b(?:(?:scratch|ignore|disregard|forget) that|second thought|never ?mind|I meant?"
    r"|chang\w+ my (?:mind|answer|move)|take (?:that|it) back|reconsider|my mistake|I was wrong"
    r"|(?:that|this)(?:'s| is| was) (?:wrong|a mistake|a blunder|incorrect|illegal|not right))\b"
)
_COMMITMENT = _words(
    r"(?:\b(?:I|I'll|I will|I shall|I(?: am|'m) going to|so|therefore|thus|hence"
    r"|(?:play|choose|pick|select|take|go with|go for|castle with"
    r"|(?:move|choice|action|option|play|decision) is)"
    r"(?: to| at| on| in)?(?: column| cell)?)[,:]?"
    # "Answer:" in other languages.
    r"|(?:\u7b54\u6848|\u56de\u7b54|\u7b54\u3048|\ub2f5|\u043e\u0442\u0432\u0435\u0442"
    r"|respuesta|resposta|risposta|r\u00e9ponse|antwort) ?[:\uff1a])$"
)
_FIRST_PERSON = _words(r"\b(?:I|my)\b")
_SOMEONE_ELSE = _words(r"\b(?:you|your|he|she|his|her|player|[XO] (?:can|will|may))\b")
_ANOTHER_TURN = _words(r"\b(?:last|next|previous\w*|earlier|later)\b")
# Anything else makes the name an everyday word, as in "I'll check the board".
_AFTER_A_MOVE = _words(
    r"[*_`$\"\x27\u2019\u201d]* ?(?:$|[.!,;\n\u3002]|(?<= )(?:[-(\u2013\u2014]"
    r"|(?:here|now|again|because|since|as|with|to(?! see)|this (?:time|turn|round|hand))\b))"
)
_NEEDS_AN_OBJECT = _words(r"\b(?:\w+ed|chose|was|were|an?|the|about|of|than|after|by|from):?$")
_MORE_NUMBERS = re.compile(r"(?:[ ,.]| and )+\d")
_LIST_NUMBER = re.compile(r"\d+[.)] +\S")
_WISH = _words(
    r"\b(?:I(?:'d|'ll|'m)?(?: (?:will|shall|should|must|would|am|have|need|want|prefer|decide"
    r"|going|better|rather|just|now|simply|really|to)){1,4}|let's|(?:switch|change)\w* to"
    r"|make (?:it|that)|better (?:to|is))$|^[^,\d]+,$"
)
_PRAISE = _words(r"\W{0,4}(?:instead\b|(?:is|would be) (?:\w+ )?(?:better|best)\b)")
_CONDITION = _words(r"\b(?:if|unless|when|otherwise|next|later)\b")


@dataclass(frozen=True, slots=True)
class Mention:
    """A move's name in a reply, with the rest of its sentence."""

    before: str
    after: str
    numbers_a_list: bool

    @classmethod
    def at(cls, found: re.Match[str]) -> "Mention":
        text, start, end = found.string, found.start(), found.end()
        return cls(
            _SENTENCE_END.split(text[max(0, start - _REACH) : start])[-1],
            _SENTENCE_END.split(text[end : end + _REACH])[0],
            bool(_LIST_NUMBER.match(text, start, end + _REACH)),
        )

    @property
    def is_doubted(self) -> bool:
        return bool(_MORE_NUMBERS.match(self.after) or DOUBT.search(f"{self.before} {self.after}"))

    @property
    def is_played(self) -> bool:
        """Whether it stands alone, or the writer says that this is their move."""
        if self._starts_line and not self.after.partition("\n")[0].strip(f".!\u3002{DECORATION}"):
            return not self.numbers_a_list
        return bool(
            _COMMITMENT.search(self.before.rstrip(DECORATION))
            and self._is_this_turn
            and _AFTER_A_MOVE.match(self.after)
        )

    @property
    def is_appended(self) -> bool:
        """Whether it is added to the end of a sentence and is no part of it."""
        return self._is_this_turn and not _NEEDS_AN_OBJECT.search(self.before.rstrip(DECORATION))

    @property
    def is_preferred(self) -> bool:
        """Whether the writer leans to it enough to put an earlier answer in doubt."""
        if _CONDITION.search(f"{self.before} {self.after}"):
            return False
        wished = _WISH.search(self.before.rstrip(DECORATION)) and _AFTER_A_MOVE.match(self.after)
        return bool(self.is_played or wished or _PRAISE.match(self.after))

    @property
    def _is_this_turn(self) -> bool:
        own_clause = _FIRST_PERSON.split(self.before)[-1]
        return not (_SOMEONE_ELSE.search(own_clause) or _ANOTHER_TURN.search(self.before))

    @property
    def _starts_line(self) -> bool:
        return not self.before.rpartition("\n")[2].strip(DECORATION)
