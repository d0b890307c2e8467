#!/usr/bin/env bash
# Prints the path of a Python that has PyTorch and h5py: TORCH_PYTHON, or the one on PATH, or one
# that it installs under build/.
set -euo pipefail
# shellcheck source=jobs/setup.sh
source "$(dirname "$0")/../jobs/setup.sh"

prefix=$DROVER_ROOT/build/torch
for python in "${TORCH_PYTHON:-python3}" "$prefix/bin/python"; do
  "$python" -c 'import sys, torch, h5py, cloudpickle; print(sys.executable)' 2>/dev/null && exit
done

say "Installing PyTorch in $prefix"
if have micromamba; then # Its CPU build is a tenth the size of PyPI's, which brings CUDA.
  micromamba create -q -y -p "$prefix" -c conda-forge python=3.11 pytorch-cpu=2.13.0 mkl numpy h5py cloudpickle pip torchvision
else
  python3 -c 'import ensurepip' 2>/dev/null ||
    install_packages "venv (Debian and Ubuntu: python3-venv)"
  python3 -m venv "$prefix"
  "$prefix/bin/pip" install -q torch torchvision numpy h5py cloudpickle
fi >&2
echo "$prefix/bin/python"
