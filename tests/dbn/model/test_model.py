import json
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from safetensors.numpy import save

from dbn.errors import ModelError
from dbn.model import model as model_module
from dbn.model.model import Model
from dbn.model.network import Layer
from dbn.training import train
from tests.dbn.planted import TINY, planted, planted_bags


@pytest.fixture(scope="module")
def model():
    return train(planted_bags(), TINY, device="cpu")


def test_codes_have_the_promised_form(model):
    codes = model.encode_texts([*planted(5)[0], "", "zzzzqq"])
    assert codes.known.tolist() == [True] * 5 + [False] * 2
    assert (codes.vectors.shape, codes.vectors.dtype) == ((7, 10), np.float32)
    assert (codes.bits.shape, codes.bits.dtype) == ((7, 4), np.uint8)
    assert np.allclose(np.linalg.norm(codes.vectors[:5], axis=1), 1, atol=1e-6)
    assert not codes.vectors[5:].any() and not codes.bits[5:].any()
    assert model.encode_texts([]).vectors.shape == (0, 10)


def test_codes_do_not_depend_on_the_batch(model):
    texts = planted(1030, seed=1)[0]
    together = model.encode_texts(texts)
    for row in (0, 3, 511, 512, 1029):
        alone = model.encode_texts([texts[row]])
        assert (alone.vectors[0] == together.vectors[row]).all() and (alone.bits[0] == together.bits[row]).all()


def test_a_model_survives_its_bytes(model):
    loaded = Model.from_bytes(model.to_bytes())
    texts = planted(20)[0]
    assert (loaded.name, loaded.info, loaded.lexicon.words) == (model.name, model.info, model.lexicon.words)
    assert all((a == b).all() for a, b in zip(loaded.encode_texts(texts), model.encode_texts(texts), strict=True))


def test_the_name_follows_the_weights_and_not_the_info(model):
    assert len(model.name) == 16
    assert Model(model.lexicon, model.network, {"seconds": 1}, ranking=model.ranking).name == model.name
    shifted = replace(model.network, bias=model.network.bias + 1)
    assert Model(model.lexicon, shifted, model.info, ranking=model.ranking).name != model.name


def test_damaged_bytes_are_refused(model):
    data = model.to_bytes()
    header_end = 8 + int.from_bytes(data[:8], "little")
    damaged = [b"", b"not a model", data[:100], data[:-1], data + b"x", save({"other": np.zeros(3)})]
    for at in np.random.default_rng(0).integers(header_end, len(data), 40):
        damaged.append(data[:at] + bytes([data[at] ^ 0x41]) + data[at + 1 :])
    for each in damaged:
        with pytest.raises(ModelError):
            Model.from_bytes(each)


def test_another_format_is_refused_by_name(model, monkeypatch):
    data = model.to_bytes()
    monkeypatch.setattr(model_module, "FORMAT", 1)
    with pytest.raises(ModelError, match="format version is 2, and this release reads 1"):
        Model.from_bytes(data)


def test_weights_that_the_forward_pass_cannot_use_are_refused(model):
    network = model.network
    stray = network.vocabulary._replace(columns=network.vocabulary.columns + 1)
    for change, message in (
        ({"bias": network.bias * np.nan}, "NaN"),
        ({"scales": network.scales * np.float32(1e30)}, "huge"),
        ({"bits_tower": (Layer(np.zeros((64, 64), np.float32), network.bias),) * 30}, "larger than training"),
        ({"vocabulary": stray}, "maps a word to input"),
        ({"vector_tower": network.vector_tower[1:]}, "belongs"),
    ):
        with pytest.raises(ModelError, match=message):
            Model(model.lexicon, replace(network, **change), {})


@pytest.mark.parametrize("info", [[], {"recipe": "default"}, {"warm_starts": "1"}, {"documents": None}])
def test_a_damaged_description_is_refused(model, info):
    copy = model.with_parts(None, None)
    copy.info = info
    with pytest.raises(ModelError, match="description"):
        Model.from_bytes(copy.to_bytes())


def test_loading_and_judging_need_no_torch(model, tmp_path):
    (tmp_path / "model").write_bytes(model.to_bytes())
    script = (
        "import json, pathlib, sys, dbn.quality.gate, dbn.recipe\n"
        "model = dbn.quality.gate.Model.from_bytes(pathlib.Path(sys.argv[1]).read_bytes())\n"
        "print(json.dumps([model.encode_texts([sys.argv[2]]).bits.tolist(), 'torch' in sys.modules]))"
    )
    text = planted(1)[0][0]
    output = subprocess.check_output([sys.executable, "-c", script, tmp_path / "model", text])
    assert json.loads(output) == [model.encode_texts([text]).bits.tolist(), False]
