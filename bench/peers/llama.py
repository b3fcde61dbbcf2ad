"""The model of workloads/llm.lua in bf16, with a static cache, under torch.compile.

One layer is compiled and called for each, which keeps the compile short. The matrix-vector products
are cuBLAS's, or reductions that the compiler fuses with their neighbours.
"""

import torch
import torch.nn.functional as F
from programs import uniform

LAYERS, WIDTH, INNER, HEADS, KV_HEADS, SIZE, VOCABULARY = 30, 576, 1536, 9, 3, 64, 49152
QKV = (HEADS + 2 * KV_HEADS) * SIZE

# In the order of their seeds, from 2.
SHAPES = {
    "embedding": (VOCABULARY, WIDTH),
    "attention_norm": (LAYERS, WIDTH),
    "qkv": (LAYERS, QKV, WIDTH),
    "output": (LAYERS, WIDTH, WIDTH),
    "mlp_norm": (LAYERS, WIDTH),
    "gate": (LAYERS, INNER, WIDTH),
    "up": (LAYERS, INNER, WIDTH),
    "down": (LAYERS, WIDTH, INNER),
    "final_norm": (WIDTH,),
}


def normalize(x, gain):
    x = x.float()
    return (x * torch.rsqrt(x.square().mean() + 1e-5) * gain).bfloat16()


def fused_product(matrix, x):
    return (matrix.float() * x.float()).sum(-1).bfloat16()


def layer(product, x, position, turns, keys, values, norm, qkv, output, mlp_norm, gate_up, down):
    heads = product(qkv, normalize(x, norm)).view(-1, SIZE)
    (cos, sin), (a, b) = turns[position][0], heads[: HEADS + KV_HEADS].chunk(2, -1)
    turned = torch.cat([a * cos - b * sin, b * cos + a * sin], -1).bfloat16()
    keys[:, position] = turned[HEADS:, None]
    values[:, position] = heads[HEADS + KV_HEADS :, None]
    queries = turned[:HEADS].view(KV_HEADS, -1, 1, SIZE).float()
    scores = (queries * keys[:, None]).sum(-1) * SIZE**-0.5
    later = torch.arange(keys.shape[1], device=x.device) > position
    weights = scores.masked_fill(later, -torch.inf).softmax(-1)
    x = x + product(output, (weights[..., None] * values[:, None]).sum(2).flatten().bfloat16())
    gate, up = product(gate_up, normalize(x, mlp_norm)).chunk(2)
    return x + product(down, F.silu(gate) * up)


def choose(product, x, position, tokens, norm, head):
    best = product(head, normalize(x, norm)).argmax()
    position += 1
    tokens[position] = torch.where(position == len(tokens) - 1, best, tokens[position])


class Llama:
    def __init__(self, length, products, device):
        w = {}
        for seed, (name, shape) in enumerate(SHAPES.items(), 2):
            mean = int("norm" in name)
            values = uniform(shape, seed, mean - 1 / 32, mean + 1 / 32)
            w[name] = torch.from_numpy(values).to(device).bfloat16()
        w["gate_up"] = torch.cat([w.pop("gate"), w.pop("up")], 1)
        names = "attention_norm", "qkv", "output", "mlp_norm", "gate_up", "down"
        cache = torch.zeros(KV_HEADS, length, SIZE, dtype=torch.bfloat16, device=device)
        self.layers = [
            [cache.clone(), cache.clone(), *(w[name][k].clone() for name in names)]
            for k in range(LAYERS)
        ]
        self.embedding, self.norm = w["embedding"], w["final_norm"]
        angles = torch.arange(length)[:, None] * 1e5 ** (-torch.arange(0, SIZE, 2) / SIZE)
        self.turns = torch.stack([angles.cos(), angles.sin()], 1).to(device)
        self.tokens = 97 * torch.arange(length + 1, device=device) % VOCABULARY
        self.position = torch.zeros(1, dtype=torch.long, device=device)
        self.product = {"cublas": torch.mv, "fused": fused_product}[products]
        self.layer, self.choose = (torch.compile(f, dynamic=False) for f in (layer, choose))

    def step(self):
        """Reads the token at `position`, moves on, and returns the last layer's output."""
        x = self.embedding[self.tokens[self.position]].flatten().clone()
        for arrays in self.layers:
            x = self.layer(self.product, x, self.position, self.turns, *arrays)
        self.choose(self.product, x, self.position, self.tokens, self.norm, self.embedding)
        return x
