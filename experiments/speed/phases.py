"""`phases.py FILE ARGUMENTS…` runs `beta-darts ARGUMENTS…`, and writes where its time went as JSON.

A thread looks at the command's stack every few milliseconds, so the product needs no timers.
"""

import collections
import json
import runpy
import sys
import threading
import time
import traceback
from pathlib import Path

MARKS = {
    "Imports": ("<frozen importlib",),
    "Steps": ("driver.py:take_steps",),
    "Compiling": ("driver.py:_compile", "/jax/_src/compiler.py", "/jax/_src/pjit.py"),
    "Saving": ("beta_darts_jax/runs/saving.py",),
    "Figures, tables": ("beta_darts_jax/reports/",),
    "Data": ("beta_darts_jax/data/",),
}
"""A moment belongs to the first phase that has one of its marks on the stack."""
OTHER = "Other"


def watch(seconds: dict[str, float], done: threading.Event) -> None:
    last = time.perf_counter()
    while not done.wait(0.01):
        frames = traceback.walk_stack(sys._current_frames()[threading.main_thread().ident])
        stack = " ".join(f"{f.f_code.co_filename}:{f.f_code.co_name}" for f, _ in frames)
        phases = (name for name, marks in MARKS.items() if any(mark in stack for mark in marks))
        now = time.perf_counter()
        seconds[next(phases, OTHER)] += now - last
        last = now


if __name__ == "__main__":
    seconds, done = collections.defaultdict(float), threading.Event()
    watcher = threading.Thread(target=watch, args=(seconds, done), daemon=True)
    watcher.start()
    try:
        record = Path(sys.argv.pop(1))
        runpy.run_module("beta_darts_jax", run_name="__main__")
    finally:
        done.set()
        watcher.join()
        record.write_text(json.dumps(seconds))
