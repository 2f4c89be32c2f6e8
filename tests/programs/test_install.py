"""What `cmake --install` delivers, after it has been moved."""

import os
import re
import subprocess

import first_kernel
import pytest
from launch import BIN, ROOT

pytestmark = pytest.mark.slow


def output_of(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, check=False, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("install")
    output_of("cmake", "--install", BIN.parent, "--prefix", folder / "first", "--strip")
    return (folder / "first").rename(folder / "moved")


def library_in(prefix):
    return next(prefix.glob("lib*/**/libtlrseis.so"))


def test_nothing_names_the_source_tree(prefix):
    files = [path for path in prefix.rglob("*") if path.is_file()]
    assert len(files) > 20
    for tree in (ROOT, BIN.parent, prefix.with_name("first")):
        assert [path for path in files if f"{tree}/".encode() in path.read_bytes()] == []


def test_the_library_exports_its_header_and_nothing_else(prefix):
    declared = re.findall(r"\b(tlrs_\w+)\(", (prefix / "include/tlrseis.h").read_text())
    exported = output_of("nm", "--dynamic", "--defined-only", "--format=posix", library_in(prefix))
    assert "tlrs_lowrank_solve" in declared
    assert {line.split()[0] for line in exported.splitlines()} == set(declared)


def test_the_header_stands_alone_in_c_and_cxx(prefix):
    strict = ("-Wall", "-Wextra", "-pedantic", "-Werror", "-fsyntax-only")
    for language in (("cc", "-std=c99", "-xc"), ("c++", "-std=c++11", "-xc++")):
        output_of(*language, *strict, prefix / "include/tlrseis.h")


def test_the_example_with_cmake(prefix, tmp_path):
    examples = prefix / "share/doc/tlrseis/examples"
    output_of("cmake", "-S", examples, "-B", tmp_path, f"-DCMAKE_PREFIX_PATH={prefix}")
    output_of("cmake", "--build", tmp_path)
    assert "times smaller" in output_of(tmp_path / "solve")
    assert "receiver 90, sample 5" in output_of(tmp_path / "mdd")


def test_the_example_with_pkg_config(prefix, tmp_path):
    folder = library_in(prefix).parent
    env = os.environ | {"PKG_CONFIG_PATH": f"{folder}/pkgconfig"}
    flags = output_of("pkg-config", "--cflags", "--libs", "tlrseis", env=env).split()
    source = prefix / "share/doc/tlrseis/examples/solve.c"
    output_of("cc", source, *flags, "-lm", f"-Wl,-rpath,{folder}", "-o", tmp_path / "solve")
    assert "times smaller" in output_of(tmp_path / "solve")


def test_every_program_has_a_page_with_all_its_options(prefix):
    for program in (prefix / "bin").iterdir():
        page = (prefix / f"share/man/man1/{program.name}.1").read_text().replace("\\-", "-")
        options = set(re.findall(r"--[a-z][a-z0-9-]*", output_of(program, "--help")))
        assert options
        assert options <= set(re.findall(r"--[a-z][a-z0-9-]*", page))
    built = {path.name for path in BIN.iterdir()} - {"mdd-windowed"}  # the guide's example
    assert built < {path.name for path in (prefix / "bin").iterdir()}


def test_the_scripts_use_what_is_installed(prefix, tmp_path):
    any_file = first_kernel.KERNEL
    chain = ("mdd", "--down", any_file, "--up", any_file, "-o", tmp_path / "r.su", "--dry-run")
    commands = output_of(prefix / "bin/tlrseis-submit", *chain)
    assert f"'{prefix}/bin/mdd-invert'" in commands
    assert f"'{prefix}/bin/../share/tlrseis/slurm/step.sh'" in commands
    assert os.access(prefix / "share/tlrseis/slurm/step.sh", os.X_OK)


def test_a_missing_dependency_is_named_by_its_package(tmp_path):
    words = ["cmake", "-S", ROOT, "-B", tmp_path, "-DTLRS_CUDA=OFF"]
    words += [f"-DCMAKE_DISABLE_FIND_PACKAGE_{name}=ON" for name in ("HDF5", "MPI", "OpenMP")]
    env = os.environ | {"PKG_CONFIG_LIBDIR": str(tmp_path), "PKG_CONFIG_PATH": ""}
    done = subprocess.run(words, capture_output=True, text=True, env=env, check=False)
    assert done.returncode != 0
    assert re.search(r"apt-get install .*libhdf5-dev .*libfftw3-dev", done.stderr), done.stderr
