#!/usr/bin/env bash
# Runs a command beside a one-node Slurm of its own, in a network namespace that has only loopback.
# Needs root, and Debian's slurm-wlm, munge and iproute2.
set -euo pipefail

[[ ${1:-} == --inside ]] || exec unshare --net "$0" --inside "$@"
shift
ip link set lo up
ip address add 127.0.0.2/8 dev lo # Slurm resolves no name if 127.0.0.1 is the only address

state=$(mktemp -d)
host=$(hostname -s)
daemons=()

await() {
    for _ in {1..60}; do
        if "$@" 2>/dev/null; then return; fi
        sleep 0.5
    done
    tail "$state"/*.log >&2
    return 1
}

queue_is_empty() { [[ -z $(squeue --noheader) ]]; }
node_is_idle() { [[ $(sinfo --noheader --format=%T) == idle ]]; }

stop() {
    scancel --user=root || true
    await queue_is_empty || true
    kill "${daemons[@]}" || true
    wait
    rm -rf "$state"
}
trap stop EXIT

export SLURM_CONF=$state/slurm.conf TLRS_SLURM=1
export OMPI_MCA_oob_tcp_if_include=lo OMPI_MCA_btl=self,vader
cat >"$SLURM_CONF" <<CONF
ClusterName=test
SlurmctldHost=$host(127.0.0.1)
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser=root
AuthInfo=socket=$state/munge.socket,cred_expire=10
StateSaveLocation=$state/controller
SlurmdSpoolDir=$state/node
SlurmctldPidFile=$state/controller.pid
SlurmdPidFile=$state/node.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=sched_interval=1,batch_sched_delay=0,bf_interval=1
SlurmdParameters=config_overrides
NodeName=$host NodeAddr=127.0.0.1 CPUs=4
PartitionName=cpu Nodes=ALL Default=YES
CONF

mkdir "$state/controller" "$state/node"
mungekey --create --keyfile="$state/munge.key"
munged --foreground --force --key-file="$state/munge.key" --socket="$state/munge.socket" \
    --pid-file="$state/munge.pid" --seed-file="$state/munge.seed" &>"$state/munge.log" &
daemons+=($!)
await test -S "$state/munge.socket"
slurmctld -D &>"$state/controller.log" &
daemons+=($!)
slurmd -D &>"$state/node.log" &
daemons+=($!)
await node_is_idle
"$@"
