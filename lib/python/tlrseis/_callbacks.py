"""Python's side of a running call: results, warnings, progress and signals."""

import ctypes
import json
import signal
import sys
import threading
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from types import FrameType, TracebackType
from typing import Any

from ._arrays import NUMPY
from ._calls import ELEMENTS, Arguments, Array
from ._library import Warning

Progress = bool | Callable[[str, float, float], None]
QUIET_SECONDS = 2.0  # Shorter work shows no progress.

_state, _text, _double = ctypes.c_void_p, ctypes.c_char_p, ctypes.c_double
KINDS = {
    "message": ctypes.CFUNCTYPE(None, _state, ctypes.c_int, _text),
    "progress": ctypes.CFUNCTYPE(None, _state, _text, _double, _double, _double),
    "cancel": ctypes.CFUNCTYPE(ctypes.c_int, _state),
    "result": ctypes.CFUNCTYPE(ctypes.c_int, _state, _text, ctypes.POINTER(Array)),
    "summary": ctypes.CFUNCTYPE(None, _state, _text, _text),
}


class Callbacks(ctypes.Structure):
    """tlrs_callbacks."""

    _fields_ = (("state", _state), *KINDS.items())


class Result(dict[str, Any]):
    """The datasets of a program's output.

    `attrs` has that file's numeric attributes, and `summary` what the program's --json prints.
    """

    def __init__(self) -> None:
        super().__init__()
        self.attrs: dict[str, float] = {}
        self.summary: dict[str, Any] = {}


class Meter:
    """One line on standard error, which a terminal or a notebook redraws."""

    def __init__(self) -> None:
        self.start = self.shown = time.monotonic()
        self.is_open = False

    def __call__(self, unit: str, done: float, total: float) -> None:
        now, stream = time.monotonic(), sys.stderr
        redraws = stream is not None and (stream.isatty() or "ipykernel" in sys.modules)
        due = now - self.shown >= (0.2 if redraws else 10) or done >= total
        if stream is None or done <= 0 or now - self.start < QUIET_SECONDS or not due:
            return
        self.shown, self.is_open = now, redraws
        left = (now - self.start) * (total - done) / done
        line = f"tlrseis: {done / total:4.0%} of {total:.0f} {unit}, {left:.0f} s left"
        print(
            f"\r{line}   " if redraws else line,
            end="" if redraws else "\n",
            file=stream,
            flush=True,
        )

    def close(self) -> None:
        if self.is_open:
            print(file=sys.stderr)


def callers_level() -> int:
    """The stacklevel of the first frame outside this package."""
    level, frame = 1, sys._getframe(1)
    while frame.f_back and Path(frame.f_code.co_filename).parent == Path(__file__).parent:
        level, frame = level + 1, frame.f_back
    return level


class Call:
    """A context for one call of the library.

    An exception cannot pass through C. One that a callback or a signal handler raises therefore
    cancels the call, and is raised when the context ends.
    """

    def __init__(self, progress: Progress) -> None:
        self.meter = Meter()
        self.report = progress if callable(progress) else self.meter if progress else None
        self.arguments = Arguments(self.guard)
        self.datasets = Result()
        self.numbers: dict[str, Any] = {}
        self.warnings: list[str] = []
        self.raised: BaseException | None = None
        self.handlers: dict[int, Any] = {}

    def guard(self, function: Callable[..., Any]) -> Callable[..., int]:
        def guarded(*arguments: Any) -> int:
            try:
                function(*arguments)
            except BaseException as error:
                self.raised = self.raised or error
                return 1
            return 0

        return guarded

    def message(self, _: Any, is_warning: int, text: bytes) -> None:
        if is_warning:
            self.warnings.append(text.decode(errors="replace"))

    def progress(self, _: Any, unit: bytes, done: float, total: float, residual: float) -> None:
        if self.report and not self.raised:
            self.report(unit.decode(), done, total)

    def result(self, _: Any, name: bytes, pointer: Any) -> None:
        wanted, family = pointer.contents, self.arguments.family
        dtype = ELEMENTS[wanted.element]
        if dtype not in ("float32", "complex64") or (family.on_gpu and not wanted.on_device):
            family = NUMPY
        array = family.empty(tuple(wanted.shape[: wanted.rank]), dtype)
        (self.datasets if wanted.rank else self.numbers)[name.decode()] = array
        wanted.values, wanted.on_device = family.address(array), family.on_gpu
        wanted.stream = family.stream()

    def summary(self, _: Any, key: bytes, value: bytes) -> None:
        self.datasets.summary[key.decode()] = json.loads(value)

    def run(self, function: Callable[..., None], *before: Any, after: tuple[Any, ...] = ()) -> None:
        """Calls function(*before, callbacks, *after)."""
        callbacks = Callbacks(cancel=KINDS["cancel"](lambda _: self.raised is not None))
        for name in ("message", "progress", "result", "summary"):
            setattr(callbacks, name, KINDS[name](self.guard(getattr(self, name))))
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM, signal.SIGALRM):
                if callable(handler := signal.getsignal(number)):
                    self.handlers[number] = handler
                    signal.signal(number, self.on_signal)
        function(*before, callbacks, *after)
        self.datasets.attrs = {name: float(value) for name, value in self.numbers.items()}

    def on_signal(self, number: int, frame: FrameType | None) -> None:
        self.guard(self.handlers[number])(number, frame)

    def __enter__(self) -> "Call":
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        for number, handler in self.handlers.items():
            signal.signal(number, handler)
        self.meter.close()
        raised, texts = self.raised, self.warnings
        self.__dict__.clear()  # Its cycles would keep large arrays until the next collection.
        if raised:
            raise raised from None
        for text in texts:
            warnings.warn(text, Warning, stacklevel=callers_level())
