#!/usr/bin/env bash
# Runs the CUDA toolkit's cuobjdump, or else NVIDIA's wheel of it, which it installs under build/.
set -euo pipefail
# shellcheck source=jobs/setup.sh
source "$(dirname "$0")/../../jobs/setup.sh"

prefix=$DROVER_ROOT/build/cuobjdump
PATH=$PATH:$(dirname "${NVCC:-.}"):$prefix/tools/nvidia/cu13/bin
if ! have cuobjdump || ! have nvdisasm; then
  python3 -m venv "$prefix"
  "$prefix/bin/pip" install -q --target "$prefix/tools" 'nvidia-cuda-cuobjdump==13.*' \
    'nvidia-cuda-nvdisasm==13.*' >&2
fi
exec cuobjdump "$@"
