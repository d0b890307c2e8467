#!/usr/bin/env bash
# Builds Drover, finds or installs PyTorch, and compares them. Arguments go to compare.py.
set -euo pipefail
# shellcheck source=jobs/setup.sh
source "$(dirname "$0")/../jobs/setup.sh"

missing=()
need_tools
need_fashion_mnist
[[ -x /usr/bin/time ]] || missing+=("GNU time (Debian and Ubuntu: time)")
configure_and_build release build
allow_local_mpi
python=$("$DROVER_ROOT/benchmarks/torch_python.sh")
exec "$python" "$DROVER_ROOT/benchmarks/compare.py" --drover "$DROVER_ROOT/build/drover" \
  --data "$FASHION_MNIST" --python "$python" "$@"
