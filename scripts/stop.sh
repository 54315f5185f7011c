#!/usr/bin/env bash
# Stops the daemon that start.sh started, and waits until its current run is finished. Safe to
# repeat; a second stop.sh while the first is waiting interrupts that run.
#
#   scripts/stop.sh [--config FILE] [--identity NAME]
set -euo pipefail
# shellcheck source=scripts/daemon-lib.sh
source "$(dirname "$0")/daemon-lib.sh"

if pid=$(daemon_pid); then
    kill -TERM "$pid"
    echo "Stopping agent-worker (pid $pid), once any current run is finished."
    while daemon_pid >/dev/null; do sleep 0.2; done
fi
rm -f "$pidfile"
holder=$("${worker[@]}" __lock-holder)
echo "${holder:+Left alone, as start.sh did not start it: }${holder:-agent-worker is not running.}"
