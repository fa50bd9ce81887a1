"""Damages files at random, and holds their readers to a limit of time and memory."""

import collections
import contextlib
import copy
import json
import random
import re
import resource
import signal
import traceback

import psutil

from beta_darts_jax import UserError

SECONDS, BYTES = 5, 2**29
NUMBERS = [b"0", b"-1", b"1e999", b"nan", b"9" * 30, b"9" * 5000, b"0.5", b"4294967296"]
MARKS = [
    *(bytes([each]) for each in b"\0\n\r\t \"'\\,;:|~+#%=([{}])"),
    b"\xff" * 4,
    b"\x7f\xff" * 4,
]
MARKS += [each.encode() for each in ("²", "٣", "İ", "ß", "\u2028", "\ufeff", "\U0001d7d8")]
VALUES = [None, True, -1, 0, 1, 7, 10**12, 0.5, -1e300, "", "text", [], {}, [[]], [0], {"a": 1}]


def mutated(rng, content):
    content = bytearray(content)
    for _ in range(rng.choice([1, 1, 1, 2, 5])):
        # Most formats keep their structure near the ends.
        at = int(rng.choice([rng.random(), rng.betavariate(0.2, 0.2)]) * len(content))
        size, mark = rng.choice([1, 2, 4, 8, 50]), rng.choice(MARKS + NUMBERS)
        match rng.randrange(8):
            case 0:
                content[at : at + 1] = bytes(
                    b ^ 1 << rng.randrange(8) for b in content[at : at + 1]
                )
            case 1:
                content[at : at + size] = rng.randbytes(size)
            case 2:
                content[at : at + 1] = rng.randbytes(1)
            case 3:
                content[at : at + len(mark)] = mark
            case 4:
                content[at:at] = mark
            case 5:
                del content[at : at + size]
            case 6:
                content[at:at] = content[at : at + size] * rng.choice([1, 2, 1000])
            case 7:
                del content[at:]
    return bytes(content)


def edited(rng, content):
    """Lines of JSON, or one value, with one part replaced or removed."""
    is_lines = not content.startswith(b"{\n")
    values = list(map(json.loads, content.splitlines() if is_lines else [content]))
    parent, key = values, rng.randrange(len(values))
    while (child := parent[key]) and isinstance(child, dict | list) and rng.random() < 0.9:
        parent, key = (
            child,
            rng.choice(list(child if isinstance(child, dict) else range(len(child)))),
        )
    if rng.random() < 0.3:
        del parent[key]
    else:
        parent[key] = copy.deepcopy(rng.choice(VALUES))
    return "".join(json.dumps(value) + "\n" for value in values).encode()


def through(path, read, pack=bytes):
    """Packing after the damage takes it past a container's checksums."""

    def write_and_read(content):
        path.write_bytes(pack(content))
        return read(path)

    return write_and_read


def fuzz(read, content, rounds, change=mutated):
    """`read` takes `content`, and gives a result or a short `UserError` for each of its mutants."""
    read(content)
    faults, refused = collections.defaultdict(list), 0
    for seed in range(rounds):
        mutant = change(random.Random(seed), content)
        try:
            with limits():
                read(mutant)
        except (Exception, TooSlow) as error:
            refused += 1
            if not is_clear(error):
                place = traceback.extract_tb(error.__traceback__)[-1]
                fault = f"{type(error).__name__} at {place.filename}:{place.lineno}"
                faults[fault].append(f"seed {seed}: {error!s:.200}")
    assert not faults, "\n".join(f"{fault}, {seen[0]}" for fault, seen in faults.items())
    assert refused


def is_clear(error):
    cause = error
    while cause := cause.__cause__ or cause.__context__:
        if isinstance(cause, MemoryError) and not is_from_reading(cause):
            return False
    return isinstance(error, UserError) and len(str(error)) < 1000 and str(error).count("\n") < 2


def is_from_reading(error):
    """Asking a file for too many bytes reserves addresses, but fills no memory."""
    return re.search(r"[._]read\(", traceback.extract_tb(error.__traceback__)[-1].line)


class TooSlow(BaseException):
    """No reader can catch it."""


@contextlib.contextmanager
def limits():
    def too_slow(*_):
        raise TooSlow

    before, handler = (
        resource.getrlimit(resource.RLIMIT_AS),
        signal.signal(signal.SIGPROF, too_slow),
    )
    resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + BYTES, before[1]))
    signal.setitimer(signal.ITIMER_PROF, SECONDS)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        resource.setrlimit(resource.RLIMIT_AS, before)
        signal.signal(signal.SIGPROF, handler)
