"""What can be known of the GPU's path without one."""

from contextlib import nullcontext
from dataclasses import replace

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from dbn.errors import TrainingError
from dbn.training import device, neighbours, student, train
from dbn.training.autoencoder import learn_reconstruction
from dbn.training.finetuning import learn_neighbours
from dbn.training.net import Net
from dbn.training.pretraining import pretrain
from dbn.training.run import Run
from dbn.training.sparse import SparseMatrix
from tests.dbn.planted import TINY, planted_bags

META = torch.device("meta")


class Strict(TorchDispatchMode):
    """Fails on an operation that mixes devices. A value read back fails within a step, and is 1 outside."""

    in_step = False

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        tensors = [each for each in tree_leaves((args, kwargs)) if isinstance(each, torch.Tensor)]
        assert len({each.device for each in tensors if each.dim()}) <= 1, f"{operation} mixes devices"
        if operation is torch.ops.aten._local_scalar_dense.default and args[0].is_meta:
            assert not self.in_step, "a step waits for the device"
            return 1.0
        return operation(*args, **(kwargs or {}))


class Pretend(Run):
    def __init__(self, mode):
        super().__init__(torch.device("cpu"), 0, "", None, None)
        self.device, self._mode, self.stages = META, mode, []

    def stage(self, stage, documents, batch_size, epochs, step):
        self._mode.in_step = True
        step(torch.arange(32, device=META), 0, 1.0)
        self._mode.in_step = False
        self.stages.append(stage)

    def mixed_precision(self):
        return nullcontext()


def test_no_stage_mixes_devices_or_waits_within_a_step(monkeypatch):
    monkeypatch.setitem(neighbours._BLOCK, "meta", 2048)
    documents = SparseMatrix(torch.zeros(200, 9, dtype=torch.int32), torch.ones(200, 9), 3000).to(META)
    with Strict() as mode:
        run = Pretend(mode)
        neighbours.topicality(run, documents)
        net = Net(run, TINY, documents.inputs)
        pretrain(run, net, documents, 1)
        learn_neighbours(run, net, documents, 1, 0.01, replace(documents, inputs=200))
        student.fit(run, documents, run.normal(200, 16), run.normal(3000, 16), 1000)
        classic = Pretend(mode)
        learn_reconstruction(classic, Net(classic, TINY, documents.inputs), documents, 1, 0.01)
    assert {"pretraining layer 1", "fine-tuning", "distilling"} <= set(run.stages) and "fine-tuning" in classic.stages


def test_a_card_that_torch_cannot_use_is_passed_over(monkeypatch):
    ones = torch.ones

    def without_kernels(*shape, **options):
        if options.get("device") == "cuda":
            raise RuntimeError("CUDA error: no kernel image is available\nand more")
        return ones(*shape, **options)

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch, "ones", without_kernels)
    info = train(planted_bags(120), TINY).info
    assert info["device"] == "cpu" and info["gpu_fault"].endswith("no kernel image is available)")
    with pytest.raises(TrainingError, match="no kernel image"):
        train(planted_bags(120), TINY, device="cuda")


def test_a_full_gpu_is_passed_over(monkeypatch):
    def work(place):
        if place.type == "cuda":
            raise torch.OutOfMemoryError
        return place.type

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(device, "_fault_of_gpu", lambda: None)
    assert device.on_device("auto", work) == ("cpu", "the GPU ran out of memory")
