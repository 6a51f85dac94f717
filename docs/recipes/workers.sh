#!/bin/sh
# Gives each line of a file to a worker in a worktree of its own, waits for all, and saves each one's diff as RUN.diff.
# Usage: workers.sh LAUNCHER TASKS_FILE, on a paired terminal, with BECKON_DEVICE_PASSPHRASE set.
set -eu
runs=
while IFS= read -r task || [ -n "$task" ]; do
  [ -z "$task" ] || runs="$runs $(agent-bridge fleet start --worktree -- "$1" "$task")"
done < "$2"

# A worker that needs permission pages you meanwhile.
agent-bridge fleet wait $runs --state idle,done --timeout 3600
for run in $runs; do
  agent-bridge fleet diff "$run" > "$run.diff"
done
