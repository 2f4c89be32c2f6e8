"""Runs the built programs as a user would."""

import json
import os
import re
import subprocess
from pathlib import Path

import pytest
from jobs import Jobs
from launch import LONG, command_line, environment
from small_surveys import load


def pytest_runtest_setup(item):
    if item.get_closest_marker("long") and not LONG:
        pytest.skip("run scripts/test-long.sh")


class Programs:
    def call(self, program, *args, ranks=1, env=None, **options):
        """The finished process, whatever its status."""
        options.setdefault("text", True)
        return subprocess.run(
            command_line(program, args, ranks),
            capture_output=True,
            timeout=600,
            env={**environment(ranks), **(env or {})},
            check=False,
            **options,
        )

    def __call__(self, program, *args, **options):
        """Expects success; gives the --json summary, with standard error under "log"."""
        done = self.call(program, *args, "--json", **options)
        assert done.returncode == 0, done.stderr
        return {**json.loads(done.stdout), "log": done.stderr}

    def needs(self, library):
        """Skips the test if that optional library is not built in."""
        if f"{library}: not built in" in self.call("tlr-info", "--version").stdout:
            pytest.skip(f"built without {library}")

    def refused(self, program, *args, status=1, **options):
        """Expects one line of error and nothing left at or beside the output; gives the line."""
        folder = Path(args[args.index("-o") + 1]).parent if "-o" in args else None
        before = set(folder.glob("*")) if folder else set()
        done = self.call(program, *args, "--quiet", **options)
        assert done.returncode == status, done.stderr
        log = re.sub(r"(?ms)^-{60,}\n.*?^-{60,}\n", "", done.stderr)  # mpirun's own notices
        errors = [line for line in log.splitlines() if "warning:" not in line]
        assert len(errors) == 1, done.stderr
        assert not folder or set(folder.glob("*")) == before
        return errors[0]


@pytest.fixture(scope="session")
def run():
    return Programs()


@pytest.fixture(scope="session")
def jobs(run, tmp_path_factory):
    return Jobs(run, tmp_path_factory)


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


@pytest.fixture
def to_device(device):
    """Moves an array to the device, whose name is the function's `device`."""
    module = pytest.importorskip("cupy" if device[1] == "cuda" else "numpy")

    def move(array):
        return module.asarray(array)

    move.device = device[1]
    return move


@pytest.fixture
def bring(run, tmp_path):
    """Imports bytes; gives the output's datasets and attributes, and the summary."""

    def imported(content, *options):
        (tmp_path / "in.dat").write_bytes(content)
        summary = run("seis-import", tmp_path / "in.dat", "-o", tmp_path / "out.h5", *options)
        return summary | load(tmp_path / "out.h5")

    return imported


@pytest.fixture
def refusal(run, tmp_path):
    def refused(content, *options, status=1):
        (tmp_path / "in.dat").write_bytes(content)
        arguments = [tmp_path / "in.dat", "-o", tmp_path / "no.h5", *options]
        return run.refused("seis-import", *arguments, status=status)

    return refused
