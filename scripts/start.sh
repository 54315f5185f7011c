#!/usr/bin/env bash
# Starts the daemon in the background, on a host with no systemd. Safe to repeat.
#
#   scripts/start.sh [--config FILE] [--identity NAME]
#
# AGENT_WORKER_BIN names the binary, if it is not on PATH.
set -euo pipefail
# shellcheck source=scripts/daemon-lib.sh
source "$(dirname "$0")/daemon-lib.sh"

(umask 077 && mkdir -p "$state" && touch "$state/start.lock" "$state/nohup.out")
# Two starts at once would overwrite each other's pidfile.
exec 9<"$state/start.lock"
flock 9
if pid=$(daemon_pid); then
    echo "agent-worker is already running (pid $pid)."
    exit
fi

# In a session of its own, so that a later Ctrl-C in this terminal does not reach it.
setsid nohup "${worker[@]}" run </dev/null >"$state/nohup.out" 2>&1 9<&- &
pid=$!
(umask 077 && echo "$pid" >"$pidfile")
until grep -q '^ready, with' "$state/nohup.out"; do
    if ! kill -0 "$pid" 2>/dev/null; then
        cat "$state/nohup.out" >&2
        rm "$pidfile"
        exit 1
    fi
    sleep 0.05
done
echo "agent-worker is running (pid $pid). Its log is in $state/logs."
