"""The ways to build plait from its sources, outside the checkout. They take the files as they are committed."""

import os
import re
import sys

import pytest
from packages.commands import NEIGHBOURS, ROOT, run

PARENT_PROJECT = """\
cmake_minimum_required(VERSION 3.25)
project(parent LANGUAGES CXX)
add_subdirectory("{source}" plait)
add_executable(app app.cpp)
target_link_libraries(app PRIVATE plait::plait)
"""
APP = """\
#include <iostream>
#include <plait/plait.h>

int main() {
  auto log_volume = [](const plait::Tensor& a) { return std::get<1>(plait::linalg::slogdet(a)); };
  std::cout << trace(plait::grad(log_volume)(4 * plait::eye(40))).item<double>();
}
"""


@pytest.fixture(autouse=True)
def share_compilations(tmp_path, monkeypatch):
    """Each copy of the sources lies in `tmp_path`, two folders above its build, so that ccache sees the same paths."""
    monkeypatch.setenv("CXX", os.environ.get("CXX", "c++"))
    monkeypatch.setenv("CMAKE_CXX_COMPILER_LAUNCHER", "ccache")
    monkeypatch.setenv("CCACHE_BASEDIR", str(tmp_path))
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    monkeypatch.delenv("PYTHONPATH", raising=False)


@pytest.fixture
def clone(tmp_path):
    run("git", "clone", "--quiet", ROOT, tmp_path / "clone")
    return tmp_path / "clone"


def use(python, **variables):
    run(python, "-B", "-c", "import neighbours; neighbours.use_plait()", cwd=NEIGHBOURS.parent, **variables)


def test_pip_installs_from_git(tmp_path):
    options = ["--no-build-isolation", "--no-deps", "--target", tmp_path / "site"]
    run(sys.executable, "-m", "pip", "install", *options, f"git+{ROOT.as_uri()}", cwd=tmp_path)
    use(sys.executable, PYTHONPATH=tmp_path / "site")


def test_pip_installs_the_sdist_in_a_new_environment_without_warnings(clone, tmp_path):
    run(sys.executable, "-m", "build", "--sdist", "--no-isolation", "--outdir", tmp_path, clone)
    [sdist] = tmp_path.glob("plait-*.tar.gz")
    run(sys.executable, "-m", "venv", tmp_path / "environment")
    python = tmp_path / "environment/bin/python"
    assert "warning: " not in run(python, "-m", "pip", "install", "--verbose", sdist, cwd=tmp_path)
    use(python)


def test_a_parent_project_builds_it_without_python_or_warnings(clone, tmp_path):
    parent = tmp_path / "parent"
    parent.mkdir()
    (parent / "CMakeLists.txt").write_text(PARENT_PROJECT.format(source=clone))
    (parent / "app.cpp").write_text(APP)
    build = clone / "build/parent"
    options = ["-DCMAKE_BUILD_TYPE=Release", "-DCMAKE_CXX_FLAGS_RELEASE=-O2", "-DCMAKE_DISABLE_FIND_PACKAGE_Python=ON"]
    run("cmake", "-S", parent, "-B", build, "-G", "Ninja", *options)
    assert "warning: " not in run("cmake", "--build", build)
    assert run(build / "app") == "10"


def test_the_manuals_commands_build_and_install_it_with_clang_without_warnings(clone, tmp_path):
    [commands] = re.findall(r"```sh\n(.*?)```", (ROOT / "docs/install.md").read_text(), re.DOTALL)
    tools = {"CXX": "clang++-19", "CMAKE_GENERATOR": "Ninja", "CCACHE_DIR": run("ccache", "-k", "cache_dir").strip()}
    assert "warning: " not in run("bash", "-ec", commands, cwd=clone, HOME=tmp_path, **tools)
    prefix = tmp_path / ".local"
    (tmp_path / "app.cpp").write_text(APP)
    library = [f"-I{prefix}/include", f"-L{prefix}/lib", f"-Wl,-rpath,{prefix}/lib", "-lplait"]
    run("clang++-19", "-std=c++20", "-Wall", "-Wextra", "-Werror", "app.cpp", "-o", "app", *library, cwd=tmp_path)
    assert run(tmp_path / "app") == "10"
