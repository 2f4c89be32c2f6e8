"""Runs the built programs as a user would. TLRS_BIN names their folder (default: build/bin)."""

import json
import os
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
BIN = Path(os.environ.get("TLRS_BIN", ROOT / "build" / "bin")).resolve()
MPIRUN = ["mpirun", "--quiet", "--allow-run-as-root", "--oversubscribe", "--bind-to", "none"]


class Programs:
    def call(self, program, *args, ranks=1, env=None, **options):
        """The finished process, whatever its status."""
        launcher = [*MPIRUN, "-np", str(ranks)] if ranks > 1 else []
        # Open MPI leaks from plugins that it has unloaded, so no suppression can name them.
        leaks = {"LSAN_OPTIONS": "detect_leaks=0"} if ranks > 1 else {}
        options.setdefault("text", True)
        return subprocess.run(
            [*launcher, BIN / program, *map(str, args)],
            capture_output=True,
            timeout=600,
            env={**os.environ, **leaks, **(env or {})},
            check=False,
            **options,
        )

    def __call__(self, program, *args, **options):
        """Expects success; gives the --json summary, with standard error under "log"."""
        done = self.call(program, *args, "--json", **options)
        assert done.returncode == 0, done.stderr
        return {**json.loads(done.stdout), "log": done.stderr}

    def refused(self, program, *args, status=1, **options):
        """Expects one line of error and nothing left at or beside the output; gives the line."""
        folder = Path(args[args.index("-o") + 1]).parent if "-o" in args else None
        before = set(folder.glob("*")) if folder else set()
        done = self.call(program, *args, "--quiet", **options)
        assert done.returncode == status, done.stderr
        errors = [line for line in done.stderr.splitlines() if "warning:" not in line]
        assert len(errors) == 1, done.stderr
        assert not folder or set(folder.glob("*")) == before
        return errors[0]


@pytest.fixture(scope="session")
def run():
    return Programs()


@pytest.fixture(scope="session")
def gpu(run):
    """Skips the test where there is no GPU, unless TLRS_REQUIRE_GPU is set."""
    if "GPU: none" in run.call("mdc-apply", "--version").stdout:
        assert not os.environ.get("TLRS_REQUIRE_GPU"), "no GPU was found"
        pytest.skip("no GPU")


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request):
    if request.param == "cuda":
        request.getfixturevalue("gpu")
    return ("--device", request.param)
