#!/usr/bin/env bash
# Builds agent-worker and takes a job and a stack of two tasks from the queue to `git log`, in a
# throwaway workspace.
#
#   scripts/demo.sh         with a scripted stand-in for claude: no login, no cost
#   scripts/demo.sh --live  with your own claude, for at most about $0.50 a task at list price
#
# AGENT_WORKER_BIN is the path of a binary named agent-worker, to use instead of building one.
set -euo pipefail
project=$(realpath "$(dirname "$0")/..")

case ${1:-} in
    "") claude=$project/scripts/demo-claude.sh is_sandboxed=false label="a SCRIPTED STAND-IN for claude: no model runs, and the costs are made up" ;;
    --live) claude=claude is_sandboxed=true label="your own claude, on your subscription" ;;
    *) echo "usage: $0 [--live]" >&2; exit 2 ;;
esac

if [[ -z ${AGENT_WORKER_BIN:-} ]]; then
    cargo build --locked --manifest-path "$project/Cargo.toml"
    AGENT_WORKER_BIN=$(realpath "${CARGO_TARGET_DIR:-$project/target}/debug/agent-worker")
fi
PATH=$(dirname "$AGENT_WORKER_BIN"):$PATH

space=$(mktemp -d -t agent-worker-demo.XXXXXX)
export AGENT_WORKER_CONFIG=$space/config.yaml
unset AGENT_WORKER_IDENTITY
cat >"$AGENT_WORKER_CONFIG" <<EOF
constellation_root: checkouts
state_dir: state
jobs_dir: jobs
claude_bin: "$claude"
task:
  model: sonnet
  allowed_tools: ["Bash(./test.sh)", "Bash(./greet.sh:*)"]
  max_turns: 15
  max_budget_usd: 0.5
  timeout_minutes: 5
orgs:
  - name: demo
    isolation: worktree
    sandbox: { enabled: $is_sandboxed }
    checks: [{ name: tests, argv: [./test.sh] }]
EOF
mkdir -p "$space/checkouts/greeter" "$space/jobs"
cat >"$space/jobs/count-lines.yaml" <<'EOF'
name: count-lines
every_minutes: 60
kind: command
cwd: greeter
argv: [wc, -l, greet.sh]
EOF
cd "$space/checkouts/greeter"
cat >greet.sh <<'EOF'
#!/bin/sh
echo "Helo, $1"
EOF
cat >test.sh <<'EOF'
#!/bin/sh
[ "$(./greet.sh world)" = "Hello, world" ] && echo ok
EOF
chmod +x greet.sh test.sh
git init --quiet --initial-branch=main
git config user.name Demo
git config user.email demo@example.com
git config commit.gpgSign false
git config core.hooksPath .git/hooks
git add .
git commit --quiet --message "Add a greeter"

# Exit code 3 means finished, with a flag for the reviewer.
show() {
    printf '\n$ agent-worker %s\n' "${*@Q}" | sed -E "s/'([-a-z0-9]+)'/\1/g"
    agent-worker "$@" || (($? == 3))
}

echo "This demo uses $label."
show task add "Fix the greeting, so that ./test.sh passes" --workplace greeter --ready
show task add "Write a one-line README.md" --workplace greeter --ready --on 1
show once --dry-run
show once
show logs
show once
show runs
show job list
show journal list
show status
show review --list
GIT_PAGER="cat" show task diff 1
show task accept 1 2
printf '\n$ git log --stat\n'
git --no-pager log --stat
echo
echo "That was $label."
printf 'Open the board with: %q --config %q board\n' "$AGENT_WORKER_BIN" "$AGENT_WORKER_CONFIG"
printf 'Clean up with:       rm -r %q\n' "$space"
