"""Small Hugging Face models with random weights, saved as `save_pretrained` saves real ones."""

from pathlib import Path

import torch
import transformers

LAYERS = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1}
LAYERS |= {"num_attention_heads": 2, "initializer_range": 0.2}
VISION = LAYERS | {"image_size": 32, "patch_size": 8}
WORDS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "a", "b", "dog", "cat", "road", "jumps"]
TEXT = LAYERS | {"vocab_size": len(WORDS), "max_position_embeddings": 8}
TEXT |= {"pad_token_id": 0, "bos_token_id": 2, "eos_token_id": 3}
SQUARE_SIZE = {"height": 32, "width": 32}


def create_parts(kind):
    """Return the network of the model `kind`, then its image processor and tokenizer, if any."""
    hf = transformers
    tokenizer = hf.BertTokenizer(
        {word: index for index, word in enumerate(WORDS)},
        model_input_names=["input_ids", "attention_mask"],
    )
    if kind == "clip":
        config = hf.CLIPConfig(text_config=TEXT, vision_config=VISION, projection_dim=12)
        processor = hf.CLIPImageProcessor(size={"shortest_edge": 40}, crop_size=SQUARE_SIZE)
        return hf.CLIPModel(config), processor, tokenizer
    if kind == "siglip":
        config = hf.SiglipConfig(text_config=TEXT, vision_config=VISION)
        return hf.SiglipModel(config), hf.SiglipImageProcessor(size=SQUARE_SIZE), tokenizer
    if kind == "bert":
        return hf.BertModel(hf.BertConfig(**TEXT)), tokenizer
    processor = hf.ViTImageProcessor(size=SQUARE_SIZE)
    if kind == "mae":
        return hf.ViTMAEModel(hf.ViTMAEConfig(**VISION)), processor
    return hf.ViTForImageClassification(hf.ViTConfig(**VISION)), processor


def save_model(kind, directory=None, seed=0):
    """Save the model `kind` in `directory`, by default `kind`, and return its parts."""
    torch.manual_seed(seed)
    parts = create_parts(kind)
    for part in parts:
        part.save_pretrained(Path(directory or kind))
    parts[0].eval().requires_grad_(False)
    return parts
