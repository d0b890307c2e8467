#!/usr/bin/env bash
# Runs a command in a memory control group of its own, below this process's. It needs root.
#   cgroup.sh BYTES COMMAND...
# Where no such group can be made, the command is shown the limit, and nothing enforces it.
set -euo pipefail
bytes=$1
shift

group=/sys/fs/cgroup/memory$(sed -n 's/^[0-9]*:memory://p' /proc/self/cgroup)/drover-$$
if ! mkdir "$group" 2>/dev/null; then
  # shellcheck disable=SC2016
  exec unshare --mount sh -ec 'mount -t tmpfs none /sys/fs/cgroup
    echo "$0" >/sys/fs/cgroup/memory.max; exec "$@"' "$bytes" "$@"
fi
trap 'rmdir "$group" || true' EXIT
echo "$bytes" >"$group/memory.limit_in_bytes"
(echo "$BASHPID" >"$group/cgroup.procs" && exec "$@")
