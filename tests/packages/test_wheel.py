"""The wheel that `make wheel` has left in dist."""

import re
import sys
import sysconfig
import zipfile
from pathlib import Path

import pytest
from packages.commands import NEIGHBOURS, ROOT, run

# What every manylinux system has, beside what Python itself loads.
SYSTEM_LIBRARIES = ["libstdc++.so.6", "libgcc_s.so.1", "libz.so.1", "libpthread.so.0", "libdl.so.2", "librt.so.1"]
OTHERS = ["torch", "triton", "jax", "scipy", "numba", "onnx"]


@pytest.fixture(scope="module")
def wheel():
    [path] = (ROOT / "dist").glob("plait-*manylinux*.whl")
    return path


@pytest.fixture(scope="module")
def site(wheel, tmp_path_factory):
    """A folder with the wheel and what it depends on."""
    folder = tmp_path_factory.mktemp("site")
    run(sys.executable, "-m", "pip", "install", "--no-compile", "--target", folder, wheel, PYTHONPATH="")
    return folder


def bare_system():
    """Python, and the libraries that it and a manylinux wheel may count on."""
    python = Path(sys.executable).resolve()
    extensions = Path(sysconfig.get_config_var("DESTSHARED")).glob("*.so")
    loaded = re.findall(r"(/\S+) \(0x", run("ldd", python, *extensions))
    system = [run("c++", f"-print-file-name={name}").strip() for name in SYSTEM_LIBRARIES]
    folder = next(Path(path).parent for path in loaded if path.endswith("/libc.so.6"))
    files = {python: python, sysconfig.get_path("stdlib"): sysconfig.get_path("stdlib")}
    files |= {path: path for path in loaded} | {folder / Path(path).name: path for path in system}
    return python, [word for inside, outside in files.items() for word in ("--ro-bind", outside, inside)]


def test_it_is_small_and_has_its_stubs_and_notices(wheel):
    assert wheel.stat().st_size < 50e6
    with zipfile.ZipFile(wheel) as archive:
        names = archive.namelist()
        assert "def logsumexp(" in archive.read("plait/_tensor_methods.pyi").decode()
        assert "class Tensor(TensorMethods)" in archive.read("plait/_core.pyi").decode()
    assert {"plait/py.typed", "plait/__init__.pyi", "plait/linalg.pyi", "plait/torch/__init__.py"} <= set(names)
    assert {"llvm-19-dev", "scipy_openblas32"} <= {Path(name).name for name in names if "/licenses/" in name}


def test_it_needs_only_numpy(site):
    assert sorted(path.name.partition("-")[0] for path in site.glob("*.dist-info")) == ["numpy", "plait"]


def test_it_runs_where_there_is_no_compiler_llvm_or_blas(site):
    python, mounts = bare_system()
    assert not [word for word in mounts if re.search("LLVM|blas|lapack|sleef|gomp", str(word))]
    script = "import neighbours, os, plait; neighbours.use_plait(); print(plait.__file__, os.path.exists('/bin/sh'))"
    ours = ["--ro-bind", site, "/site", "--ro-bind", NEIGHBOURS, "/neighbours.py", "--proc", "/proc", "--chdir", "/"]
    output = run("bwrap", *mounts, *ours, "--clearenv", "--setenv", "PYTHONPATH", "/site", python, "-S", "-c", script)
    assert output == "/site/plait/__init__.py False\n"


@pytest.mark.parametrize("position", [0, 3, 6])
@pytest.mark.parametrize("others", [OTHERS, OTHERS[::-1]], ids=["forward", "backward"])
def test_it_shares_a_process(site, others, position):
    run(sys.executable, NEIGHBOURS, *others[:position], "plait", *others[position:], PYTHONPATH=site)


def test_it_passes_the_tests_of_the_front_end(site):
    run(
        sys.executable,
        "-m",
        "pytest",
        "tests/python/frontend",
        "tests/python/operators/test_linalg.py",
        cwd=ROOT,
        PYTHONPATH=site,
    )
