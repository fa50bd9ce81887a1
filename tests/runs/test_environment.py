import sys
from pathlib import Path

import jax
import jax.numpy as jnp
import pytest

from beta_darts_jax.runs.environment import make_room_for_code


@pytest.mark.slow  # The tests after it would have to trace again.
@pytest.mark.skipif(sys.platform != "linux", reason="only Linux counts memory maps")
def test_compilations_are_dropped_before_the_memory_maps_run_out(monkeypatch, on_cpu):
    def maps():
        return len(Path("/proc/self/maps").read_bytes().splitlines())

    function = jax.jit(jnp.cumsum)
    for size in range(1, 40):
        function(jnp.ones(size))
    before = maps()
    for limit, drops in ((4 * before, False), (2 * before, True)):
        monkeypatch.setattr(Path, "read_text", lambda _, limit=limit: str(limit))
        make_room_for_code()
        assert (maps() < before - 40) == drops
