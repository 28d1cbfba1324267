"""One run of training: its device, randomness, progress and checkpoint."""

import hashlib
import json
import math
import time
from collections.abc import Callable
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor

from dbn.errors import TrainingError
from dbn.recipe import Progress

# From a batch's rows, the steps done so far and the share of the full learning rate, to the batch's loss.
Step = Callable[[Tensor, int, float], Tensor]

CHECKPOINT_SECONDS = 5.0
_WARM_UP = 0.1


class Run:
    """Stages hold whatever they learn in tensors from `keep`, change them in place, and loop through `stage`.

    A resumed run executes the same code: `keep` hands back the saved tensors, and `stage` skips the epochs that are
    done. Every epoch seeds its own randomness, so on a CPU the result is that of a run that was never stopped.
    """

    def __init__(
        self, device: torch.device, seed: int, fingerprint: str, checkpoint: Path | None, progress: Progress | None
    ) -> None:
        self.device = device
        self.losses: dict[str, list[float]] = {}
        self._seed, self._fingerprint, self._checkpoint, self._progress = seed, fingerprint, checkpoint, progress
        self._generator = torch.Generator(device)
        self._tensors: dict[str, Tensor] = {}
        self._saved_at = time.monotonic()
        # Emulated bfloat16 is many times slower than float32.
        if device.type == "cuda":
            self.has_bfloat16 = torch.cuda.is_bf16_supported(including_emulation=False)
        else:
            self.has_bfloat16 = bool(torch.cpu.get_capabilities().get("avx512_bf16"))
        self._restore()

    def keep(self, name: str, make: Callable[[], Tensor]) -> Tensor:
        if name not in self._tensors:
            self._reseed(name)
            self._tensors[name] = make().to(self.device).contiguous()
        return self._tensors[name]

    def stage(self, stage: str, documents: int, batch_size: int, epochs: int, step: Step) -> None:
        """Go through the epochs that are still to do, each in a random order and in batches of nearly equal sizes."""
        steps = math.ceil(documents / batch_size)
        for number in range(len(self.losses.get(stage, ())), epochs):
            self._reseed(f"{stage} {number}")
            order = torch.randperm(documents, generator=self._generator, device=self.device)
            batches = enumerate(order.tensor_split(steps), number * steps)
            losses = [step(batch, done, _one_cycle(done, epochs * steps)) for done, batch in batches]
            loss = torch.stack(losses).mean().item()  # the one wait for the device in an epoch
            if not math.isfinite(loss):
                self.discard_checkpoint()
                raise TrainingError(f"training diverged: the loss is {loss} in epoch {number + 1} of {stage}")
            self.losses.setdefault(stage, []).append(round(loss, 5))
            if time.monotonic() - self._saved_at >= CHECKPOINT_SECONDS:
                self._save()
            self.report(stage, number + 1, epochs)

    def report(self, stage: str, done: int, total: int) -> None:
        """Call this only between epochs: if the listener raises, the run is saved as it stands."""
        try:
            if self._progress:
                self._progress(stage, done, total)
        except BaseException:
            self._save()
            raise

    def unsaved(self) -> "Run":
        """For a stage that is quicker to repeat than to save. It starts by saving this run."""
        self._save()
        return Run(self.device, self._seed, self._fingerprint, None, self._progress)

    def uniform(self, *shape: int) -> Tensor:
        return torch.rand(shape, generator=self._generator, device=self.device)

    def normal(self, *shape: int) -> Tensor:
        return torch.randn(shape, generator=self._generator, device=self.device)

    def integers(self, below: int, *shape: int) -> Tensor:
        return torch.randint(below, shape, generator=self._generator, device=self.device)

    def mixed_precision(self) -> torch.autocast:
        return torch.autocast(self.device.type, torch.bfloat16, enabled=self.has_bfloat16, cache_enabled=False)

    def discard_checkpoint(self) -> None:
        if self._checkpoint:
            self._checkpoint.unlink(missing_ok=True)
            _partial(self._checkpoint).unlink(missing_ok=True)

    def _reseed(self, purpose: str) -> None:
        self._generator.manual_seed(int.from_bytes(hashlib.sha256(f"{self._seed} {purpose}".encode()).digest()[:7]))

    def _save(self) -> None:
        if self._checkpoint:
            tensors = {name: tensor.detach().cpu() for name, tensor in self._tensors.items()}
            losses = json.dumps(self.losses)
            self._checkpoint.parent.mkdir(parents=True, exist_ok=True)
            save_file(tensors, _partial(self._checkpoint), {"losses": losses, "seal": self._seal(tensors, losses)})
            _partial(self._checkpoint).replace(self._checkpoint)
        self._saved_at = time.monotonic()

    def _restore(self) -> None:
        if not self._checkpoint or not self._checkpoint.exists():
            return
        try:
            with safe_open(self._checkpoint, "pt") as file:
                metadata = file.metadata() or {}
                tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        except SafetensorError:
            return
        if metadata.get("seal") == self._seal(tensors, metadata.get("losses", "")):
            self.losses = json.loads(metadata["losses"])
            self._tensors = {name: tensor.to(self.device, copy=True) for name, tensor in tensors.items()}

    def _seal(self, tensors: dict[str, Tensor], losses: str) -> str:
        """Differs for other documents, another recipe, or a file that was not written whole."""
        digest = hashlib.sha256(f"{self._fingerprint} {losses}".encode())
        for name in sorted(tensors):
            digest.update(name.encode())
            digest.update(tensors[name].reshape(-1).view(torch.uint8).numpy().data)
        return digest.hexdigest()


def _one_cycle(steps_done: int, steps: int) -> float:
    """The share of the full learning rate: quickly up to one, then straight down to zero."""
    position = (steps_done + 0.5) / steps
    return min(position / _WARM_UP, (1 - position) / (1 - _WARM_UP))


def _partial(checkpoint: Path) -> Path:
    return checkpoint.with_name(f"{checkpoint.name}.partial")
