#!/usr/bin/env bash
# Sees one run through to its end, over as many allocations as that takes. The batch scripts beside it
# end with:  supervise.sh train|run|rl|impala|sweep FLAGS...
# docs/jobs.md lists the variables that it reads.
set -uo pipefail

drover=${DROVER:-$(dirname "$0")/../../build/drover}
[[ -n ${DROVER:-} || -x $drover ]] || drover=$(dirname "$0")/../../../bin/drover # Once installed.
[[ -n ${DROVER:-} || -x $drover ]] || drover=drover
most_stalls=${DROVER_RESTARTS:-3}
linger=${DROVER_LINGER:-30}
grace=${DROVER_GRACE:-150}
silence=${DROVER_SILENCE:-600}
# One task of an array has the whole array's id.
job=${SLURM_ARRAY_JOB_ID:+${SLURM_ARRAY_JOB_ID}_$SLURM_ARRAY_TASK_ID}
job=${job:-${SLURM_JOB_ID:-}}

say() { printf 'drover job %s: %s\n' "$job" "$*" >&2; }
refuse() { say "$*"; exit 2; }

check_config() {
  ! grep -qsE '^[[:space:]-]*(out|tolerate-failures)([[:space:]=]|$)' -- "$1" ||
    refuse "this script must know --out and --tolerate-failures; move them from $1 to the command line"
}

# expand_out LETTER NUMBER: replaces %a, or %3a, in `out`, as drover itself does.
expand_out() {
  local width number
  while [[ -n $2 && $out =~ %([0-9]*)$1 ]]; do
    width=$((10#0${BASH_REMATCH[1]}))
    printf -v number '%0*d' $((width < 10 ? width : 10)) "$2"
    out=${out/"${BASH_REMATCH[0]}"/$number}
  done
}

# Sets `command`, `out` and `tolerant`.
read_arguments() {
  local given=("$@") added=(--resume) kind=$1
  out='' tolerant=false
  while (($# > 0)); do
    case $1 in
      --) if [[ $kind == run ]]; then break; else kind=${2:-}; fi ;; # The rest is a script's own.
      --out) out=${2:-} ;;
      --out=*) out=${1#*=} ;;
      --tolerate-failures) tolerant=true ;;
      --config) check_config "${2:-}" ;;
      --config=*) check_config "${1#*=}" ;;
      --overwrite) refuse "with --overwrite, each restart would discard the last; remove the folder instead" ;;
    esac
    shift
  done
  [[ -n $out ]] || added+=(--out "${out:=runs/job-$job}")
  expand_out a "${SLURM_ARRAY_TASK_ID:-}"
  expand_out A "${SLURM_ARRAY_JOB_ID:-$SLURM_JOB_ID}"
  expand_out j "$SLURM_JOB_ID"
  command=("$drover" "${given[0]}" "${added[@]}" "${given[@]:1}") # Before a sweep's --.
}

# Slurm's plugin for the MPI that drover was built with, if this Slurm has one.
mpi_plugin() {
  local plugin=pmi2
  case $version in
    *"Open MPI"*) plugin=pmix ;;
    *CRAY*) plugin=cray_shasta ;;
  esac
  [[ $(srun --mpi=list 2>&1) == *"$plugin"* ]] || plugin=
  echo "${SLURM_MPI_TYPE:-$plugin}"
}

# Sets `launcher`. SLURM_HOSTFILE, if there is one, names a node for each rank. With DROVER_UNBOUND,
# the ranks of a node share all of the job's cores there, and drover divides them.
choose_launcher() {
  local usual=srun ranks=${SLURM_NTASKS:-$SLURM_JOB_NUM_NODES} plugin counts=''
  plugin=$(mpi_plugin)
  if [[ -n ${SLURM_HOSTFILE:-} ]]; then
    ranks=$(wc -l <"$SLURM_HOSTFILE")
    counts=$(uniq -c "$SLURM_HOSTFILE" | awk '{ print $1 }' | sort -u)
  fi
  # pmi2 tells MPI the wrong nodes for ranks that a file places.
  [[ $plugin != pmi2 || $counts != *$'\n'* ]] || plugin=
  if $tolerant || [[ -z $plugin ]]; then usual=mpirun; fi
  case ${DROVER_LAUNCHER:-$usual} in
    srun)
      ! $tolerant || refuse "srun ends a step when a rank dies; --tolerate-failures needs DROVER_LAUNCHER=mpirun"
      [[ -n $plugin ]] || refuse "this Slurm has no plugin for drover's MPI and this layout; set DROVER_LAUNCHER=mpirun"
      launcher=(srun --mpi="$plugin" --kill-on-bad-exit=1 --ntasks="$ranks")
      if [[ -n ${DROVER_UNBOUND:-} ]]; then
        launcher+=(--whole --overcommit --cpu-bind=none)
      elif [[ -n ${SLURM_CPUS_PER_TASK:-} ]]; then
        launcher+=(--cpus-per-task="$SLURM_CPUS_PER_TASK")
      fi
      if [[ $counts == *$'\n'* ]]; then
        launcher+=(--distribution=arbitrary)
      elif [[ -n $counts ]]; then
        launcher=(env -u SLURM_HOSTFILE "${launcher[@]}" --ntasks-per-node="$counts" --distribution=block)
      fi
      ;;
    mpirun)
      launcher=(env -u SLURM_HOSTFILE "${DROVER_MPIRUN:-mpirun}" -n "$ranks" --bind-to none)
      [[ -z ${SLURM_HOSTFILE:-} ]] || launcher+=(--hostfile "$SLURM_HOSTFILE")
      [[ -z ${SLURM_HOSTFILE:-} || $version != *"Open MPI"* ]] || launcher+=(--map-by seq:oversubscribe)
      [[ $version != *"Open MPI v4"* ]] || ! $tolerant || launcher+=(--enable-recovery)
      ;;
    *) refuse "DROVER_LAUNCHER must be srun or mpirun" ;;
  esac
}

