#!/usr/bin/env bash
# Installs what the tests need, then runs the linters and every test.
#
#   scripts/test.sh            everything
#   scripts/test.sh FILTER...  only the tests that match, with no linters; TEST_STORE=postgres picks the store
set -euo pipefail
cd "$(dirname "$0")/.."

CLAUDE_VERSION=2.1.358
tools=$PWD/target/tools

# need FILE_OR_COMMAND DEBIAN_PACKAGE
missing=()
need() { compgen -G "$1" >/dev/null || command -v "$1" >/dev/null || missing+=("$2"); }
need shellcheck shellcheck
need git git
need npm npm
need unshare util-linux
need script bsdutils
need openssl openssl
need '/usr/lib/*/faketime' libfaketime
need chromium chromium
need /usr/share/fonts/truetype/dejavu fonts-dejavu-core
need /lib/systemd/systemd systemd
need /sbin/ip iproute2
need '/usr/lib/postgresql/*/bin/postgres' postgresql
if ((${#missing[@]})); then
    command -v apt-get >/dev/null || { echo "Install these first: ${missing[*]}" >&2; exit 1; }
    as_root=()
    ((EUID == 0)) || as_root=(sudo)
    "${as_root[@]}" apt-get update -qq
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends "${missing[@]}"
fi

# The real CLI lives under target/ and never on PATH, so that nothing but a test can start it.
cli=$tools/claude-$CLAUDE_VERSION
if [[ ! -e $cli/.installed ]]; then
    npm install --prefix "$cli" --ignore-scripts --no-audit --no-fund "@anthropic-ai/claude-code@$CLAUDE_VERSION"
    touch "$cli/.installed"
fi
binaries=("$cli"/node_modules/@anthropic-ai/claude-code-linux-*/claude)
export TEST_CLAUDE=${binaries[0]}

# Unpacked and not installed, since the package would start a server.
export TEST_PROMTOOL=$tools/prometheus/usr/bin/promtool
[[ -e $TEST_PROMTOOL ]] || scripts/unpack-deb.sh prometheus "$tools/prometheus"

if [[ ! tests/node/node_modules/.installed -nt tests/node/package.json ]]; then
    npm install --prefix tests/node --ignore-scripts --no-audit --no-fund --no-package-lock
    touch tests/node/node_modules/.installed
fi
# A copy, since the tests cannot see a home folder, where node may live.
cp --update "$(node --print process.execPath)" "$tools/node"
export TEST_NODE=$tools/node

if (($# == 0)); then
    npm run --prefix tests/node --silent lint
    cargo fmt --check
    cargo clippy --locked --all-targets -- -D warnings
    shellcheck --external-sources .ci/run scripts/*.sh tests/e2e/support/*.sh
fi
run_tests() {
    cargo test --locked --config "target.'cfg(unix)'.runner = ['$PWD/scripts/isolate.sh']" "$@"
}
run_tests -- --include-ignored --test-threads=4 "$@"
(($# == 0)) || exit 0

# The suite again, with every store on PostgreSQL.
left_out=(
    # These choose their own store.
    fleet:: store::
    # Slow, and about other parts.
    real_ systemd:: soak:: package:: _on_notion _on_github trackers::github notion_faults:: whichever_write_fails
    # About SQLite's file, or a config that names no store.
    a_config_as_windows_saves_it of_workers_that_race each_reports_output_is_pinned a_second_store_is_refused a_full_disk
)
TEST_STORE=postgres run_tests --test e2e -- --include-ignored --test-threads=4 "${left_out[@]/#/--skip=}"
