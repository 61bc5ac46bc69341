"""What the examples share. A record is a line: KEY, a tab and VALUE. A tombstone is its key alone."""

import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator

_printing = threading.Lock()


def setting(name: str) -> str:
    """Return an environment variable, or exit."""
    return os.environ.get(name) or sys.exit(f"set the environment variable {name}")


def read_records() -> Iterator[tuple[bytes, bytes | None]]:
    """Yield the key and value of each line of the input, as it arrives."""
    for line in sys.stdin.buffer:
        key, tab, value = line.removesuffix(b"\n").partition(b"\t")
        yield key, value if tab else None


def print_record(key: bytes | None, value: bytes | None) -> None:
    """Return once the line has left the process. A buffer could hold it back, and let it out after a failure."""
    line = (key or b"") + (b"" if value is None else b"\t" + value) + b"\n"
    with _printing:
        while line:
            line = line[os.write(sys.stdout.fileno(), line) :]


def on_stop(action: Callable[[], object]) -> None:
    """Call the action on SIGTERM or Ctrl-C."""
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: action())
