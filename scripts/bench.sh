#!/usr/bin/env bash
# Measures the release binary against the targets in docs/performance.md. Exits 1 if one is missed.
#
#   scripts/bench.sh [NAME...]   all benchmarks, or those named
set -euo pipefail
cd "$(dirname "$0")/.."
exec cargo bench --locked --bench targets --config "target.'cfg(unix)'.runner = ['$PWD/scripts/isolate.sh']" -- "$@"
