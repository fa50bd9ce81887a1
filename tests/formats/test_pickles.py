import io
import os
import pickle
import random

import numpy as np
import pytest

from beta_darts_jax import UserError
from beta_darts_jax.formats import large_pickles, pickles


@pytest.mark.parametrize("protocol", range(2, 6))
def test_numeric_data_loads(protocol):
    array = np.arange(6, dtype=np.uint8).reshape(2, 3)
    loaded = pickles.loads(pickle.dumps([array, np.float64(1.5), {1}, b"\xff"], protocol), "x")
    np.testing.assert_array_equal(loaded[0], array)
    assert loaded[1:] == [1.5, {1}, b"\xff"]


def test_code_is_refused_and_not_run(tmp_path):
    class MakesFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    with pytest.raises(UserError, match="mkdir is not allowed"):
        pickles.loads(pickle.dumps(MakesFolder()), "x")
    assert not (tmp_path / "made").exists()


@pytest.mark.parametrize("was_checksummed", [False, True])
def test_a_number_type_keeps_its_byte_order_and_cannot_claim_to_hold_objects(was_checksummed):
    content = pickle.dumps(np.array([1, 2], ">i8"), 2)
    flagged = content.replace(b"\xff\xff\xff\xffK\x00t", b"\xff\xff\xff\xffK\x3ft")
    loaded = pickles.loads(flagged, "x", was_checksummed)
    assert flagged != content and loaded.tolist() == [1, 2] and not loaded.dtype.hasobject


def test_object_arrays_are_refused():
    with pytest.raises(UserError, match="not allowed"):
        pickles.loads(pickle.dumps(np.array([None])), "x")


@pytest.mark.parametrize("protocol", [2, 4])
def test_the_sparse_memo_keeps_what_is_referred_to_and_little_else(protocol):
    rng = random.Random(0)
    items = [{f"key {n}": rng.random(), "other": n} for n in range(5000)]
    content = pickle.dumps(items + 2 * rng.sample(items[500:], 50), protocol)
    references = large_pickles.back_references(
        content[i : i + 7] for i in range(0, len(content), 7)
    )

    unpickler = large_pickles.PruningUnpickler(io.BytesIO(content), references, lambda _: None)
    assert unpickler.load() == pickle.loads(content)
    assert len(unpickler.memo._objects) < 256 + 20
