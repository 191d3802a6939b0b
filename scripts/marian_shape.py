"""Saves a checkpoint of OPUS-MT en-de's shape with random weights, for timing with `benchmark.py --length`.

    python scripts/marian_shape.py FOLDER

It borrows T5's pieces, and never ends a sentence, so that every decoder does the same number of steps.
"""

import argparse
import json
import shutil
from pathlib import Path

import sentencepiece
import torch
from transformers import MarianConfig, MarianMTModel, MarianTokenizer

from sgnmt_py.neural.families.folder import model_folder

VOCABULARY = 58101


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    pieces_file = model_folder("google-t5/t5-small") / "spiece.model"
    folder.mkdir(parents=True, exist_ok=True)
    spm = sentencepiece.SentencePieceProcessor(str(pieces_file))
    pieces = ["</s>", "<unk>", *spm.id_to_piece(list(range(3, len(spm))))]
    pieces += [*(f"▁filler{number}" for number in range(VOCABULARY - 1 - len(pieces))), "<pad>"]
    (folder / "vocab.json").write_text(json.dumps({piece: number for number, piece in enumerate(pieces)}))
    sides = [str(shutil.copyfile(pieces_file, folder / name)) for name in ("source.spm", "target.spm")]
    MarianTokenizer(*sides, str(folder / "vocab.json")).save_pretrained(folder)

    torch.manual_seed(0)
    sizes = {"layers": 6, "attention_heads": 8, "ffn_dim": 2048}
    config = MarianConfig(
        **{f"{stack}_{name}": size for stack in ("encoder", "decoder") for name, size in sizes.items()},
        vocab_size=VOCABULARY,
        d_model=512,
        max_position_embeddings=512,
        activation_function="swish",
        scale_embedding=True,
        init_std=0.13,  # logits then spread about as widely as a trained model's
        pad_token_id=VOCABULARY - 1,
        decoder_start_token_id=VOCABULARY - 1,
    )
    model = MarianMTModel(config)
    model.final_logits_bias[0, 0] = -100
    model.save_pretrained(folder)


if __name__ == "__main__":
    main()
