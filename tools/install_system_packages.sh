#!/usr/bin/env bash
# Installs the Debian or Ubuntu packages that are missing. Elsewhere it says what the build needs.
set -euo pipefail

packages=(
  g++ make cmake ninja-build pkg-config ccache mold python3-dev python3-venv
  llvm-19-dev libzstd-dev zlib1g-dev libsleef-dev libfmt-dev libxxhash-dev libdlpack-dev
  libopenblas-dev liblapacke-dev libprotozero-dev nlohmann-json3-dev
  libgtest-dev libgmock-dev libbenchmark-dev clang-format-19 clang-tidy-19 libomp-19-dev
  clang-19 libclang-rt-19-dev bubblewrap git
)

if ! command -v apt-get >/dev/null; then
  echo "This system has no apt. The build needs its equivalents of these Debian packages:" >&2
  echo "${packages[*]}" | fold --spaces --width 100 >&2
  exit 0
fi

missing=()
for package in "${packages[@]}"; do
  [[ $(dpkg-query --show --showformat '${db:Status-Status}' "$package" 2>/dev/null) == installed* ]] ||
    missing+=("$package")
done
((${#missing[@]} > 0)) || exit 0

echo "Installing ${missing[*]}"
as_root=()
((EUID == 0)) || as_root=(sudo)
"${as_root[@]}" apt-get update --quiet=2
"${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install --quiet=2 --yes --no-install-recommends "${missing[@]}"
