"""Embedding strings with a sentence model, or with the text encoder of a CLIP-like model."""

from collections.abc import Callable, Sequence
from functools import cached_property, partial
from itertools import batched
from typing import Any

import numpy as np
import torch

from vsbench.core.arrays import Array
from vsbench.core.errors import InputError
from vsbench.video.hf_models import BUILT_IN_KERNELS, HfModel

DEFAULT_TEXT_MODEL = "hf:sentence-transformers/all-MiniLM-L6-v2"
BATCH_SIZE = 32


class TextEncoder:
    """The text model `name`: `hf:ORG/MODEL`, `hf:ORG/MODEL@REVISION` or `hf:DIRECTORY`."""

    def __init__(self, name: str = DEFAULT_TEXT_MODEL, device: str = "cpu") -> None:
        self.model = HfModel.parse(name)
        self.has_joint_space = self.model.has_joint_space
        """Whether its embeddings are comparable with the features of the backbone `name`."""
        self._device = device

    def embed(self, texts: Sequence[str]) -> Array:
        """Return an L2-normalized float32 row for each of `texts`. Equal texts get equal rows."""
        if isinstance(texts, str):
            raise InputError("embed takes a sequence of strings. For one string, pass [text].")
        unique_texts = sorted(set(texts) or {""}, key=lambda text: (len(text), text))
        encode = self._encode_batch
        with torch.inference_mode():
            batches = [encode(list(batch)) for batch in batched(unique_texts, BATCH_SIZE)]
            vectors = torch.nn.functional.normalize(torch.cat(batches)).cpu().numpy()
        indices = {text: index for index, text in enumerate(unique_texts)}
        return vectors[np.array([indices[text] for text in texts], np.int64)]

    @cached_property
    def _encode_batch(self) -> Callable[[list[str]], torch.Tensor]:
        return self._load_joint_encoder() if self.has_joint_space else self._load_sentence_encoder()

    def _load_joint_encoder(self) -> Callable[[list[str]], torch.Tensor]:
        tokenizer = self.model.load("AutoTokenizer")
        network, _ = self.model.load_network()
        self._require_vocabulary(tokenizer)
        network.to(self._device)
        max_length = network.config.text_config.max_position_embeddings

        def encode(texts: list[str]) -> torch.Tensor:
            # SigLIP pools the last position, so it needs the padding that it was trained with.
            tokens = tokenizer(
                texts,
                padding="max_length",
                truncation=True,
                max_length=max_length,
                return_tensors="pt",
            )
            return network.get_text_features(**tokens.to(self._device)).pooler_output

        return encode

    def _load_sentence_encoder(self) -> Callable[[list[str]], torch.Tensor]:
        revision = self.model.revision
        with self.model.translate_errors():
            from sentence_transformers import SentenceTransformer

            network: Any = SentenceTransformer(
                self.model.source,
                device=self._device,
                revision=revision,
                trust_remote_code=False,
                model_kwargs={"dtype": "float32", **BUILT_IN_KERNELS},
            )
            encode = partial(network.encode, convert_to_tensor=True, show_progress_bar=False)
            encode(["a"])  # an image model loads, but fails here
            self._require_vocabulary(network.tokenizer)
        return encode

    def _require_vocabulary(self, tokenizer: Any) -> None:
        """Reject the empty tokenizer that transformers creates if the model has no such files."""
        if len(tokenizer) <= len(tokenizer.all_special_tokens):
            raise InputError(f"{self.model.name} has no tokenizer files.")
