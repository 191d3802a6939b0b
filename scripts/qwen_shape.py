"""Saves a checkpoint of a 1.5B Qwen's shape with random weights, for timing with `benchmark.py --jobs llm`.

    python scripts/qwen_shape.py FOLDER

It borrows SmolLM2's tokeniser and chat template, and fills the vocabulary up with made-up pieces.
"""

import argparse
import json
from pathlib import Path

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer, Qwen2Config

VOCABULARY = 151936


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    tokenizer = AutoTokenizer.from_pretrained("HuggingFaceTB/SmolLM2-135M-Instruct")
    tokenizer.save_pretrained(folder)
    specification = json.loads((folder / "tokenizer.json").read_bytes())
    specification["model"]["vocab"] |= {f"Ġfiller{token}": token for token in range(len(tokenizer), VOCABULARY)}
    (folder / "tokenizer.json").write_text(json.dumps(specification))

    torch.manual_seed(0)
    config = Qwen2Config(
        vocab_size=VOCABULARY,
        hidden_size=1536,
        intermediate_size=8960,
        num_hidden_layers=28,
        num_attention_heads=12,
        num_key_value_heads=2,
        tie_word_embeddings=True,
        initializer_range=0.08,  # logits then spread about as widely as a trained model's
        bos_token_id=tokenizer.bos_token_id,
        eos_token_id=tokenizer.eos_token_id,
    )
    AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16).save_pretrained(folder)


if __name__ == "__main__":
    main()
