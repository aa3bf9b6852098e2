"""Locating and loading Hugging Face models. Code in a model's repository is never run."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from vsbench.core.errors import InputError
from vsbench.core.formatting import format_list, get_first_line
from vsbench.core.signature import compute_digest
from vsbench.io.text_files import compute_file_digest

HF_PREFIX = "hf:"
MODEL_FILE_SUFFIXES = (".json", ".safetensors", ".bin")
# A config can name a kernel on the Hub as its implementation. None selects a built-in one.
BUILT_IN_KERNELS = {"attn_implementation": None, "experts_implementation": None}


@dataclass(frozen=True)
class HfModel:
    source: str
    """A repository id, or the absolute path of a directory."""
    requested_revision: str | None = None

    @classmethod
    def parse(cls, name: str) -> HfModel:
        """Parse `hf:ORG/MODEL`, `hf:ORG/MODEL@REVISION` or `hf:DIRECTORY`.

        The revision of a directory is the digest of its files, which is verified.
        """
        source = name.removeprefix(HF_PREFIX).strip()
        if not name.startswith(HF_PREFIX) or not source:
            raise InputError(f"{name!r} is not a model name. Write hf:ORG/MODEL or hf:DIRECTORY.")
        revision = None
        if "@" in source and not Path(source).expanduser().is_dir():
            source, _, revision = source.rpartition("@")
        path = Path(source).expanduser()
        if path.is_dir():
            model = cls(str(path.resolve()))
            if revision and revision != model.description["weights"]:
                raise InputError(f"The files in {path} are not those of revision {revision}.")
            return model
        if path.is_absolute() or source.startswith("."):
            raise InputError(f"Cannot load hf:{source}: {path} is not a directory.")
        return cls(source, revision or None)

    @property
    def name(self) -> str:
        return HF_PREFIX + self.source

    @property
    def is_local(self) -> bool:
        return Path(self.source).is_absolute()

    @cached_property
    def revision(self) -> str | None:
        """The commit that every file is loaded from, or None for a directory."""
        if self.is_local:
            return None
        with self.translate_errors():
            from huggingface_hub import hf_hub_download

            config = hf_hub_download(self.source, "config.json", revision=self.requested_revision)
        return Path(config).parent.name  # the cache's layout is snapshots/COMMIT/FILE

    @cached_property
    def description(self) -> dict[str, str | None]:
        """What identifies the weights: the commit, or the digest of a directory's model files."""
        if not self.is_local:
            return {"weights": None, "revision": self.revision}
        digests = [
            (file.name, compute_file_digest(file))
            for file in sorted(Path(self.source).iterdir())
            if file.suffix in MODEL_FILE_SUFFIXES
        ]
        return {"weights": compute_digest(digests, 64)}

    @cached_property
    def has_joint_space(self) -> bool:
        """Whether the model embeds images and text in one space, as CLIP does."""
        config = self.load("AutoConfig")
        from transformers import MODEL_MAPPING

        network_class = MODEL_MAPPING.get(type(config), None)
        return all(hasattr(network_class, f"get_{kind}_features") for kind in ("image", "text"))

    def load(self, auto_class_name: str, **options: object) -> Any:
        """Return the result of `from_pretrained` of the transformers class `auto_class_name`."""
        revision = self.revision
        with self.translate_errors():
            import transformers

            return getattr(transformers, auto_class_name).from_pretrained(
                self.source, revision=revision, trust_remote_code=False, **options
            )

    def load_network(self) -> tuple[Any, bool]:
        """Return the float32 network, and whether its pooler is random.

        A classifier's files have no pooler. Any other missing parameter raises InputError.
        """
        network, report = self.load(
            "AutoModel", dtype="float32", output_loading_info=True, **BUILT_IN_KERNELS
        )
        missing_names = sorted(report["missing_keys"])
        if names := [name for name in missing_names if not name.startswith("pooler.")]:
            raise InputError(f"The weights of {self.name} lack {format_list(names)}.")
        return network, bool(missing_names)

    @contextmanager
    def translate_errors(self) -> Iterator[None]:
        """Raise InputError for a failure to load, and hide transformers' progress and reports."""
        if not find_spec("transformers"):
            raise InputError(
                f'{self.name} needs transformers: pip install ".[hf]" in the vsbench repository.'
            )
        from transformers.utils import logging

        verbosity, shows_progress = logging.get_verbosity(), logging.is_progress_bar_enabled()
        logging.set_verbosity_error()
        logging.disable_progress_bar()
        try:
            yield
        except InputError:
            raise
        except Exception as error:  # the Hub's client and transformers raise many exception types
            if "trust_remote_code" in str(error):
                cause = "it needs code from its repository, which vsbench never runs."
            else:
                cause = f"{type(error).__name__}: {get_first_line(error)}"
            raise InputError(f"Cannot load {self.name}: {cause}") from None
        finally:
            logging.set_verbosity(verbosity)
            if shows_progress:
                logging.enable_progress_bar()
