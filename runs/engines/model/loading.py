"""Load a checkpoint so that nothing in it decides anything unseen."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
import transformers

from planner import checkpoints
from planner.values import digest, dumps


@dataclass
class Loaded:
    name: str
    model: Any
    tokenizer: Any
    end_tokens: list[int]
    facts: dict[str, str]


def load(name: str, progress: Callable[[str], None], dtype: Any = None) -> Loaded:
    folder, revision = checkpoints.fetch(name, progress)
    progress(f"Loading {name}")
    transformers.logging.disable_progress_bar()
    transformers.logging.set_verbosity_error()
    safe = {"trust_remote_code": False, "local_files_only": True}
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder, **safe)
    if not tokenizer.chat_template:
        raise checkpoints.Unusable(f"{name} has no chat template. Choose an instruction-tuned checkpoint.")
    device, suited = _hardware()
    model = transformers.AutoModelForCausalLM.from_pretrained(
        folder, dtype=dtype or suited, use_safetensors=True, **safe
    )
    model.to(device).eval()

    listed = model.generation_config.eos_token_id
    ends = [*(listed if isinstance(listed, list) else [listed]), tokenizer.eos_token_id]
    end_tokens = [token for token in dict.fromkeys(ends) if token is not None]
    # Only the end tokens are kept. A checkpoint's own penalties, beams or top-k would apply in silence.
    pad = tokenizer.pad_token_id if tokenizer.pad_token_id is not None else end_tokens[0]
    model.generation_config = transformers.GenerationConfig(eos_token_id=end_tokens, pad_token_id=pad)
    template = tokenizer.chat_template
    facts = {
        "version": f"transformers {transformers.__version__}, torch {torch.__version__}",
        "revision": revision,
        "chat_template_digest": digest(template if isinstance(template, str) else dumps(template)),
        "device": f"{device}, {str(model.dtype).removeprefix('torch.')}",
    }
    return Loaded(name, model, tokenizer, end_tokens, facts)


def _hardware() -> tuple[str, Any]:
    if torch.cuda.is_available():
        return "cuda", torch.bfloat16 if torch.cuda.is_bf16_supported(including_emulation=False) else torch.float16
    if torch.backends.mps.is_available():
        return "mps", torch.float16
    # Without instructions for it, bfloat16 is several times slower than float32.
    return "cpu", torch.bfloat16 if torch.cpu._is_avx512_bf16_supported() else torch.float32
