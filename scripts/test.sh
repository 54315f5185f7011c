#!/usr/bin/env bash
# Installs what the tests need, then runs the linters and the tests. What this machine cannot run
# is left out, and named at the end.
#
#   scripts/test.sh             the linters and every test that can run here
#   scripts/test.sh --complete  the same, but it fails if anything would be left out
#   scripts/test.sh --quick     only the quick tests that need no other software; it installs nothing
#   scripts/test.sh FILTER...   only the tests that match, with no linters; TEST_STORE=postgres picks the store,
#                               and TEST_SANDBOX=1 gives each test of the real CLI the sandbox
set -euo pipefail
cd "$(dirname "$0")/.."

# shellcheck source=scripts/tools.sh
source scripts/tools.sh

# The commit of the last release, from which the tests upgrade.
RELEASE=204c2a3
FAKETIME_LIBRARY='/usr/lib/*/faketime'
FONTS=/usr/share/fonts/truetype/dejavu
SYSTEMD=/lib/systemd/systemd
# The tests see no home folder, and so only what is installed for all users.
PIP=/usr/lib/python3/dist-packages/pip
PYTEST=/usr/lib/python3/dist-packages/pytest
NPM=/usr/bin/npm
NTFY_VERSION=2.21.0

too_slow_for_quick=(
    a_kill_at_any_point_is_settled soak:: notion_faults:: trackers::notion github:: _quirks:: refusals:: whichever_write_fails
    killed_at_each_point no_random_morning every_captured_outcome a_huge_line_of a_very_large_edit
    # Each of these takes several tasks through git.
    accept:: board_actions:: board_diffs:: caches:: changes:: owners_work:: recall:: reject:: review:: rework:: second_opinion:: stacks:: trials:: worktrees::
)
not_again_on_postgres=(
    # These choose their own store.
    fleet:: store:: store_tls:: upgrades:: of_workers_that_race
    # Slow, and about other parts.
    real_ sandbox_ systemd:: soak:: package:: tutorial:: reference:: _on_notion _on_github trackers::github notion_faults:: notion_quirks:: whichever_write_fails
    the_watchdog_is_fed_for_as_long no_random_morning
    # About SQLite's file, or a config that names no store.
    killed_at_each_point
    a_config_as_windows_saves_it each_reports_output_is_pinned a_second_store_is_refused a_full_disk
)
not_again_in_the_sandbox=(
    # It needs root.
    systemd::
    # That release had no sandbox.
    a_resumed_session_of_an_earlier_release
)

# For the person, a paragraph for each thing that is left out; for the tests, their --skip flags.
left_out=()
skips=()
has_a_sandbox=false

# leave_out WHAT WHY
leave_out() { left_out+=("- $1, because $2"); }

# tests_needing PART
# A test names the parts that it needs in its `#[ignore = "needs ..."]`.
tests_needing() {
    grep -rh -A1 "^#\[ignore = \"needs [^:]*$1" tests/e2e | sed -n 's/^fn \(\w*\).*/\1/p' | sort
}

# leave_out_tests_needing PART WHY
leave_out_tests_needing() {
    local name listed=
    for name in $(tests_needing "$1"); do
        skips+=("--skip=$name")
        listed+=$'\n'"    $name"
    done
    leave_out "the tests that need $1" "$2:$listed"
}

