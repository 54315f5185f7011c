#!/usr/bin/env bash
# Installs what the tests need, then runs the linters and every test.
#
#   scripts/test.sh            everything
#   scripts/test.sh FILTER...  only the tests that match, with no linters; TEST_STORE=postgres picks the store
set -euo pipefail
cd "$(dirname "$0")/.."

# shellcheck source=scripts/tools.sh
source scripts/tools.sh
need shellcheck shellcheck
need script bsdutils
need openssl openssl
need '/usr/lib/*/faketime' libfaketime
need chromium chromium
need /usr/share/fonts/truetype/dejavu fonts-dejavu-core
need /lib/systemd/systemd systemd
need dpkg-shlibdeps dpkg-dev
need groff groff-base
install_tools

# Unpacked and not installed, since the package would start a server.
export TEST_PROMTOOL=$tools/prometheus/usr/bin/promtool
[[ -e $TEST_PROMTOOL ]] || scripts/unpack-deb.sh prometheus "$tools/prometheus"

if [[ ! tests/node/node_modules/.installed -nt tests/node/package.json ]]; then
    npm install --prefix tests/node --ignore-scripts --no-audit --no-fund --no-package-lock
    touch tests/node/node_modules/.installed
fi

if (($# == 0)); then
    npm run --prefix tests/node --silent lint
    cargo fmt --check
    cargo clippy --locked --all-targets --all-features -- -D warnings
    shellcheck --external-sources .ci/run scripts/*.sh tests/e2e/support/*.sh
fi
if [[ $# == 0 || $* == *package* ]]; then
    scripts/install-each-way.sh --debug --quiet
fi
isolated test -- --include-ignored --test-threads=4 "$@"
(($# == 0)) || exit 0

# The suite again, with every store on PostgreSQL.
left_out=(
    # These choose their own store.
    fleet:: store:: upgrades::
    # Slow, and about other parts.
    real_ systemd:: soak:: package:: reference:: _on_notion _on_github trackers::github notion_faults:: whichever_write_fails
    # About SQLite's file, or a config that names no store.
    a_config_as_windows_saves_it of_workers_that_race each_reports_output_is_pinned a_second_store_is_refused a_full_disk
)
TEST_STORE=postgres isolated test --test e2e -- --include-ignored --test-threads=4 "${left_out[@]/#/--skip=}"
