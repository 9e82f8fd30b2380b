"""Builds a Llama from random weights, with a tokenizer that is made from the games' own text.

A game repeats its lines, so a whole line is a token, and a prompt has only a handful. A line's
embedding begins as the sum of a vector for each of its words in its place. So lines that differ in
one cell of a board begin alike, and what the model learns of one carries over to the others.
"""

import re
import shutil
from collections import Counter
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

import torch
import transformers
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

from agents.prompts.samples import random_match
from games import GameInfo
from selfplay.learning.options import PRESET_KEY, PRESETS, START_FOLDER, PolicyOptions

_TURN, _END = "<|turn|>", "<|end|>"
_CHAT_TEMPLATE = (
    "{% for message in messages %}"
    "{{ '<|turn|>' + message.content + '<|end|>' if message.role == 'assistant' "
    "else message.content + '\\n' }}"
    "{% endfor %}{{ '<|turn|>' if add_generation_prompt }}"
)
_PARTS = [re.compile(p) for p in (r".*\n", r".*?\w[.:,;](?: |\n)|.*\n", r"\w+[ \n]?|\W[ \n]?")]
"""Lines; and for a line that is not known, its clauses and its words."""
_MOST_OF_EACH, _MOST_TURNS, _MATCHES_AT_ONCE = 1536, 40_000, 64
_RARELY_NEW = 0.002
_WORD_DEVIATION = 0.5
_DEVIATION_AT_64 = 0.12
"""Of the first weights, at a width of 64. The usual 0.02 learns several times more slowly."""


def built(options: PolicyOptions, games: Sequence[GameInfo], run: Path) -> PolicyOptions:
    """The options, with a preset replaced by its folder in the run. A continued run keeps that."""
    if options.model not in PRESETS:
        return options
    if not (folder := run / START_FOLDER).is_dir():
        shutil.rmtree(draft := run / f"{START_FOLDER}.tmp", ignore_errors=True)
        tokenizer = make_tokenizer(games)
        transformers.logging.disable_progress_bar()
        make_network(options.model, tokenizer, options.seed).save_pretrained(draft)
        tokenizer.save_pretrained(draft)
        draft.rename(folder)
    return options.model_copy(update={"model": str(folder.resolve())})


def make_tokenizer(games: Sequence[GameInfo]) -> Any:
    """It writes a text in the fewest tokens. Single bytes spell whatever the games did not show."""
    pieces = ["<answer>", "</answer>"]
    for game in games:
        lines, moves = _sample(game)
        pieces += [move for move, _ in moves.most_common(_MOST_OF_EACH)]
        for pattern in _PARTS:
            parts = Counter[str]()
            for line, count in lines.items():
                parts.update(dict.fromkeys(pattern.findall(line), count))
            pieces += [part for part, _ in parts.most_common(_MOST_OF_EACH)]
    as_bytes = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    spelled = [as_bytes.pre_tokenize_str(piece)[0][0] for piece in pieces]
    vocabulary = dict.fromkeys([_TURN, _END, *sorted(as_bytes.alphabet()), *spelled], -1.0)
    tokenizer = Tokenizer(models.Unigram(list(vocabulary.items())))
    by_line = pre_tokenizers.Split("\n", "merged_with_previous")
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence([by_line, as_bytes])
    tokenizer.decoder = decoders.ByteLevel()
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=tokenizer,
        bos_token=_TURN,
        eos_token=_END,
        pad_token=_END,
        chat_template=_CHAT_TEMPLATE,
    )


@cache
def _sample(game: GameInfo) -> tuple[Counter[str], Counter[str]]:
    """The lines and moves of random play, until new lines are rare."""
    lines, moves, turns, seed = Counter[str](), Counter[str](), 0, 0
    while turns < _MOST_TURNS:
        known, read = len(lines), lines.total()
        for _ in range(_MATCHES_AT_ONCE):
            for turn in random_match(game, seed := seed + 1):
                lines.update(_PARTS[0].findall(f"{turn.text.strip()}\n"))
                moves.update(turn.legal_moves)
                turns += 1
        if len(lines) - known <= _RARELY_NEW * (lines.total() - read):
            break
    return lines, moves


@torch.no_grad()
def make_network(preset: str, tokenizer: Any, seed: int) -> Any:
    width, layers = PRESETS[preset]
    config = transformers.LlamaConfig(
        vocab_size=len(tokenizer),
        hidden_size=width,
        intermediate_size=2 * width,
        num_hidden_layers=layers,
        num_attention_heads=max(4, width // 64),
        max_position_embeddings=8192,
        initializer_range=_DEVIATION_AT_64 * (64 / width) ** 0.5,
        rope_parameters={"rope_type": "default", "rope_theta": 100.0},
        tie_word_embeddings=False,
        bos_token_id=None,
        eos_token_id=tokenizer.eos_token_id,
        **{PRESET_KEY: preset},
    )
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        network = transformers.LlamaForCausalLM(config)
        embeddings, vectors = network.get_input_embeddings().weight, dict[object, Any]()
        for token, embedding in enumerate(embeddings):
            words = list(enumerate(tokenizer.decode([token]).split()))
            for word in (word for word in words if word not in vectors):
                vectors[word] = torch.randn(width) * _WORD_DEVIATION
            if words:
                embedding.copy_(sum(map(vectors.__getitem__, words)) / len(words) ** 0.5)
    network.get_output_embeddings().weight.zero_()  # It begins by playing at random.
    return network
