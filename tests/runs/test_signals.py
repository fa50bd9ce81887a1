import signal

import pytest

import beta_darts_jax as bd
from beta_darts_jax.runs.driver import Driver
from beta_darts_jax.runs.signals import HeldSignals


@pytest.fixture
def handle():
    before = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}
    yield signal.signal
    for number, handler in before.items():
        signal.signal(number, handler)


def test_a_second_ctrl_c_does_not_wait(handle):
    handle(signal.SIGINT, signal.default_int_handler)
    with HeldSignals() as held:
        signal.raise_signal(signal.SIGINT)
        assert held.number == signal.SIGINT
        with pytest.raises(KeyboardInterrupt):
            signal.raise_signal(signal.SIGINT)
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


def test_an_ignored_signal_stays_ignored(handle):
    handle(signal.SIGTERM, signal.SIG_IGN)
    with HeldSignals() as held:
        signal.raise_signal(signal.SIGTERM)
        assert not held.number


def test_a_handler_finds_the_run_saved_and_may_let_it_go_on(handle, tiny, tmp_path, monkeypatch):
    saved, prepare = [], Driver.prepare
    handle(signal.SIGTERM, lambda *_: saved.extend(tmp_path.glob("seed-0/checkpoints/*")))

    def terminated_in_the_first_step(self, group, lanes):
        states, take_steps = prepare(self, group, lanes)

        def take(states, first, stop):
            if not first:
                signal.raise_signal(signal.SIGTERM)
            return take_steps(states, first, stop)

        return states, take

    monkeypatch.setattr(Driver, "prepare", terminated_in_the_first_step)
    result = bd.search(**tiny, out=tmp_path)
    assert [path.name for path in saved] == ["1"] and result.runs[0].epochs == 6
