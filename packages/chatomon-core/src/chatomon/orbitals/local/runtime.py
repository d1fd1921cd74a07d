"""What every local model needs: its files, a session, a tokenizer and the shared threads."""

import asyncio
import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import onnxruntime  # type: ignore[import-untyped]
import tokenizers
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray

from chatomon.errors import ChatomonConfigError

T = TypeVar("T")
Vectors = NDArray[np.float32]

THREADS = min(4, os.cpu_count() or 1)
"""How many local models can run at one time in a process."""
_SLOW_OPTIMIZERS = ["SkipLayerNormFusion"]
"""The fused operator is slower than the two that it replaces, by a fifth of the encoder's time."""


@cache
def _pool_of(process: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(THREADS, thread_name_prefix="chatomon-model")


def pool() -> ThreadPoolExecutor:
    """The threads on which all local models run. A forked process gets new ones."""
    return _pool_of(os.getpid())


async def run(function: Callable[..., T], *args: Any) -> T:
    """Run one short job on the pool. A job that has not begun is dropped on cancellation."""
    return await asyncio.wrap_future(pool().submit(function, *args))


class Session:
    """An ONNX graph. Any number of threads may share it."""

    def __init__(self, graph: Path | bytes) -> None:
        onnxruntime.disable_telemetry_events()  # In case the application imported it first.
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # Turns run side by side, so each keeps to one core.
        self._session = onnxruntime.InferenceSession(
            graph, options, ["CPUExecutionProvider"], disabled_optimizers=_SLOW_OPTIMIZERS
        )
        self._inputs = [wanted.name for wanted in self._session.get_inputs()]

    def run(self, **inputs: NDArray[Any]) -> Vectors:
        """The first output. Inputs that the graph does not declare are left out."""
        output: Vectors = self._session.run(None, {name: inputs[name] for name in self._inputs})[0]
        return output

    def run_tokens(self, ids: list[int]) -> Vectors:
        """The first output for one text, of a graph with the usual inputs of a transformer."""
        row = np.array([ids], dtype=np.int64)
        output = self.run(input_ids=row, attention_mask=np.ones_like(row), token_type_ids=row * 0)
        return np.asarray(output[0])


class Tokenizer:
    """A `tokenizer.json` that neither pads nor truncates, with `tokenizers` 0.x or 1.x.

    litellm and transformers require 0.x, which shares no way to encode with 1.x.
    """

    def __init__(self, path: Path) -> None:
        tokenizer: Any = tokenizers.Tokenizer.from_file(str(path))
        self._options: dict[str, None] = {}
        if hasattr(tokenizer, "compile"):
            tokenizer, self._options = tokenizer.compile(), {"padding": None, "truncation": None}
        else:
            tokenizer.no_padding()
            tokenizer.no_truncation()
        self._tokenizer = tokenizer

    def ids(self, text: str, *, special_tokens: bool = True) -> list[int]:
        encoding = self._tokenizer.encode(text, add_special_tokens=special_tokens, **self._options)
        return list(encoding.ids)

    def token(self, token_id: int) -> str:
        return str(self._tokenizer.id_to_token(token_id))


def fetch(model: str, name: str, revision: str | None = None) -> Path:
    """A file in a folder or a Hugging Face repository. A download shows a progress bar."""
    if Path(model).is_dir():
        return Path(model, name)
    with suppress(FileNotFoundError):
        return Path(hf_hub_download(model, name, revision=revision, local_files_only=True))
    return Path(hf_hub_download(model, name, revision=revision))


@contextmanager
def loading(model: str, advice: str) -> Iterator[None]:
    """Turn any failure to load a model into one error that says what to do."""
    try:
        yield
    except Exception as error:
        raise ChatomonConfigError(
            f"The model {model!r} could not be loaded. {advice} The cause: {error}"
        ) from error


def sigmoid(logits: Vectors) -> Vectors:
    return np.asarray((1 + np.tanh(logits / 2)) / 2)


def softmax(logits: Vectors) -> Vectors:
    powers = np.exp(logits - logits.max(axis=-1, keepdims=True))
    return np.asarray(powers / powers.sum(axis=-1, keepdims=True))
