"""llama_peer.py FOLDER COUNT IDS...: prints the ids that transformers decodes greedily."""

import sys

import torch
from transformers import AutoModelForCausalLM

folder, count, *prompt = sys.argv[1:]
model = AutoModelForCausalLM.from_pretrained(folder).float()
ids = torch.tensor([[int(word) for word in prompt]])
text = model.generate(
    ids, attention_mask=torch.ones_like(ids), max_new_tokens=int(count), do_sample=False
)
print(*text[0, len(prompt) :].tolist())
