"""A whole self-play trainer on one page, in plain torch and peft. It learns Kuhn poker.

    python examples/minimal_loop.py [STEPS] [MODEL]

It has the ideas of the `rae` recipe, and none of its care for speed, wordings or stopped runs.
"""

import sys
from collections import defaultdict

import peft
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

import agents
import arena

GAME = "kuhn_poker"
STEPS = int(sys.argv[1]) if len(sys.argv) > 1 else 100
MODEL = sys.argv[2] if len(sys.argv) > 2 else "HuggingFaceTB/SmolLM2-135M-Instruct"
MATCHES, LEARNING_RATE = 1000, 1e-3
ANCHOR_WEIGHT, ANCHOR_RATE = 0.6, 0.14
ENTROPY_START, ENTROPY_END = 0.5, 0.02


class Policy:
    """An agent that picks among the legal moves by the logits of their first tokens."""

    def __init__(self):
        self.tokenizer = AutoTokenizer.from_pretrained(MODEL)
        self.tokenizer.pad_token = self.tokenizer.eos_token
        base = AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32)
        top = list(range(base.config.num_hidden_layers))[-12:]
        modules = ["q_proj", "k_proj", "v_proj", "o_proj", "up_proj", "down_proj"]
        lora = peft.LoraConfig(r=16, lora_alpha=32, target_modules=modules, layers_to_transform=top)
        self.model = peft.get_peft_model(base, lora)
        self.log_p = {}  # By question, with gradients. A question is a text and its legal moves.

    def score(self, questions):
        """One forward pass, which serves both play and learning."""
        prompts = [self.tokenizer.encode(f"{text} You") for text, _ in questions]
        batch = self.tokenizer.pad({"input_ids": prompts}, padding_side="left", return_tensors="pt")
        logits = self.model(**batch, logits_to_keep=1).logits[:, -1]
        for row, (text, moves) in zip(logits, questions, strict=True):
            tokens = [self.tokenizer.encode(f" {move}")[0] for move in moves]
            self.log_p[text, moves] = row[tokens].log_softmax(0)

    def act(self, decisions):
        questions = [(decision.text, decision.legal_moves) for decision in decisions]
        if new := sorted(set(questions) - set(self.log_p)):
            self.score(new)
        replies = []
        for decision, (text, moves) in zip(decisions, questions, strict=True):
            odds = dict(zip(moves, self.log_p[text, moves].exp().tolist(), strict=True))
            (move,) = decision.rng.choices(moves, list(odds.values()))
            replies.append(agents.Reply(move, probabilities=odds))
        return replies

    def weights_changed(self):
        self.score(sorted(self.log_p))


def credit(matches, baselines):
    """By question, each turn's move and advantage: its return less its role's moving mean."""
    turns = defaultdict(list)
    for match in matches:
        advantages = [
            r - baselines[role] for role, r in zip(match.roles, match.returns, strict=True)
        ]
        for role, advantage in zip(match.roles, advantages, strict=True):
            baselines[role] += 0.05 * advantage
        for turn in match.turns:
            move = turn.legal_moves.index(turn.move)
            turns[turn.observation, turn.legal_moves].append((move, advantages[turn.seat]))
    return turns


def loss_of(log_p, turns, anchor, entropy_weight):
    """One question's loss: the policy gradient, the pull of its anchor, and an entropy bonus."""
    moves, advantages = zip(*turns, strict=True)
    policy_gradient = -(torch.tensor(advantages) * log_p[list(moves)]).mean()
    from_anchor = anchor @ (anchor.log() - log_p)
    entropy = -log_p.exp() @ log_p
    return policy_gradient + ANCHOR_WEIGHT * from_anchor - entropy_weight * entropy


def train():
    """Returns the exploitability as it was now and then."""
    torch.manual_seed(0)
    policy, baselines, anchors, curve = Policy(), defaultdict(float), {}, []
    weights = [weight for weight in policy.model.parameters() if weight.requires_grad]
    optimiser = torch.optim.Adam(weights, LEARNING_RATE, betas=(0.8, 0.99))
    schedule = torch.optim.lr_scheduler.LinearLR(optimiser, 1, 0, STEPS)
    for step in range(STEPS + 1):
        if step % 25 == 0 or step == STEPS:  # The solver only measures.
            curve.append(arena.exploitability(GAME, policy).exploitability)
            print(f"step {step}: exploitability {curve[-1]:.3f}", flush=True)
        if step == STEPS:
            break

        deals = range(step * MATCHES, (step + 1) * MATCHES)
        matches = [arena.play(GAME, [policy, policy], seed=deal) for deal in deals]

        turns = credit(matches, baselines)

        entropy_weight = ENTROPY_START * (ENTROPY_END / ENTROPY_START) ** (step / STEPS)
        losses = []
        for question, own in turns.items():
            log_p = policy.log_p[question]
            anchor = anchors.get(question, torch.zeros_like(log_p).softmax(0))
            losses.append(loss_of(log_p, own, anchor, entropy_weight))
            anchors[question] = anchor.lerp(log_p.detach().exp(), ANCHOR_RATE)

        torch.stack(losses).mean().backward()
        torch.nn.utils.clip_grad_norm_(weights, 1.0)
        optimiser.step()
        optimiser.zero_grad()
        schedule.step()
        policy.weights_changed()
    return curve


if __name__ == "__main__":
    train()
