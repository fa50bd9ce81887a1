"""Requests to stop, held back until the runs are saved."""

import contextlib
import signal
import threading
from types import FrameType
from typing import Any, Self

# Schedulers announce a preemption or a time limit with the last two.
_NAMES = "SIGINT", "SIGTERM", "SIGUSR2"


class HeldSignals(contextlib.AbstractContextManager):
    """Notes a signal in `number`, and later passes it to its handler. A second Ctrl-C acts now."""

    def __init__(self) -> None:
        self.number = 0
        self._handlers: dict[int, Any] = {}

    def __enter__(self) -> Self:
        if threading.current_thread() is threading.main_thread():
            for number in (getattr(signal, name) for name in _NAMES if hasattr(signal, name)):
                if signal.getsignal(number) not in (None, signal.SIG_IGN):
                    self._handlers[number] = signal.signal(number, self._note)
        return self

    def __exit__(self, *_: object) -> None:
        while self._handlers:
            signal.signal(*self._handlers.popitem())
        number, self.number = self.number, 0
        if number:
            signal.raise_signal(number)

    def deliver(self, number: int) -> None:
        """If the signal's own handler returns, signals are held again."""
        self.number = number
        self.__exit__()
        self.__enter__()

    def _note(self, number: int, _: FrameType | None) -> None:
        if number == self.number == signal.SIGINT:
            self.deliver(number)
        self.number = number
