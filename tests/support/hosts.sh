#!/usr/bin/env bash
# Runs mpirun over hosts that are network namespaces of this machine, joined by a bridge.
#   hosts.sh "SLOTS[:RATE] ..." ARGUMENTS...    as in: hosts.sh "1:100mbit 4" drover train ...
#   hosts.sh "SLOTS[:RATE] ..." -- COMMAND...   runs that instead, beside hosts 10.77.0.1 and so on
# A rate limits that host's link each way. It needs root and iproute2, and exits with 77 without
# them. All of it lives in namespaces of its own, so it reaches nothing else and leaves nothing.
set -euo pipefail
PATH=$PATH:/usr/sbin:/sbin
self=$(realpath "$0")
subnet=10.77.0

case $1 in
  --agent | "$subnet".*) # What mpirun calls instead of ssh. MPICH's cannot add a word of ours.
    [[ $1 == --agent ]] || set -- --agent "$@"
    [[ $2 == "$subnet".* ]] || { echo "$2 is not one of the test hosts" >&2; exit 1; }
    host=host${2##*.}
    shift 2
    exec ip netns exec "$host" unshare --uts sh -c "hostname $host; $*"
    ;;
  --inside) shift ;;
  *)
    if ! unshare --net --mount sh -c 'ip link add name one type veth peer name two &&
      ip link add name three type bridge && tc qdisc add dev one root tbf rate 1mbit burst 9kb latency 9ms'; then
      echo "Test hosts need iproute2, and the right to make network namespaces" >&2
      exit 77
    fi
    exec unshare --net --mount "$self" --inside "$@"
    ;;
esac

mkdir -p /run/netns
mount -t tmpfs none /run/netns
ip link set lo up
ip link add name switch type bridge
ip address add $subnet.254/24 dev switch
ip link set switch up

number=0 slots=()
for spec in $1; do
  host=host$((++number))
  ip netns add $host
  ip link add name $host master switch up type veth peer name eth0 netns $host
  ip -n $host address add $subnet.$number/24 dev eth0
  ip -n $host link set eth0 up
  ip -n $host link set lo up
  if [[ $spec == *:* ]]; then
    limit=(root tbf rate "${spec#*:}" burst 128kb latency 200ms)
    tc qdisc add dev $host "${limit[@]}"
    tc -n $host qdisc add dev eth0 "${limit[@]}"
  fi
  slots+=("$subnet.$number:${spec%:*}")
done
shift

export OMPI_MCA_btl_tcp_if_include=$subnet.0/24 OMPI_MCA_oob_tcp_if_include=$subnet.0/24
export OMPI_MCA_plm_rsh_agent="$self --agent" OMPI_MCA_plm_rsh_no_tree_spawn=1
export PRTE_MCA_plm_ssh_agent="$self --agent" PRTE_MCA_plm_ssh_no_tree_spawn=1 PRTE_MCA_prte_if_include=$subnet.0/24
export HYDRA_LAUNCHER=rsh HYDRA_LAUNCHER_EXEC=$self HYDRA_IFACE=switch UCX_TLS=tcp,self UCX_NET_DEVICES=eth0
export OMPI_MCA_pml=ob1 OMPI_MCA_btl=self,vader,tcp
[[ $1 != -- ]] || exec "${@:2}"
exec "${MPIEXEC:-mpirun}" --bind-to none -H "$(IFS=,; echo "${slots[*]}")" "$@"
