import copy
import multiprocessing
import pickle
import tempfile
from concurrent.futures import ProcessPoolExecutor

import pytest

import ingot
import models
from models import check_dense, eighths

X = eighths(3, 16)


def test_an_engine_keeps_its_options(device, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    engine = ingot.build(
        models.dense(), device=device, threads=1, precision="tf32", shapes={"x": (5, 16)}
    )
    again = copy.deepcopy(pickle.loads(pickle.dumps(engine)))
    assert repr(again) == repr(engine)
    assert again.example_inputs()["x"].shape == (5, 16)
    check_dense(again.run({"x": X}), X)
    assert not list(tmp_path.iterdir())


def run(engine):
    return engine.run({"x": X})


def test_an_engine_goes_to_another_process():
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        check_dense(pool.submit(run, ingot.build(models.dense())).result(), X)


def test_a_damaged_pickle_is_refused():
    whole = pickle.dumps(ingot.build(models.dense(), device="cpu"))
    weights = models.WEIGHT.tobytes()
    assert weights in whole
    with pytest.raises(ingot.Error, match=r"damaged|checksum"):
        pickle.loads(whole.replace(weights, weights[::-1]))