# Of a sweep, the sum over its trials.
saved_step() {
  local run file step total=0
  for run in "$out" "$out"/trial-*; do
    step=0
    for file in "$run"/checkpoints/step-*.h5; do
      [[ $file =~ step-([0-9]+)\.h5$ ]] && step=$((10#${BASH_REMATCH[1]}))
    done
    total=$((total + step))
  done
  echo "$total"
}

summary() { cat -- "$out/summary.json" 2>/dev/null; }

# The status in this launch's summary, if it has written one. An earlier launch's stays until this one
# begins to train.
status() {
  local now
  now=$(summary)
  [[ $now != "$earlier_summary" && $now =~ \"status\":\"([a-z_]+)\" ]] && echo "${BASH_REMATCH[1]}"
}

# Sets `stalls`: this job's launches in a row that saved nothing new. It is counted from a file, because
# a launch whose node fails has no say in its restart.
count_stalls() {
  local earlier=0 step=0
  stalls=0
  { read -r earlier step stalls <"$out/restarts"; } 2>/dev/null
  if [[ $earlier == "$job" && $step -ge $(saved_step) ]]; then ((++stalls)); else stalls=0; fi
  ((stalls < most_stalls)) || { say "giving up, after $stalls launches in a row without progress"; exit 1; }
}

running() { kill -0 "$pid" 2>/dev/null; }

# Waits for the launcher, for as long as it has reason to run. Returns its status.
await_launcher() {
  local deadline='' told=false beat='' last_beat=$SECONDS
  while running; do
    # Rank 0 keeps changing its lock. If it is frozen, a launcher that tolerates failures waits for it.
    [[ $(cat -- "$out/lock" 2>/dev/null) == "$beat" ]] || beat=$(cat -- "$out/lock" 2>/dev/null) last_beat=$SECONDS
    ((SECONDS - last_beat <= silence)) || deadline=0
    if $stopping && ! $told; then
      kill -USR1 "$pid"
      told=true deadline=${deadline:-$((SECONDS + grace))}
    fi
    if [[ -n $(status) ]] && ((${deadline:-SECONDS + linger} >= SECONDS + linger)); then
      deadline=$((SECONDS + linger))
    fi
    if [[ -n $deadline ]] && ((SECONDS > deadline)); then
      say "ending the launcher, which lingers"
      kill -TERM "$pid"
      for _ in {1..25}; do running && sleep 0.2; done
      ! running || kill -KILL "$pid"
      break
    fi
    sleep 1 &
    wait $! # Unlike a plain sleep, this ends at a signal.
  done
  wait "$pid"
}

warn_of_kill() {
  local wait
  wait=$(scontrol show config | sed -n 's/^KillWait *= *//p')
  say "saving; Slurm kills the job in $wait (its KillWait), and if the checkpoint takes longer the last one stands"
}

# SIGTERM comes from scancel or from pre-emption. Slurm itself requeues after the second.
stopping=false cancelled=false
trap 'stopping=true' USR1
trap 'stopping=true cancelled=true; warn_of_kill' TERM

[[ -n $job ]] || refuse "submit one of the batch scripts with sbatch"
version=$(grep -m 1 '^MPI' < <("$drover" --version)) || refuse "$drover does not run; name the program in DROVER"
read_arguments "$@"
choose_launcher
count_stalls
mkdir -p -- "$out"
echo "$job $(saved_step) $stalls" >"$out/restarts" || refuse "cannot write to $out; choose another --out"
earlier_summary=$(summary)

"${launcher[@]}" "${command[@]}" &
pid=$!
await_launcher
code=$?

# A launcher's status can lie either way, so it decides only when there is no summary.
case $(status) in
  completed | target_reached)
    rm -f -- "$out/restarts"
    exit 0
    ;;
  '') ((code != 2)) || refuse "the flags or the input were refused" ;;
esac
! $cancelled || exit 75
count_stalls
say "requeueing at step $(saved_step)"
trap - TERM
scontrol requeue "$job" || exit 75
sleep 300 # Until Slurm ends this script.
