"""Run a Llama-style model on generated ops, and compare it with the stock one.

    pip install transformers
    opreg gen embedding linear scaled_dot_product_attention rms_norm swiglu rope --backend triton
    python examples/llama.py

Without a board or a GPU the kernels run in Triton's interpreter, which is slow. `--tiny` takes seconds.
"""

import argparse
import contextlib
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any
from unittest.mock import patch

from opreg_triton.loading import choose_device, function_of

DEVICE = choose_device()  # before transformers, which imports Triton

import torch  # noqa: E402
from transformers import AutoTokenizer, LlamaConfig, LlamaForCausalLM  # noqa: E402
from transformers.models.llama import modeling_llama as llama  # noqa: E402

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
PROMPT = "What is the capital of France?"
SAME_SHAPE = LlamaConfig(
    vocab_size=49152,
    hidden_size=576,
    intermediate_size=1536,
    num_hidden_layers=30,
    num_attention_heads=9,
    num_key_value_heads=3,
)
TINY = LlamaConfig(
    vocab_size=256,
    hidden_size=64,
    intermediate_size=160,
    num_hidden_layers=2,
    num_attention_heads=4,
    num_key_value_heads=2,
)
# Of the largest logit. Both models compute in float32, so they differ only in rounding.
TOLERANCE = 1e-4


def _rms_norm(rms_norm: Callable[..., Any]) -> Any:
    def forward(self: Any, x: torch.Tensor) -> Any:
        return rms_norm(x, self.weight, eps=self.variance_epsilon)

    return patch.object(llama.LlamaRMSNorm, "forward", forward)


def _swiglu(swiglu: Callable[..., Any]) -> Any:
    def forward(self: Any, x: torch.Tensor) -> Any:
        return self.down_proj(swiglu(self.gate_proj(x), self.up_proj(x)))

    return patch.object(llama.LlamaMLP, "forward", forward)


def _rope(rope: Callable[..., Any]) -> Any:
    def rotate(q: torch.Tensor, k: torch.Tensor, cos: torch.Tensor, sin: torch.Tensor) -> Any:
        cos, sin = cos.unsqueeze(1), sin.unsqueeze(1)  # the same for each head
        return rope(q, cos, sin), rope(k, cos, sin)

    return patch.object(llama, "apply_rotary_pos_emb", rotate)


def _embedding(embedding: Callable[..., Any]) -> Any:
    return patch.object(torch.nn.Embedding, "forward", lambda self, tokens: embedding(tokens, self.weight))


def _linear(linear: Callable[..., Any]) -> Any:
    return patch.object(torch.nn.Linear, "forward", lambda self, x: linear(x, self.weight, self.bias))


def _attention(attention: Callable[..., Any]) -> Any:
    return patch.object(torch.nn.functional, "scaled_dot_product_attention", attention)


# By op: from its generated function to the patch that puts it into the model.
PATCHES = {
    "embedding": _embedding,
    "linear": _linear,
    "scaled_dot_product_attention": _attention,
    "rms_norm": _rms_norm,
    "swiglu": _swiglu,
    "rope": _rope,
}


@contextlib.contextmanager
def generated_ops(folder: Path, names: Iterable[str] = PATCHES) -> Iterator[None]:
    """Inside this block, every Llama model uses the generated kernels."""
    with contextlib.ExitStack() as patches:
        for name in names:
            patches.enter_context(PATCHES[name](function_of(folder, name)))
        yield


def greedy(model: Any, prompt: torch.Tensor, count: int) -> tuple[list[int], torch.Tensor]:
    """The next `count` tokens, and the logits that each was chosen from."""
    tokens, logits, cache = [prompt], [], None
    for _ in range(count):
        output = model(tokens[-1], past_key_values=cache, use_cache=True)
        cache = output.past_key_values
        logits.append(output.logits[0, -1])
        tokens.append(logits[-1].argmax().reshape(1, 1))
    return torch.cat(tokens[1:]).flatten().tolist(), torch.stack(logits)


def tokens_per_second(model: Any, prompt: torch.Tensor, count: int = 64) -> float:
    """The best of four runs. The first also compiles."""
    seconds = []
    for _ in range(4):
        start = time.perf_counter()
        greedy(model, prompt, count)  # it waits for the device, to return the tokens
        seconds.append(time.perf_counter() - start)
    return count / min(seconds)


@torch.inference_mode()
def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--generated", type=Path, default=Path("generated"), help="the output of `opreg gen`")
    parser.add_argument("--tokens", type=int, default=8, help="how many to generate")
    parser.add_argument("--random-weights", action="store_true", help="download nothing")
    parser.add_argument("--tiny", action="store_true", help="two narrow layers, with random weights")
    options = parser.parse_args()
    folder = options.generated / "triton_ops"

    if options.tiny or options.random_weights:
        torch.manual_seed(0)
        config = TINY if options.tiny else SAME_SHAPE
        model, prompt, show = LlamaForCausalLM(config), torch.randint(config.vocab_size, (1, 16)), str
    else:
        model = LlamaForCausalLM.from_pretrained(MODEL, dtype=torch.float32)
        tokenizer = AutoTokenizer.from_pretrained(MODEL)
        chat = [{"role": "user", "content": PROMPT}]
        prompt = tokenizer.apply_chat_template(chat, add_generation_prompt=True, return_tensors="pt")[
            "input_ids"
        ]
        show = tokenizer.decode
    model, prompt = model.eval().to(str(DEVICE)), prompt.to(str(DEVICE))

    stock_tokens, stock_logits = greedy(model, prompt, options.tokens)
    with generated_ops(folder):
        tokens, logits = greedy(model, prompt, options.tokens)
    error = ((logits - stock_logits).abs().max() / stock_logits.abs().max()).item()
    print(f"stock: {show(stock_tokens)}\nopreg: {show(tokens)}")
    print(f"on {DEVICE.name}, the logits differ by at most {error:.1e} of the largest")

    if DEVICE.kind != "cpu":
        model = model.bfloat16()
        stock_speed = tokens_per_second(model, prompt)
        with generated_ops(folder):
            speed = tokens_per_second(model, prompt)
        print(f"tokens per second in bfloat16, batch 1: stock {stock_speed:.1f}, opreg {speed:.1f}")
    return 0 if tokens == stock_tokens and error <= TOLERANCE else 1


if __name__ == "__main__":
    sys.exit(main())
