"""Whether a run of `rae` on Kuhn poker gave a model that holds up outside this package.

python -m benchmarks.real_player RUN            # merged, and loaded by plain transformers
python -m benchmarks.real_player RUN... --plot docs/learning.png
"""

import argparse
import re
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory

import torch
from matplotlib.figure import Figure
from transformers import AutoModelForCausalLM, AutoTokenizer

import arena
import games
import selfplay
from agents.local.settings import LocalModel
from agents.prompts.wordings import unseen_wordings
from arena.measures.situation_play import decision_in
from games.solvers import situations
from selfplay.evaluation.ordinary_model import paragraphs

GAME, WORDINGS = "kuhn_poker", 4
SUMS = [(2, 3), (4, 4), (7, 2), (6, 5), (9, 8), (10, 10), (12, 7), (15, 6), (20, 13), (31, 8)]


class Plain:
    """A model as `from_pretrained` gives it by default."""

    def __init__(self, folder, **options):
        self.tokenizer = AutoTokenizer.from_pretrained(folder)
        self.model = AutoModelForCausalLM.from_pretrained(folder, **options)

    def encode(self, messages):
        return self.tokenizer.apply_chat_template(
            messages, add_generation_prompt=True, return_tensors="pt"
        )

    def chances(self, messages, replies):
        """The probability that sampling writes exactly each reply, and then stops."""
        read, found = self.model(**self.encode(messages), logits_to_keep=1), []
        for reply in replies:
            tokens = [*self.tokenizer(reply).input_ids, self.tokenizer.eos_token_id]
            cache = read.cache
            later = self.model(torch.tensor([tokens[:-1]]), cache=cache).logits
            cache.crop(1 - len(tokens))
            log_p = torch.cat([read.logits, later], dim=1)[0].float().log_softmax(1)
            found.append(log_p[range(len(tokens)), tokens].sum().exp().item())
        return found

    def text_loss(self):
        texts = [self.tokenizer(text, return_tensors="pt").input_ids for text in paragraphs()]
        losses = [self.model(ids, labels=ids).loss.item() for ids in texts]
        return fmean(losses, [ids.shape[1] - 1 for ids in texts])

    def right_sums(self):
        right = 0
        for a, b in SUMS:
            inputs = self.encode([{"role": "user", "content": f"What is {a} + {b}?"}])
            written = self.model.generate(**inputs, max_new_tokens=16, do_sample=False)
            text = self.tokenizer.decode(written[0, inputs.input_ids.shape[1] :])
            right += str(a + b) in re.findall(r"\d+", text)
        return right


@torch.no_grad()
def measure(run):
    settings = LocalModel.of_checkpoint(run)
    asked = [decision_in(GAME, each) for each in situations(GAME)]
    with TemporaryDirectory() as folder:
        selfplay.export(run, folder)
        # An export is float32. A GPU or a server would load it as the second does.
        for merged in (Plain(folder), Plain(folder, dtype=torch.bfloat16)):
            legal, exploited = [], []
            for wording in unseen_wordings(WORDINGS):
                prompter, policy = wording.applied_to(settings).prompter(choosing=True), {}
                for turn in asked:
                    replies = [prompter.written(move) for move in turn.legal_moves]
                    chances = merged.chances(prompter.conversation(turn).messages, replies)
                    legal.append(sum(chances))
                    shares = [chance / sum(chances) for chance in chances]
                    policy[turn.text] = dict(zip(turn.legal_moves, shares, strict=True))
                exploited.append(games.exploitability(GAME, policy))
            print(
                f"{merged.model.dtype}: writes exactly a legal move {fmean(legal):.1%} of the "
                f"time; exploitability {fmean(exploited):.3f}, at worst {max(exploited):.3f}"
            )
        for name, source in (("base", settings.base), ("merged", folder)):
            model = Plain(source, dtype=torch.float32)
            print(f"{name}: text loss {model.text_loss():.3f}, {model.right_sums()} of 10 sums")


def plot(runs, file):
    figure = Figure(figsize=(6.4, 3.2), layout="constrained")
    axes = figure.subplots()
    for run in runs:
        with arena.open_run(run) as opened:
            curve, seed = opened.metrics()["exploitability"], opened.settings()["seed"]
        axes.plot(list(curve), list(curve.values()), marker="o", markersize=3, label=f"seed {seed}")
    axes.set(xlabel="Step", ylabel="Exploitability (chips a hand)", ylim=(0, None))
    axes.set_title("Kuhn poker, under wordings that training never saw")
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False)
    figure.savefig(file, dpi=130)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", nargs="+", type=Path)
    parser.add_argument("--plot", type=Path)
    given = parser.parse_args()
    if given.plot:
        plot(given.runs, given.plot)
    else:
        for each in given.runs:
            measure(each)
