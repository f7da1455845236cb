#!/usr/bin/env bash
# Makes the virtual environment at $1.
set -euo pipefail

# PyTorch is a download of several GB, so the environment sees an installed copy of the pinned release.
pinned=$(grep -oE 'torch==[0-9]+(\.[0-9]+){2}' "$(dirname "$0")/../pyproject.toml" | head -n 1)
options=()
if python3 -m pip list --format freeze 2>/dev/null | grep -E "^$pinned(\+|$)" >/dev/null; then
  options=(--system-site-packages)
fi

python3 -m venv "${options[@]}" "$1"
"$1/bin/python" -m pip install --quiet 'pip>=25.1' # The first to know dependency groups.
