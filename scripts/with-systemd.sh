#!/usr/bin/env bash
# Runs a command beside a throwaway `systemd --user` and its journal, in namespaces of their own.
# The manager's config folder is $XDG_CONFIG_HOME. It needs a cgroup (v2) in which it may make
# others, and root, for which that of scripts/isolate.sh's user namespace will do.
#
#   scripts/with-systemd.sh COMMAND [ARG...]
#
# With TEST_MANAGER_UID, the manager is that user's, which takes the real root. The command stays root's.
set -euo pipefail

fail() { echo "systemd cannot run here: $1" >&2; exit 1; }
eventually() {
    local deadline=$((SECONDS + 30))
    until "$@" 2>/dev/null; do
        ((SECONDS < deadline)) || return 1
        sleep 0.05
    done
}

if [[ ${1:-} != --inside ]]; then
    ((EUID == 0)) || fail "it needs root; run it through scripts/isolate.sh"
    hierarchy=$(findmnt --noheadings --first-only --types cgroup2 --output TARGET) || fail "it needs cgroup v2"
    own_group=$hierarchy$(sed -n 's/^0:://p' /proc/self/cgroup)
    [[ -w $own_group && -w $own_group/cgroup.procs ]] ||
        fail "this user may not write to its cgroup; try \`systemd-run --user --scope -p Delegate=yes scripts/test.sh\`"
    group=$(mktemp -d "$own_group/agent-worker-test.XXXXXX")
    trap 'eventually find "$group" -depth -type d -delete' EXIT
    (
        echo "$BASHPID" >"$group/cgroup.procs"
        exec unshare --mount --pid --cgroup --fork --kill-child --mount-proc bash "$0" --inside "$@"
    )
    exit
fi
shift

# Shared, or LoadCredential= delivers an empty folder.
mount -t tmpfs -o mode=755 none /run && mount --make-shared /run
mount -t cgroup2 none /sys/fs/cgroup
[[ ! -d /var/log/journal ]] || mount -t tmpfs none /var/log/journal
[[ ! -e /dev/console ]] || mount --bind /dev/null /dev/console
if [[ ! -s /etc/machine-id ]]; then
    tr -d - </proc/sys/kernel/random/uuid >/run/machine-id
    mount --bind /run/machine-id /etc/machine-id
fi

uid=${TEST_MANAGER_UID:-0}
export XDG_RUNTIME_DIR=/run/user/$uid XDG_CONFIG_HOME=/run/manager/.config
# journald tells a user's units by this path.
manager_group=/sys/fs/cgroup/user.slice/user-$uid.slice/user@$uid.service
journal=/run/log/journal/$(</etc/machine-id)
mkdir -p "$manager_group" "$journal" "$XDG_CONFIG_HOME/systemd/user" /sys/fs/cgroup/caller \
    /run/systemd/{system,journal,journald@test.conf.d}
install -d -m 700 "$XDG_RUNTIME_DIR"
echo $$ >/sys/fs/cgroup/caller/cgroup.procs
# An empty basic.target keeps the machine's own user units from starting.
echo '[Unit]' | tee "$XDG_CONFIG_HOME"/systemd/user/{basic,test}.target >/dev/null
as_user=()
if ((uid != 0)); then
    chmod 755 /sys/fs/cgroup
    chown -R "$uid:$uid" "$manager_group" "$XDG_RUNTIME_DIR" /run/manager
    as_user=(setpriv --reuid="$uid" --regid="$uid" --clear-groups)
fi

# With no retention time, a journal instance exits when it is idle.
printf '[Journal]\nMaxRetentionSec=1h\n' >/run/systemd/journald@test.conf.d/stay.conf
RUNTIME_DIRECTORY=/run/systemd/journal LOGS_DIRECTORY=$journal /lib/systemd/systemd-journald test &>/dev/null &
eventually test -S /run/systemd/journal/socket || fail "journald did not start"
(
    echo "$BASHPID" >"$manager_group/cgroup.procs"
    exec env -i HOME=/run/manager XDG_RUNTIME_DIR="$XDG_RUNTIME_DIR" \
        "${as_user[@]}" /lib/systemd/systemd --user --unit=test.target --log-target=journal
) &>/dev/null &
eventually "${as_user[@]}" systemctl --user --quiet is-active test.target || fail "the manager did not start"
"$@" || exit