name_what_was_left_out() {
    ((${#left_out[@]})) || return 0
    printf '\nLeft out on this machine:\n'
    printf '%s\n' "${left_out[@]}"
}

install_parts() {
    need script bsdutils
    need openssl openssl
    want shellcheck shellcheck
    want "$FAKETIME_LIBRARY" libfaketime
    want chromium chromium
    want "$FONTS" fonts-dejavu-core
    want "$SYSTEMD" systemd
    want dpkg-shlibdeps dpkg-dev
    want groff groff-base
    want gh gh
    want git-lfs git-lfs
    want bwrap bubblewrap
    want curl curl
    want "$PIP" python3-pip
    want "$PYTEST" python3-pytest
    has /usr/local/bin/npm || want "$NPM" npm
    install_tools
    copy_toolchain

    if [[ ! tests/node/node_modules/.installed -nt tests/node/package.json ]]; then
        npm install --prefix tests/node --ignore-scripts --no-audit --no-fund --no-package-lock
        touch tests/node/node_modules/.installed
    fi
}

# Finds out which parts work here, and leaves out the tests of the others.
try_each_part() {
    local complaint
    has "$POSTGRES" || leave_out_tests_needing PostgreSQL "postgresql is not installed"
    has "$FAKETIME_LIBRARY" || leave_out_tests_needing libfaketime "it is not installed"
    has gh || leave_out_tests_needing gh "it is not installed"
    has git-lfs || leave_out_tests_needing "Git LFS" "git-lfs is not installed"
    has "$PIP" || leave_out_tests_needing "system-wide pip" "python3-pip is not installed"
    has "$PYTEST" || leave_out_tests_needing pytest "python3-pytest is not installed"
    has "$NPM" || has /usr/local/bin/npm || leave_out_tests_needing "system-wide npm" "it is not installed"
    if complaint=$(TEST_AS_NOBODY=1 scripts/isolate.sh bwrap --unshare-all --ro-bind / / --proc /proc curl -V 2>&1); then
        has_a_sandbox=true
    else
        leave_out_tests_needing bubblewrap "it or curl does not work here: $complaint"
    fi
    if ! has chromium || ! has "$FONTS"; then
        leave_out_tests_needing Chromium "chromium or fonts-dejavu-core is not installed"
    fi
    if ! has dpkg-shlibdeps || ! has groff; then
        leave_out_tests_needing dpkg-dev "dpkg-dev or groff-base is not installed"
    fi
    if ! has "$SYSTEMD"; then
        leave_out_tests_needing systemd "it is not installed"
    elif ! complaint=$(scripts/isolate.sh scripts/with-systemd.sh true 2>&1); then
        leave_out_tests_needing "a cgroup" "$complaint"
    fi
    if ((EUID != 0)); then
        leave_out_tests_needing root "a user namespace cannot install a package over root's files"
    fi

    # Unpacked and not installed, since the package would start a server.
    export TEST_PROMTOOL=$tools/prometheus/usr/bin/promtool
    if [[ ! -e $TEST_PROMTOOL ]] && ! scripts/unpack-deb.sh prometheus "$tools/prometheus"; then
        leave_out_tests_needing promtool "Debian's prometheus package could not be fetched"
    fi

    local ntfy=$tools/ntfy-$NTFY_VERSION
    export TEST_NTFY=$ntfy/bin/ntfy
    if [[ ! -e $TEST_NTFY ]] && ! micromamba create -qy -p "$ntfy" -c conda-forge "ntfy=$NTFY_VERSION"; then
        leave_out_tests_needing ntfy "micromamba is not installed, or could not fetch it from conda-forge"
    fi

    export TEST_RELEASE=$tools/release-$RELEASE/bin/agent-worker
    if [[ ! -e $TEST_RELEASE ]] && ! git cat-file -e "$RELEASE^{commit}" 2>/dev/null; then
        leave_out_tests_needing "the released binary" \
            "the history lacks commit $RELEASE; in a shallow clone, run \`git fetch --unshallow\`"
        unset TEST_RELEASE
    fi
}

lint() {
    npm run --prefix tests/node --silent lint
    cargo fmt --check
    cargo clippy --locked --all-targets --all-features -- -D warnings
    if has shellcheck; then
        shellcheck --external-sources .ci/run scripts/*.sh tests/e2e/support/*.sh
    fi
}

# run_plain_tests [ARG...]: those that need no other software, and so can do without isolation.
run_plain_tests() {
    if $can_isolate; then
        isolated test -- --test-threads=4 "$@"
    else
        cargo test --locked -- --test-threads=4 "$@"
    fi
}

# run_tests [FILTER...]
run_tests() {
    if ! $can_isolate; then
        run_plain_tests "$@"
        return
    fi
    # First, so that the builds below can start from its dependencies.
    cargo test --locked --no-run
    if [[ -v TEST_RELEASE ]]; then
        scripts/build-release.sh "$RELEASE"
    fi
    if [[ $# == 0 || $* == *package* ]]; then
        scripts/install-each-way.sh --debug --quiet
    fi
    isolated test --no-fail-fast -- --include-ignored --test-threads=4 "${skips[@]}" "$@"
}

run_tests_again_on_postgres() {
    TEST_STORE=postgres isolated test --test e2e -- --include-ignored --test-threads=4 \
        "${skips[@]}" "${not_again_on_postgres[@]/#/--skip=}"
}

# Each test of the real CLI has the sandbox on, and the user is not root.
run_tests_again_in_the_sandbox() {
    local names
    mapfile -t names < <(tests_needing "real CLI")
    TEST_SANDBOX=1 TEST_AS_NOBODY=1 isolated test --test e2e -- --include-ignored --test-threads=4 \
        "${skips[@]}" "${not_again_in_the_sandbox[@]/#/--skip=}" "${names[@]}" sandbox_
}

try_to_isolate() {
    can_isolate=true
    # The isolation keeps this folder in sight, so it has to exist.
    mkdir -p "${CARGO_TARGET_DIR:-target}"
    isolation_complaint=$(scripts/isolate.sh true 2>&1) || can_isolate=false
}

if [[ ${1:-} == --quick ]]; then
    try_to_isolate
    run_plain_tests "${too_slow_for_quick[@]/#/--skip=}" "${@:2}"
    printf '\nThat was the quick tier. It leaves out the linters, the ignored tests, and these slow ones:\n'
    printf '    %s\n' "${too_slow_for_quick[@]}"
    exit
fi

must_be_complete=false
if [[ ${1:-} == --complete ]]; then
    must_be_complete=true
    shift
fi

trap name_what_was_left_out EXIT
install_parts
try_to_isolate
if $can_isolate; then
    try_each_part
else
    leave_out "every test that is listed as ignored" \
        "they need namespaces, which this user may not make: $isolation_complaint"
fi
runs_on_postgres=false
if (($# == 0)); then
    has shellcheck || leave_out shellcheck "it is not installed"
    if $can_isolate && has "$POSTGRES"; then
        runs_on_postgres=true
    else
        leave_out "the second pass, on PostgreSQL" "it needs postgresql and namespaces"
    fi
fi
if $must_be_complete && ((${#left_out[@]})); then
    echo "error: with --complete, nothing may be left out" >&2
    exit 1
fi

if (($# == 0)); then lint; fi
run_tests "$@"
if $runs_on_postgres; then run_tests_again_on_postgres; fi
if (($# == 0)) && $has_a_sandbox; then run_tests_again_in_the_sandbox; fi
