"""Fine-tune a small Llama with generated norms, rope, swiglu and loss, beside the stock model.

    pip install transformers
    opreg gen rms_norm swiglu rope cross_entropy --backend triton
    python examples/finetune.py

Without a board or a GPU the kernels run in Triton's interpreter. There, give it `--tiny --steps 3`.
"""

import argparse
import copy
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from llama import DEVICE, MODEL, SAME_SHAPE, TINY, generated_ops  # first: it chooses where Triton runs

# isort: split
import torch
from transformers import AutoTokenizer, LlamaForCausalLM

from opreg_triton.loading import function_of

TEXT = Path(__file__).read_text(encoding="utf-8")  # the model learns this very file
BATCH, LENGTH = 2, 32
LEARNING_RATE = 1e-4
# Of the stock loss. Both models compute in float32, but training carries each rounding into the next step.
TOLERANCE = 1e-3


def losses(model: Any, batches: torch.Tensor, loss_of: Callable[..., Any]) -> Iterator[float]:
    """Each next token is predicted from those before it."""
    optimizer = torch.optim.AdamW(model.parameters(), LEARNING_RATE)
    for tokens in batches:
        logits = model(tokens[:, :-1], use_cache=False).logits
        loss = loss_of(logits.flatten(0, 1), tokens[:, 1:].flatten())
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        yield loss.item()


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--generated", type=Path, default=Path("generated"), help="the output of `opreg gen`")
    parser.add_argument("--steps", type=int, default=50)
    parser.add_argument("--random-weights", action="store_true", help="download nothing")
    parser.add_argument("--tiny", action="store_true", help="two narrow layers, with random weights")
    options = parser.parse_args()
    if options.steps < 1:
        parser.error("--steps must be at least 1")
    folder = options.generated / "triton_ops"

    torch.manual_seed(0)
    if options.tiny or options.random_weights:
        model, tokens = LlamaForCausalLM(TINY if options.tiny else SAME_SHAPE), list(TEXT.encode())
    else:
        model = LlamaForCausalLM.from_pretrained(MODEL, dtype=torch.float32)
        tokens = AutoTokenizer.from_pretrained(MODEL).encode(TEXT)
    windows = torch.tensor(tokens).unfold(0, LENGTH + 1, 1)
    batches = windows[torch.randint(len(windows), (options.steps, BATCH))].to(str(DEVICE))
    model = model.train().to(str(DEVICE))

    stock_losses = list(losses(copy.deepcopy(model), batches, torch.nn.functional.cross_entropy))
    worst = 0.0
    with generated_ops(folder, ["rms_norm", "swiglu", "rope"]):
        ours = losses(model, batches, function_of(folder, "cross_entropy"))
        for step, (stock, loss) in enumerate(zip(stock_losses, ours, strict=True), 1):
            print(f"step {step:2}: stock {stock:.5f}, opreg {loss:.5f}", flush=True)
            worst = max(abs(loss / stock - 1), worst)
            if not worst <= TOLERANCE:
                break
    print(f"on {DEVICE.name}, the losses differ by at most {worst:.1e} of the stock one")
    return 0 if worst <= TOLERANCE else 1


if __name__ == "__main__":
    sys.exit(main())
