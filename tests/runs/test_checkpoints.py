import chex
import numpy as np
import pytest

from beta_darts_jax.errors import UserError
from beta_darts_jax.runs import checkpoints

STATE = {
    "steps": np.array(3, np.int32),
    "weights": {"a": np.arange(6.0).reshape(2, 3).T, "b": np.array([np.nan, -0.0])},
    "others": (np.array([True, False]), np.zeros((0, 2), np.float32), np.ones(2, np.float32)),
}


def test_a_state_comes_back_whole_from_a_few_files(tmp_path):
    state = STATE | {"many": [np.full(2, n, np.int32) for n in range(200)]}
    checkpoints.start_saving(tmp_path, 3, state)()
    chex.assert_trees_all_equal(checkpoints.load(tmp_path, state), state, strict=True)
    assert checkpoints.read(tmp_path)["many/57"].tolist() == [57, 57]
    assert sum(path.is_file() for path in tmp_path.rglob("*")) < 20


@pytest.mark.parametrize(
    "changes", [{"a": np.zeros((2, 3))}, {"a": np.zeros((3, 2), np.float32)}, {"c": np.zeros(0)}]
)
def test_a_state_of_another_layout_is_refused(tmp_path, changes):
    checkpoints.start_saving(tmp_path, 3, STATE)()
    with pytest.raises(UserError, match=f"weights/{min(changes)} does not fit"):
        checkpoints.load(tmp_path, STATE | {"weights": STATE["weights"] | changes})


def test_a_flipped_bit_is_refused(tmp_path):
    state = {"noise": np.random.default_rng(0).integers(256, size=1000, dtype=np.uint8)}
    checkpoints.start_saving(tmp_path, 3, state)()
    chunk = tmp_path / "3" / "state" / "uint8" / "c" / "0"
    content = bytearray(chunk.read_bytes())
    content[500] ^= 1
    chunk.write_bytes(content)
    with pytest.raises(UserError, match="checksum"):
        checkpoints.load(tmp_path, state)
