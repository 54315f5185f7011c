#!/usr/bin/env bash
# Measures the release binary beside cron, pueue and pm2, against the targets in docs/performance.md.
# Exits 1 if one is missed. It needs root, and a machine that is doing nothing else.
#
#   scripts/bench.sh [NAME...]   all benchmarks, or those named
set -euo pipefail
cd "$(dirname "$0")/.."
# shellcheck source=scripts/tools.sh
source scripts/tools.sh
need bwrap bubblewrap
need curl curl
install_tools

PUEUE_VERSION=4.0.3 PM2_VERSION=7.0.4
export TEST_CRON=$tools/cron TEST_PUEUE=$tools/pueue-$PUEUE_VERSION TEST_PM2=$tools/pm2-$PM2_VERSION
[[ -e $TEST_CRON/usr/sbin/cron ]] || scripts/unpack-deb.sh cron "$TEST_CRON"
[[ -e $TEST_PUEUE/bin/pueued ]] || cargo install --locked pueue --version "$PUEUE_VERSION" --root "$TEST_PUEUE"
npm_tool "$TEST_PM2" "pm2@$PM2_VERSION"

# The crate that is built in worktrees is this one, with no network and no home folder in sight.
export TEST_VENDORED=$tools/vendored
if [[ $# == 0 || $* == *caches* ]]; then
    copy_toolchain
    cargo vendor --locked --quiet --respect-source-config "$TEST_VENDORED" >/dev/null
fi

cargo bench --locked --config "$ISOLATION" --bench targets -- "$@"
