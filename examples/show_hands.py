"""Shows what a trained model writes for some hands of Kuhn poker, with transformers alone.

python examples/show_hands.py CHECKPOINT_FOLDER
"""

import sys
from collections import Counter

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer, logging

# No training uses this wording.
PROMPT = """\
Rules: Kuhn poker. Two players each ante 1 chip and get one card from a deck of three: Jack, \
Queen, King (highest). In turn they check or bet 1 chip; facing a bet, they fold or call. Unless \
one folds, the higher card wins the pot.
Position:
{position}
Options: {moves}
Reply with one move."""
HANDS = {
    "Your opponent checked. Your card: King.": "check | bet",
    "Your opponent checked. Your card: Queen.": "check | bet",
    "Your opponent checked. Your card: Jack.": "check | bet",
    "Your opponent bet. Your card: King.": "fold | call",
    "Your opponent bet. Your card: Jack.": "fold | call",
}
REPLIES = 10

logging.disable_progress_bar()
torch.manual_seed(0)
tokenizer = AutoTokenizer.from_pretrained(sys.argv[1])
# Most CPUs are far slower in the model's own bfloat16.
model = AutoModelForCausalLM.from_pretrained(sys.argv[1], dtype=torch.float32)


def replies(text: str, count: int, **sampling) -> list[str]:
    messages = [{"role": "user", "content": text}]
    inputs = tokenizer.apply_chat_template(
        messages, add_generation_prompt=True, return_tensors="pt"
    )
    written = model.generate(**inputs, max_new_tokens=12, num_return_sequences=count, **sampling)
    return tokenizer.batch_decode(written[:, inputs.input_ids.shape[1] :], skip_special_tokens=True)


print(f"What the model writes, {REPLIES} times for each hand:")
for position, moves in HANDS.items():
    prompt = PROMPT.format(position=position, moves=moves)
    written = Counter(replies(prompt, REPLIES, do_sample=True, top_k=0)).most_common()
    print(f"  {position:42}", ", ".join(f"{text!r} x{times}" for text, times in written))
question = "What is the capital of France?"
print(f"  {question:42}", repr(*replies(question, 1, do_sample=False)))
