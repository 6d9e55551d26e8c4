#!/usr/bin/env bash
# Start a private one-node Slurm on loopback, run the given command against it, and stop it.
# It needs Slurm and munge (Debian's slurm-wlm), and root.
set -euo pipefail
for program in mungekey munged slurmctld slurmd sbatch; do
  type -P "$program" >/dev/null || { echo "Error: $program is not on the PATH. Install slurm-wlm." >&2 && exit 1; }
done
((EUID == 0)) || { echo "Error: Slurm's daemons need root." >&2 && exit 1; }

state_directory=$(mktemp -d)
chmod 755 "$state_directory" # munged requires its socket's directory to be world-searchable.
daemon_pids=()
trap 'kill "${daemon_pids[@]}" 2>/dev/null; wait; rm -r "$state_directory"' EXIT

find_free_port() { python3 -c 'import socket; print(socket.create_server(("127.0.0.1", 0)).getsockname()[1])'; }

export SLURM_CONF=$state_directory/slurm.conf
cat >"$SLURM_CONF" <<EOF
ClusterName=scubm-test
SlurmUser=root

# Loopback only, on ports that no other Slurm is using.
SlurmctldHost=localhost(127.0.0.1)
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmctldPort=$(find_free_port)
SlurmdPort=$(find_free_port)
AuthInfo=socket=$state_directory/munge.socket

StateSaveLocation=$state_directory/controller
SlurmctldPidFile=$state_directory/controller.pid
SlurmdSpoolDir=$state_directory/node
SlurmdPidFile=$state_directory/node.pid

# No cgroups, so that it runs in a container. Jobs share the node, and start at once.
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=batch_sched_delay=0
SlurmdParameters=config_overrides
NodeName=localhost NodeAddr=127.0.0.1 CPUs=2 RealMemory=4000
PartitionName=short Nodes=localhost Default=YES MaxTime=10
EOF

start_daemon() {
  "$@" >"$state_directory/$1.log" 2>&1 &
  daemon_pids+=($!)
}
wait_until() {
  for _ in {1..60}; do
    "$@" && return
    sleep 0.5
  done
  tail "$state_directory"/*.log >&2
  echo "Error: Slurm did not start." >&2 && exit 1
}
is_node_idle() { [[ $(sinfo --noheader --format=%T 2>/dev/null) == idle ]]; }

mungekey --keyfile="$state_directory/munge.key"
start_daemon munged --foreground --key-file="$state_directory/munge.key" --socket="$state_directory/munge.socket" \
  --pid-file="$state_directory/munge.pid" --seed-file="$state_directory/munge.seed"
wait_until test -S "$state_directory/munge.socket"
start_daemon slurmctld -D -c
start_daemon slurmd -D -N localhost
wait_until is_node_idle

"$@"
