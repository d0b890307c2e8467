#!/usr/bin/env bash
# Runs a command beside a real Slurm of two nodes, `one` and `two`, which are both this machine.
#   slurm.sh COMMAND...
# It needs root, and exits with 77 without it. All of it lives in namespaces of its own, with only a
# loopback network, so it reaches nothing else and leaves nothing.
set -euo pipefail
PATH=$PATH:/usr/sbin:/sbin

if [[ $1 != --inside ]]; then
  isolate=(unshare --net --uts --pid --fork --kill-child --mount-proc)
  if ((EUID != 0)) || ! command -v slurmctld slurmd munged >/dev/null || ! "${isolate[@]}" ip link set lo up; then
    echo "Skipped: a test Slurm needs root, slurmctld, slurmd, munge, iproute2 and namespaces" >&2
    exit 77
  fi
  exec "${isolate[@]}" "$0" --inside "$@"
fi
shift

ip link set lo up
ip address add 127.0.0.2/8 dev lo # With only the usual one, getaddrinfo resolves nothing.
export OMPI_MCA_btl_tcp_if_include=lo # Open MPI would pass it over.
hostname one
mount -t tmpfs -o mode=755 none /run
mount -t tmpfs none /dev/shm # MPI names its segments by host and job, which two such clusters share.
home=/run/slurm
mkdir -p $home/{state,munge} $home/{spool,tmp}-{one,two}
echo '127.0.0.1 localhost one two' >$home/hosts
mount --bind $home/hosts /etc/hosts
export SLURM_CONF=$home/slurm.conf
cat >$SLURM_CONF <<END
ClusterName=test
SlurmctldHost=one(127.0.0.1)
SlurmUser=root
SlurmctldPort=16817
CommunicationParameters=NoInAddrAny,NoCtldInAddrAny
AuthInfo=socket=$home/munge/socket,cred_expire=5
StateSaveLocation=$home/state
SlurmdSpoolDir=$home/spool-%n
TmpFS=$home/tmp-%n
SlurmctldPidFile=$home/controller.pid
SlurmdPidFile=$home/%n.pid
SlurmctldLogFile=$home/controller.log
SlurmdLogFile=$home/%n.log
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=sched_interval=1,batch_sched_delay=0
SlurmdParameters=config_overrides
ReturnToService=2
KillWait=10
MailProg=/bin/true
GresTypes=gpu
NodeName=one NodeAddr=127.0.0.1 Port=16818 CPUs=32 RealMemory=16000 Gres=gpu:2
NodeName=two NodeAddr=127.0.0.1 Port=16819 CPUs=32 RealMemory=16000 Gres=gpu:2
PartitionName=test Nodes=ALL Default=YES MaxTime=INFINITE State=UP
END
mknod $home/gpu0 c 1 3 # Slurm wants a device for each GPU.
mknod $home/gpu1 c 1 5
echo "Name=gpu File=$home/gpu[0-1]" >$home/gres.conf

mungekey -c -k $home/munge/key
munged --key-file=$home/munge/key --socket=$home/munge/socket --pid-file=$home/munge/pid \
  --log-file=$home/munge/log --seed-file=$home/munge/seed
slurmctld
slurmd -N one
unshare --uts sh -c 'hostname two && slurmd -N two'
"$@" # Not exec: as process 1, this shell reaps orphans, and its end is that of the daemons.
