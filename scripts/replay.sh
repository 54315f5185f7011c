#!/usr/bin/env bash
# Replays a local repository's commits as tasks, to see what the verdicts say of real work. A stand-in
# for claude applies each commit, so no model runs. The repository's own code does, and is not changed.
#
#   scripts/replay.sh REPO [COUNT]          the verdict on each of the last commits, 50 by default
#   scripts/replay.sh --time REPO PATH...   the time for its last commit, against the same three runs
#                                           of the check by hand. The PATHs are the commit's test files
#
# The config is the one that `init` writes. REPLAY_EDIT is a sed script to apply to it, and
# AGENT_WORKER_BIN a binary named agent-worker to use instead of building one.
set -euo pipefail
project=$(realpath "$(dirname "$0")/..")

is_timed=false
if [[ ${1:-} == --time ]]; then
    is_timed=true
    shift
fi
repository=$(realpath "${1:?usage: $0 [--time] REPO [COUNT | PATH...]}")
shift

if [[ -z ${AGENT_WORKER_BIN:-} ]]; then
    cargo build --locked --release --manifest-path "$project/Cargo.toml"
    AGENT_WORKER_BIN=$(realpath "${CARGO_TARGET_DIR:-$project/target}/release/agent-worker")
fi
PATH=$(dirname "$AGENT_WORKER_BIN"):$PATH

space=$(mktemp -d -t agent-worker-replay.XXXXXX)
export AGENT_WORKER_CONFIG=$space/config/config.yaml
unset AGENT_WORKER_IDENTITY
echo "The config, the runs and their logs stay in $space." >&2
git clone --quiet "$repository" "$space/checkouts/$(basename "$repository")"
cd "$space/checkouts/$(basename "$repository")"
git checkout --quiet -B replay
last=$(git rev-parse HEAD)

cat >"$space/claude" <<'END'
#!/usr/bin/env bash
# What is recalled of earlier tasks comes before the task's own heading.
commit=$(sed -n 's/^# Replay //p')
git diff --binary "$commit~" "$commit" | git apply --allow-empty --whitespace=nowarn || exit
echo '{"type":"result","is_error":false,"terminal_reason":"completed","result":"Stand-in: applied the commit."}'
END
chmod +x "$space/claude"
agent-worker init >/dev/null
sed -i -e 's/^    isolation:/    repair_rounds: 0\n&/' -e "${REPLAY_EDIT:-}" "$AGENT_WORKER_CONFIG"
printf '%s\n' "state_dir: $space/state" "claude_bin: $space/claude" >>"$AGENT_WORKER_CONFIG"

# queue COMMIT: makes it a task on its parent.
queue() {
    git reset --quiet --hard "$1~"
    task=$(agent-worker task add "Replay $1" --ready 2>/dev/null)
}

# A flagged run makes it exit 3.
work() {
    agent-worker once >>"$space/log" 2>&1 || (($? == 3)) || { tail -n 1 "$space/log" >&2 && false; }
}

# Prints the task's flags and its verdict, and closes it. The stand-in writes no journal entry, which is
# no part of the verdict on the work.
conclude() {
    local shown flags verdict
    shown=$(agent-worker task show "$task")
    flags=$(sed -nE 's/^ *Outcome: //p' <<<"$shown" | sed -E 's/succeeded|flagged|backfilled|[(), ]+/ /g' | xargs)
    verdict=$(sed -nE 's/^ *Verdict: //p' <<<"$shown" | sed -E 's/; flagged backfilled$//')
    printf '%s\t%s\n' "${flags:--}" "$verdict"
    agent-worker task reject "$task" >/dev/null
}

if ! $is_timed; then
    for commit in $(git rev-list --first-parent --reverse --max-count="${1:-50}" "$last"); do
        queue "$commit"
        work
        printf '%s\t%s\n' "$(git log -1 --format='%h %<(50,trunc)%s' "$commit")" "$(conclude)"
    done | tee "$space/verdicts"
    echo "$(cut -f2 "$space/verdicts" | grep -vcx -- -) of $(wc -l <"$space/verdicts") were flagged."
    exit
fi

# seconds COMMAND...
seconds() {
    local began=$EPOCHREALTIME
    "$@"
    awk "BEGIN { printf \"%.1f\", $EPOCHREALTIME - $began }"
}

# by_hand CODE TESTS PATH...: runs the check with the files of one commit and the test files of another.
by_hand() {
    local tree
    tree=$(
        export GIT_INDEX_FILE=$space/index
        git read-tree "$1" && git reset --quiet "$2" -- "${@:3}" && git write-tree
    )
    git read-tree --reset -u "$tree"
    "${check[@]}" >>"$space/log" 2>&1 || true
}

# three_runs COMMIT PATH...
three_runs() {
    by_hand "$1" "$1" "${@:2}"
    by_hand "$1" "$1~" "${@:2}"
    by_hand "$1~" "$1" "${@:2}"
}

# variant NUMBER: the last commit, with a comment at the end of each of its files. The worker would
# otherwise remember that it has passed.
variant() {
    local file mark
    git reset --quiet --hard "$last"
    git diff -z --name-only --diff-filter=d "$last~" "$last" | while read -rd '' file; do
        [[ $file == *.py ]] && mark='#' || mark=//
        echo "$mark $1" >>"$file"
    done
    git -c user.name=replay -c user.email=replay@example.com commit --quiet --all --amend --no-edit
    git rev-parse HEAD
}

mapfile -t check < <(sed -n 's/^ *argv: //p' "$AGENT_WORKER_CONFIG" | grep -o '"[^"]*"' | tr -d '"')
# Round 0 builds from nothing, and the worker also tries the start. After it both sides are warm.
for round in 0 1 2 3; do
    commit=$(variant "$round")
    queue "$commit"
    of_the_worker=$(seconds work)
    verdict=$(conclude)
    printf 'Round %s: the worker %s s, by hand %s s\t%s\n' \
        "$round" "$of_the_worker" "$(seconds three_runs "$commit" "$@")" "$verdict"
done
