#!/usr/bin/env bash
# Finds drover, and has drover launch see one run through to its end, over as many allocations as that
# takes. The batch scripts beside it end with:  supervise.sh train|run|tasks|rl|impala|sweep FLAGS...
# docs/jobs.md lists the variables that it reads.
set -euo pipefail

drover=${DROVER:-$(dirname "$0")/../../build/drover}
[[ -n ${DROVER:-} || -x $drover ]] || drover=$(dirname "$0")/../../../bin/drover # Once installed.
[[ -n ${DROVER:-} || -x $drover ]] || drover=drover
if ! "$drover" --version >/dev/null; then
  echo "$drover does not run; name the program in DROVER" >&2
  exit 2
fi
exec "$drover" launch --requeue --spares "${DROVER_SPARES:-0}" -- "$@"
