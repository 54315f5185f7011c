#!/usr/bin/env bash
# What start.sh and stop.sh share. Their arguments (--config, --identity) go to agent-worker.

worker=("${AGENT_WORKER_BIN:-agent-worker}" "$@")
state=$("${worker[@]}" __state-dir)
pidfile=$state/agent-worker.pid

# Prints the pid in the pidfile if that process holds the state folder's lock. A pid that has been
# reused does not, so it is never signalled.
daemon_pid() {
    local pid
    pid=$(cat "$pidfile" 2>/dev/null) && [[ $("${worker[@]}" __lock-holder) == *"(pid $pid,"* ]] && echo "$pid"
}
