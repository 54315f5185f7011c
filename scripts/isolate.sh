#!/usr/bin/env bash
# Runs a command where the real claude CLI can do no harm: with no network but loopback, no
# variables but TEST_*, and no sight of anybody's home folder or of managed settings. Whatever the
# command leaves running dies with it.
#
#   scripts/isolate.sh COMMAND [ARG...]
set -euo pipefail

if [[ ${1:-} != --inside ]]; then
    as_root=()
    ((EUID == 0)) || as_root=(--user --map-root-user)
    kept=()
    for name in "${!TEST_@}"; do kept+=("$name=${!name}"); done
    exec env -i PATH=/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin LANG=C.UTF-8 TEST_ISOLATED=1 "${kept[@]}" \
        unshare "${as_root[@]}" --net --uts --mount --pid --fork --kill-child --mount-proc \
        bash "$0" --inside "$(realpath "$(dirname "$0")/..")" "$(realpath "${CARGO_TARGET_DIR:-$(dirname "$0")/../target}")" "$@"
fi

project=$2 target=$3
shift 3
ip link set lo up
hostname localhost
# The project may itself lie in a home folder, so it is held open and put back.
exec 8<"$project" 9<"$target"
hidden=(/home /root /run /etc/claude-code)
# The tests' files are kept in memory. The benchmark's are not, since it has to wait for a real disk.
[[ ! -v TEST_IN_MEMORY ]] || hidden+=(/tmp)
for folder in "${hidden[@]}"; do
    [[ ! -d $folder ]] || mount -t tmpfs none "$folder"
done
mkdir -p "$project" "$target"
mount --no-canonicalize --bind /proc/self/fd/8 "$project"
mount --no-canonicalize --bind /proc/self/fd/9 "$target"
exec 8<&- 9<&-
cd "$project"
# With TEST_AS_NOBODY, the command is not root's. A user who is not root has only one id to map.
if [[ -v TEST_AS_NOBODY ]] && setpriv --reuid=nobody true 2>/dev/null; then
    set -- setpriv --reuid=nobody --regid=nogroup --clear-groups "$@"
elif [[ -v TEST_AS_NOBODY ]]; then
    set -- unshare --map-user=nobody --map-group=nogroup "$@"
fi
# Not exec: this shell is PID 1, and has to stay to reap orphans.
"$@" || exit
