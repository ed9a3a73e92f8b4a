"""A sentence embedder on this machine, from an ONNX file. Every token of a text counts."""

import json
import os
import threading
from collections.abc import Sequence
from importlib import import_module
from typing import Any

from trialrun.core.errors import ConfigError, MissingEvidence
from trialrun.core.values.text import shorten
from trialrun.providers.embeddings.vectors import Vector, blend, require_vectors

DEFAULT_MODEL = "Xenova/all-MiniLM-L6-v2"
_EXTRA = ("huggingface_hub", "numpy", "onnxruntime", "tokenizers")
# Sentence models are trained on short passages, and read longer ones poorly.
_WINDOW_TOKENS = 256
_MOST_UNKNOWN = 0.2

_loaded: dict[str, "LocalEmbedder"] = {}
_loading = threading.Lock()


def local_embedder(name: str, folder: str | None) -> "LocalEmbedder":
    """For `local` or `local:NAME_OR_FOLDER`, loaded once. Blocks, and raises `ConfigError`."""
    source = name.partition(":")[2].strip() or DEFAULT_MODEL
    path = os.path.abspath(os.path.join(folder or "", os.path.expanduser(source)))
    source = path if os.path.isdir(path) or source.startswith((".", "~")) else source
    with _loading:
        if source not in _loaded:
            _loaded[source] = _load(source)
        return _loaded[source]


def _load(source: str) -> "LocalEmbedder":
    try:
        for module in _EXTRA:
            import_module(module)
    except ImportError:
        raise ConfigError(
            "a local embedder needs the embed extra. Run: pip install 'trialrun[embed]'"
        ) from None
    try:
        return LocalEmbedder(
            _file(source, "tokenizer.json"), _file(source, "onnx/model.onnx", "model.onnx")
        )
    except Exception as error:  # Each of these libraries has errors of its own.
        raise ConfigError(
            f"the local embedder '{source}' cannot be loaded: {shorten(str(error), 300)}\nGive a "
            "folder, or a name on Hugging Face, that holds tokenizer.json and onnx/model.onnx."
        ) from None


def _file(source: str, *names: str) -> str:
    """The first of these files that the model has. The hub is asked only for what is not cached."""
    if os.path.isabs(source):
        for name in names:
            if os.path.isfile(path := os.path.join(source, name)):
                return path
        raise FileNotFoundError(f"there is no {names[0]} in it.")
    download, errors = import_module("huggingface_hub").hf_hub_download, []
    for cached in (True, False):
        for name in names:
            try:
                return str(download(source, name, local_files_only=cached))
            except Exception as error:
                errors.append(error)
    raise errors[len(names)]


class LocalEmbedder:
    """The mean of the tokens' vectors, over as many windows as a text needs."""

    def __init__(self, tokenizer_file: str, model_file: str) -> None:
        runtime = import_module("onnxruntime")
        runtime.disable_telemetry_events()
        self._session = runtime.InferenceSession(model_file, providers=["CPUExecutionProvider"])
        self._tokenizer = import_module("tokenizers").Tokenizer.from_file(tokenizer_file)
        self._tokenizer.no_padding()
        self._tokenizer.no_truncation()
        vocabulary = json.loads(self._tokenizer.to_str())["model"]
        unknown = vocabulary.get("unk_token")
        self._unknown = (
            self._tokenizer.token_to_id(unknown) if unknown else vocabulary.get("unk_id")
        )

    def embed(self, texts: Sequence[str]) -> list[Vector]:
        return [self._text(text) for text in texts]

    def _text(self, text: str) -> Vector:
        text = text.encode(errors="backslashreplace").decode()
        whole = self._tokenizer.encode(text)
        marked = [at for at, special in enumerate(whole.special_tokens_mask) if not special]
        ids = whole.ids
        start, end = (marked[0], marked[-1] + 1) if marked else (0, 0)
        tokens = ids[start:end]
        # All unknown words are one token, so two texts in another script would look the same.
        if not tokens or tokens.count(self._unknown) > _MOST_UNKNOWN * len(tokens):
            raise MissingEvidence(
                "the local embedder cannot read much of this text. Use a model for its language."
            )
        size = _WINDOW_TOKENS - (len(ids) - len(tokens))
        windows = [tokens[at : at + size] for at in range(0, len(tokens), size)]
        vectors = [self._window([*ids[:start], *window, *ids[end:]]) for window in windows]
        return blend(require_vectors(vectors, len(windows)), [len(window) for window in windows])

    def _window(self, ids: list[int]) -> Vector:
        numpy = import_module("numpy")
        row = numpy.array([ids], dtype=numpy.int64)
        known: dict[str, Any] = {
            "input_ids": row,
            "attention_mask": numpy.ones_like(row),
            "token_type_ids": numpy.zeros_like(row),
        }
        inputs = {each.name: known[each.name] for each in self._session.get_inputs()}
        output = self._session.run(None, inputs)[0][0]
        return list((output.mean(axis=0) if output.ndim == 2 else output).tolist())
