#!/usr/bin/env bash
# Prints the path of a Python that has Gymnasium, Atari, TensorBoard and pyarrow: DROVER_PYTHON, or
# the one on PATH, or one that it installs under build/.
set -euo pipefail
# shellcheck source=jobs/setup.sh
source "$(dirname "$0")/../../jobs/setup.sh"

prefix=$DROVER_ROOT/build/gym
for python in "${DROVER_PYTHON:-python3}" "$prefix/bin/python"; do
  "$python" -c 'import sys, ale_py, cloudpickle, gymnasium, PIL, pyarrow, tensorboard; print(sys.executable)' 2>/dev/null && exit
done

say "Installing Gymnasium, TensorBoard and pyarrow in $prefix"
python3 -c 'import ensurepip' 2>/dev/null || install_packages "venv (Debian and Ubuntu: python3-venv)"
python3 -m venv "$prefix"
"$prefix/bin/pip" install -q 'gymnasium>=1.1,<2' 'ale-py>=0.11' cloudpickle pillow pyarrow tensorboard >&2
echo "$prefix/bin/python"
