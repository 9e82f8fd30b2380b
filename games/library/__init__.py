"""The built-in games. A new one is a `Game` subclass and an entry here."""

from typing import Any

from games.library.avalon import Avalon
from games.library.bargaining import Bargaining
from games.library.chess import Chess
from games.library.connect_four import ConnectFour
from games.library.diplomacy import Diplomacy
from games.library.hanabi import Hanabi, MiniHanabi, SimpleHanabi
from games.library.hidden_word import HiddenWord
from games.library.kuhn_match import KuhnMatch
from games.library.kuhn_poker import KuhnPoker
from games.library.leduc_poker import LeducPoker
from games.library.liars_dice import LiarsDice
from games.library.negotiation import Negotiation
from games.library.pig import Pig
from games.library.repeated import PrisonersDilemma, RockPaperScissors, StagHunt
from games.library.tic_tac_toe import TicTacToe
from games.library.tiny_hanabi import TinyHanabi
from games.library.werewolf import Werewolf
from games.library.word_clues import WordClues
from games.rules import Game

_DEFINITIONS: list[type[Game[Any]]] = [
    KuhnPoker,
    KuhnMatch,
    LeducPoker,
    LiarsDice,
    TicTacToe,
    ConnectFour,
    Chess,
    Pig,
    RockPaperScissors,
    Negotiation,
    Diplomacy,
    TinyHanabi,
    MiniHanabi,
    SimpleHanabi,
    Hanabi,
    WordClues,
    PrisonersDilemma,
    StagHunt,
    Bargaining,
    Avalon,
    Werewolf,
    HiddenWord,
]
GAMES = {game.name: game for game in _DEFINITIONS}
