#!/usr/bin/env bash
# Measures the release binary against the targets in docs/performance.md.
# Exits 1 if one is missed. It needs root, and a machine that is doing nothing else.
#
#   scripts/bench.sh [NAME...]   all benchmarks, or those named
set -euo pipefail
cd "$(dirname "$0")/.."
# shellcheck source=scripts/tools.sh
source scripts/tools.sh
need bwrap bubblewrap
install_tools

cargo bench --locked --config "$ISOLATION" --bench targets -- "$@"
