import io
import pickle
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import paracount
from paracount.assays import ASSAYS
from paracount.learning.model import Model
from paracount.learning.network import rounded_layer
from paracount_storage.errors import InputError


@pytest.fixture(scope="module")
def model():
    return ASSAYS["leishmania"].open_model()


@given(st.integers(0, 2**32))
def test_no_input_beyond_its_reach_changes_an_answer(cpu, model, seed):
    network, rng = model.networks["infection"], np.random.default_rng(seed)
    planes, changed = rng.integers(0, 128, (2, 1, 150, 157, 4), np.uint8)
    place = rng.integers(0, 75, 2)
    near = 0, *(slice(max(2 * side - network.reach_px, 0), 2 * side + 2 + network.reach_px) for side in place)
    changed[near] = planes[near]
    for first, second in zip(network.run(cpu, planes), network.run(cpu, changed), strict=True):
        np.testing.assert_array_equal(first[0, *place], second[0, *place])
        assert (first != second).any()


@given(st.integers(0, 2**32))
def test_a_rounded_layer_computes_what_the_real_one_does(cpu, seed):
    rng = np.random.default_rng(seed)
    weights, bias, gains = rng.normal(0, 0.1, (1, 1, 16, 16)), rng.normal(40, 20, 16), rng.uniform(0, 0.5, 16)
    maps, shortcut = rng.integers(0, 128, (2, 1, 9, 9, 16), np.uint8)
    found = cpu.layer(maps, rounded_layer(weights, bias, gains, 1), shortcut)
    assert np.abs(found - (maps @ weights[0, 0] + bias + shortcut * gains).clip(0, 127)).max() < 2


@pytest.mark.parametrize(
    ("name", "spoil"),
    [
        ("2.weights", lambda array: array[:, :, :8]),
        ("2.weights", lambda array: array.astype(np.int16)),
        ("1.weights", lambda array: array.ravel()),
        ("3.shifts", lambda array: array + 40),
        ("3.bias", lambda array: array[:16]),
        ("wiring", lambda array: array[::-1]),
        ("wiring", lambda array: array * (1, 1, 0, 1) + (0, 0, 1, 0)),
        ("wiring", lambda array: array * (1, 1, 1, 2)),
        ("wiring", lambda array: array[:0]),
        ("wiring", lambda array: array[:-3]),
        ("wiring", lambda array: array.ravel()),
    ],
)
def test_a_damaged_network_is_refused(model, tmp_path, name, spoil):
    model.save(file := io.BytesIO())
    assert Model.load(io.BytesIO(file.getvalue()), "model", "leishmania").digest == model.digest
    arrays = dict(np.load(io.BytesIO(file.getvalue())))
    arrays[f"network.infection.{name}"] = spoil(arrays[f"network.infection.{name}"])
    np.savez(tmp_path / "model.npz", **arrays)
    with pytest.raises(InputError, match="not a usable"):
        paracount.leishmania(np.eye(64), model=tmp_path / "model.npz")


def test_the_bundled_model_is_sent_by_name_and_a_changed_one_whole():
    bundled = ASSAYS["malaria"].open_model()
    sent = pickle.dumps(bundled)
    assert len(sent) < 300
    assert pickle.loads(sent) is bundled
    assert pickle.loads(pickle.dumps(replace(bundled, card={"taught": True}))).card == {"taught": True}
    with pytest.raises(InputError, match="another malaria model"):
        pickle.loads(sent.replace(bundled.digest.encode(), b"0" * 64))
