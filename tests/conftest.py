import os
import signal
import sys

import jax
import pytest

from beta_darts_jax.layers import backend
from beta_darts_jax.runs import driver, loop
from beta_darts_jax.runs.driver import Driver
from beta_darts_jax.runs.environment import make_room_for_code
from beta_darts_jax.spaces import passes

# Several tests ask for equal bits, and several start a second process on the same device.
os.environ.setdefault("XLA_FLAGS", "--xla_gpu_deterministic_ops=true")
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
# At toy sizes compiling is the cost. This halves it, also in the processes that tests start.
os.environ["JAX_DISABLE_MOST_OPTIMIZATIONS"] = "true"
jax.config.update("jax_disable_most_optimizations", True)
jax.config.update("jax_numpy_rank_promotion", "raise")
jax.config.update("jax_default_matmul_precision", "float32")


@pytest.fixture(scope="session", autouse=True)
def shared_home(tmp_path_factory):
    """Keeps the tests out of the user's cache, and lets them share compilations."""
    home = tmp_path_factory.mktemp("home")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("BETA_DARTS_HOME", str(home))
        yield home


@pytest.fixture(autouse=True, scope="module")
def room_for_code():
    make_room_for_code()


@pytest.fixture
def empty_home(tmp_path, monkeypatch):
    monkeypatch.setenv("BETA_DARTS_HOME", str(tmp_path / "home"))
    return tmp_path / "home"


@pytest.fixture
def float64():
    with jax.enable_x64(True):
        yield


@pytest.fixture
def on_cpu():
    with jax.default_device(jax.devices("cpu")[0]):
        yield


@pytest.fixture
def as_on_an_accelerator(monkeypatch):
    """The driver puts runs side by side."""
    for module in (driver, backend):
        monkeypatch.setattr(module, "runs_take_turns", lambda: False)
    # Fresh caches, so that no trace passes between this test and the others.
    monkeypatch.setattr(passes, "_passes", passes._passes.__wrapped__)
    unjitted = loop.advance.__wrapped__
    retraced = jax.jit(lambda *given: unjitted(*given), static_argnums=(0, 1), donate_argnums=2)
    monkeypatch.setattr(driver, "advance", retraced)


@pytest.fixture(params=["plain", "tuned"])
def form(request):
    if request.param == "tuned" and jax.default_backend() != "cpu":
        pytest.skip("the tuned form is for CPUs")
    return request.param


@pytest.fixture(scope="session")
def tiny():
    """A search of 18 steps in which 40 images make batches of 16, 16 and 8."""
    sizes = {"channels": 2, "layers": 1, "image_size": 8, "batch_size": 16, "epochs": 6}
    return sizes | {"data_fraction": 0.0016, "alpha_lr": 0.01}


@pytest.fixture(scope="session")
def tiny_arguments(tiny):
    return ["search", *(f"--{name.replace('_', '-')}={value}" for name, value in tiny.items())]


@pytest.fixture(scope="session")
def program_command():
    return [sys.executable, "-m", "beta_darts_jax"]


@pytest.fixture
def ctrl_c_works():
    """A shell ignores it for what it starts in the background, and children inherit that."""
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, handler)


@pytest.fixture
def interrupt_at(ctrl_c_works):
    """Makes the driver stop, as on Ctrl-C, once its runs have taken `last` steps."""

    def install(monkeypatch, last):
        prepare = Driver.prepare

        def stopping_early(self, group, lanes):
            states, take_steps = prepare(self, group, lanes)

            def take(states, first, stop):
                if first >= last:
                    signal.raise_signal(signal.SIGINT)
                    return states
                return take_steps(states, first, min(stop, last))

            return states, take

        monkeypatch.setattr(Driver, "prepare", stopping_early)

    return install


@pytest.fixture
def snapshot():
    def take(folder):
        files = sorted(path for path in folder.rglob("*") if path.is_file())
        return {path: (path.stat().st_mtime_ns, path.read_bytes()) for path in files}

    return take
