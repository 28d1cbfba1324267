"""A pretrained sentence encoder, run on this machine. Only its weights are downloaded, and nothing is uploaded."""

import contextlib
import hashlib
import json
import logging
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future, wait
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import normalize

from dbn.errors import TeacherError
from dbn.text import languages
from dbn.text.bags import Bags
from dbn.training.run import Run

# Both are small, and under the Apache 2.0 licence.
ENGLISH = "sentence-transformers/all-MiniLM-L6-v2"
MULTILINGUAL = "ibm-granite/granite-embedding-107m-multilingual"

MAX_TOKENS = 128
KEY_BYTES = 12
ANSWER_SECONDS, DOWNLOAD_SECONDS = 8, 600

_FILES = ["*.json", "*.txt", "*.model", "model.safetensors", "model-*.safetensors"]
_POOLING = "1_Pooling/config.json"
_WHOLE = ("*.safetensors", "tokenizer.json", "tokenizer_config.json", _POOLING)
_TOKENS_AT_ONCE = {"cpu": 2048, "cuda": 65_536}
_MOSTLY = 0.9
_WORD_MARKS = ("▁", "Ġ")


def choose_teacher(name: str, bags: Bags) -> str:
    if name != "auto":
        return name
    spoken = languages.detect(bags.terms)
    english = (spoken == languages.NAMES.index("english")).sum() >= _MOSTLY * (spoken != languages.UNKNOWN).sum()
    words = [word for row in range(min(len(bags), 200)) for word in bags.words(row)]
    return ENGLISH if english and sum(map(str.isascii, words)) >= _MOSTLY * len(words) else MULTILINGUAL


class Download:
    """Starts at once, on a thread of its own, so that it overlaps the rest of a training."""

    def __init__(self, name: str) -> None:
        self.name = name
        self._answered = threading.Event()
        self._folder: Future[Path] = Future()
        threading.Thread(target=self._fetch, name="teacher", daemon=True).start()

    def folder(self, run: Run) -> Path:
        """Raises TeacherError, and soon if the hub does not answer."""
        for second in range(DOWNLOAD_SECONDS):
            if wait([self._folder], 1).done:
                return self._folder.result()
            if second >= ANSWER_SECONDS and not self._answered.is_set():
                raise TeacherError("the model hub does not answer")
            run.report("downloading the teacher", second, DOWNLOAD_SECONDS)
        raise TeacherError(f"its download took over {DOWNLOAD_SECONDS} seconds")

    def _fetch(self) -> None:
        try:
            self._folder.set_result(Path(self.name) if Path(self.name).is_dir() else self._from_hub())
        except Exception as error:  # the hub's client has no one base class
            self._folder.set_exception(TeacherError.of(error))

    def _from_hub(self) -> Path:
        import huggingface_hub as hub
        from huggingface_hub import errors, utils

        logging.getLogger("huggingface_hub").setLevel(logging.ERROR)
        utils.disable_progress_bars()
        if self.name.startswith(("/", ".", "~")):
            raise FileNotFoundError("there is no such folder")
        cached = hub.try_to_load_from_cache(self.name, "config.json")
        # A download that was cut short, or another program's, may lack a part.
        if isinstance(cached, str) and all(any(Path(cached).parent.glob(part)) for part in _WHOLE):
            return Path(cached).parent
        with contextlib.suppress(errors.OfflineModeIsEnabled):  # then the cache alone is asked
            hub.model_info(self.name, timeout=ANSWER_SECONDS)
        self._answered.set()
        return Path(hub.snapshot_download(self.name, allow_patterns=_FILES, ignore_patterns=["onnx/*", "openvino/*"]))


class Teacher:
    """Raises TeacherError unless the folder has an encoder in safetensors that needs no code of its own."""

    def __init__(self, folder: Path, run: Run) -> None:
        self._run = run
        try:
            import transformers

            transformers.logging.set_verbosity_error()
            transformers.logging.disable_progress_bar()
            safely: dict[str, Any] = {"trust_remote_code": False, "local_files_only": True}
            dtype = torch.bfloat16 if run.has_bfloat16 else torch.float32
            self._model = transformers.AutoModel.from_pretrained(folder, use_safetensors=True, dtype=dtype, **safely)
            self._tokenizer = transformers.AutoTokenizer.from_pretrained(folder, **safely)
            pooling = json.loads((folder / _POOLING).read_bytes()) if (folder / _POOLING).exists() else {}
            self._first_token = pooling.get("pooling_mode_cls_token") or pooling.get("pooling_mode") == "cls"
            self._longest = min(MAX_TOKENS, getattr(self._model.config, "max_position_embeddings", MAX_TOKENS + 2) - 2)
            self._model.to(run.device)
            self.work_per_token = self._model.num_parameters(exclude_embeddings=True)
            probe = self._pooled(self.tokens(["what does this say"]))
        except torch.OutOfMemoryError:
            raise
        except Exception as error:  # nor has transformers
            raise TeacherError.of(error) from error
        self.dimensions = probe.shape[1]
        self._identity = hashlib.sha256(bytes([bool(self._first_token)]))
        for weights in sorted(folder.glob("*.safetensors")):
            with weights.open("rb") as file:
                self._identity.update(hashlib.file_digest(file, "sha256").digest())

    def key(self, text: str) -> bytes:
        """The same for the same weights and text."""
        digest = self._identity.copy()
        digest.update(text.encode(errors="replace"))
        return digest.digest()[:KEY_BYTES]

    def tokens(self, texts: Sequence[str]) -> list[list[int]]:
        return self._tokenizer(list(texts), truncation=True, max_length=self._longest)["input_ids"] if texts else []

    def words(self) -> list[str]:
        """The whole words of its vocabulary, in which the commoner come first."""
        pieces = [piece for piece, _ in sorted(self._tokenizer.get_vocab().items(), key=lambda pair: pair[1])]
        marked = [piece[1:] for piece in pieces if piece.startswith(_WORD_MARKS)]
        whole = marked if len(marked) > len(pieces) / 10 else pieces
        return list(dict.fromkeys(word.lower() for word in whole if len(word) > 2 and word.isalpha()))

    def embed(self, tokens: list[list[int]], advance: Callable[[int], None]) -> Tensor:
        """Unit vectors, on the run's device. `advance` hears of the tokens in each batch."""
        vectors = torch.zeros(len(tokens), self.dimensions, device=self._run.device)
        order = sorted(range(len(tokens)), key=lambda row: -len(tokens[row]))
        while order:
            size = max(1, _TOKENS_AT_ONCE[self._run.device.type] // max(1, len(tokens[order[0]])))
            rows, order = order[:size], order[size:]
            vectors[rows] = self._pooled([tokens[row] for row in rows])
            advance(sum(len(tokens[row]) for row in rows))
        if not vectors.isfinite().all():
            raise TeacherError("its vectors are not finite")
        return vectors

    @torch.no_grad()
    def _pooled(self, tokens: list[list[int]]) -> Tensor:
        longest, filler = max(1, *map(len, tokens)), self._tokenizer.pad_token_id or 0
        ids = torch.tensor([row + [filler] * (longest - len(row)) for row in tokens]).to(self._run.device)
        mask = (torch.arange(longest) < torch.tensor([len(row) for row in tokens])[:, None]).to(self._run.device)
        states = self._model(input_ids=ids, attention_mask=mask.long()).last_hidden_state.float()
        return normalize(states[:, 0] if self._first_token else (states * mask[..., None]).sum(1))
