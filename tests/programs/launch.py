"""Starts the built programs. TLRS_BIN names their folder (default: build/bin)."""

import contextlib
import os
import signal
import subprocess
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BIN = Path(os.environ.get("TLRS_BIN", ROOT / "build" / "bin")).resolve()
MPIRUN = ["mpirun", "--allow-run-as-root", "--oversubscribe", "--bind-to", "none"]
LONG = bool(os.environ.get("TLRS_LONG"))
if (BIN.parent / "lib/libtlrseis.so.0").exists():  # An installed Python package has its own.
    os.environ.setdefault("TLRS_LIB", str(BIN.parent / "lib"))


def command_line(program, args, ranks=1):
    launcher = [*MPIRUN, "-np", str(ranks)] if ranks > 1 else []
    return [*launcher, BIN / program, *map(str, args)]


def environment(ranks=1):
    # Open MPI leaks from plugins that it has unloaded, so no suppression can name them.
    mpi = {
        "LSAN_OPTIONS": "detect_leaks=0",
        "OMPI_MCA_btl": "^tcp,ofi,openib,uct",
        "OMPI_MCA_orte_execute_quiet": "1",
    }
    return {**os.environ, **(mpi if ranks > 1 else {})}


class Running:
    """A program in the background. Whatever is left of it is killed on leaving."""

    def __init__(self, program, *args, ranks=1, env=None):
        self.ranks = ranks
        self.process = subprocess.Popen(
            command_line(program, args, ranks),
            stderr=subprocess.PIPE,
            text=True,
            env={**environment(ranks), **(env or {})},
        )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()

    def until(self, condition):
        """Whether the condition came true before the program ended."""
        deadline = time.monotonic() + 120
        while self.process.poll() is None and not condition():
            assert time.monotonic() < deadline
            time.sleep(0.001)
        return self.process.returncode is None

    def workers(self):
        if self.ranks == 1:
            return [self.process.pid]
        lists = Path(f"/proc/{self.process.pid}/task").glob("*/children")
        return sorted(int(pid) for path in lists for pid in path.read_text().split())

    def kill(self):
        """kill -9 for the ranks and their launcher; whether it came in time."""
        if self.process.poll() is not None:
            return False
        self.process.send_signal(signal.SIGSTOP)
        for pid in [*self.workers(), self.process.pid]:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        return self.end()[0] == -signal.SIGKILL

    def end(self, timeout=120):
        log = self.process.communicate(timeout=timeout)[1]
        return self.process.returncode, log
