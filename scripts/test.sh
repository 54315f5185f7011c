#!/usr/bin/env bash
# Installs what the tests need, then runs the linters and the tests. What this machine cannot run
# is left out, and named at the end.
#
#   scripts/test.sh             the linters, and the tests of everything but installing and upgrading
#   scripts/test.sh --complete  those too, and the soak. It fails if anything would be left out
#   scripts/test.sh --quick     only the quick tests that need no other software
#   scripts/test.sh FILTER...   only the tests that match, with no linters; TEST_STORE=postgres picks the store,
#                               and TEST_SANDBOX=1 gives each test of the real CLI the sandbox
#
# A test's tier and needs are in the path of its module. CONTRIBUTING.md lists the names.
set -euo pipefail
cd "$(dirname "$0")/.."

# shellcheck source=scripts/tools.sh
source scripts/tools.sh

# The commits of the releases from which the tests upgrade, by the format that each writes.
RELEASES=([1]=204c2a3 [2]=99dde58)
FAKETIME_LIBRARY='/usr/lib/*/faketime'
FONTS=/usr/share/fonts/truetype/dejavu
SYSTEMD=/lib/systemd/systemd
# The tests see no home folder, and so only what is installed for all users.
PIP=/usr/lib/python3/dist-packages/pip
PYTEST=/usr/lib/python3/dist-packages/pytest
NPM=/usr/bin/npm
NTFY_VERSION=2.21.0
GIT_VERSION=2.56
GITEA_VERSION=1.25.5
HUSKY=(husky@9 lint-staged@16 prettier@3 @commitlint/cli@20 @commitlint/config-conventional@20)
PRE_COMMIT=/usr/bin/pre-commit
BLACK=/usr/bin/black
NEXTEST_VERSION=0.9.143
export TEST_IN_MEMORY=1

# These print a filter for nextest.
# in_module NAME
in_module() { printf 'test(/\\b%s::/)' "$1"; }
# needing PART: the tests in a module such as `needs_PART` or `needs_PART_and_gh`.
needing() { in_module "needs_(\\w+_)?$1(_\\w+)?"; }

# For the person, a line for each thing that is left out; for nextest, the tests that can run.
left_out=()
runnable='all()'

# leave_out WHAT WHY
leave_out() { left_out+=("- $1, because $2"); }

# leave_out_tests_needing PART WHY
leave_out_tests_needing() {
    runnable+=" - $(needing "$1")"
    leave_out "the tests whose module needs \`$1\`" "$2"
}

name_what_was_left_out() {
    ((${#left_out[@]})) || return 0
    printf '\nLeft out on this machine:\n'
    printf '%s\n' "${left_out[@]}"
}

install_nextest() {
    PATH=$PATH:$tools/nextest/bin
    cargo nextest --version &>/dev/null ||
        cargo install --locked cargo-nextest --version "$NEXTEST_VERSION" --root "$tools/nextest"
}

install_parts() {
    need script bsdutils
    need openssl openssl
    want shellcheck shellcheck
    want "$FAKETIME_LIBRARY" libfaketime
    want chromium chromium
    want firefox-esr firefox-esr
    want "$FONTS" fonts-dejavu-core
    want "$SYSTEMD" systemd
    want dpkg-shlibdeps dpkg-dev
    want groff groff-base
    want gh gh
    want git-lfs git-lfs
    want git-crypt git-crypt
    need make make
    want bwrap bubblewrap
    want curl curl
    want strace strace
    want "$PIP" python3-pip
    want "$PYTEST" python3-pytest
    want "$PRE_COMMIT" pre-commit
    want "$BLACK" black
    has /usr/local/bin/npm || want "$NPM" npm
    install_tools
    copy_toolchain
    export TEST_HUSKY=$tools/husky
    npm_tool "$TEST_HUSKY" "${HUSKY[@]}"

    if [[ ! tests/node/node_modules/.installed -nt tests/node/package.json ]]; then
        npm install --prefix tests/node --ignore-scripts --no-audit --no-fund --no-package-lock
        touch tests/node/node_modules/.installed
    fi
}

# Finds out which parts work here, and leaves out the tests of the others.
try_each_part() {
    local complaint
    has "$POSTGRES" || leave_out_tests_needing postgres "postgresql is not installed"
    has "$FAKETIME_LIBRARY" || leave_out_tests_needing faketime "libfaketime is not installed"
    has gh || leave_out_tests_needing gh "it is not installed"
    has git-lfs || leave_out_tests_needing lfs "git-lfs is not installed"
    has git-crypt || leave_out_tests_needing crypt "git-crypt is not installed"
    has strace || leave_out_tests_needing strace "it is not installed"
    has "$PIP" || leave_out_tests_needing pip "python3-pip is not installed"
    has "$PYTEST" || leave_out_tests_needing pytest "python3-pytest is not installed"
    if ! has "$PRE_COMMIT" || ! has "$BLACK"; then
        leave_out_tests_needing precommit "pre-commit or black is not installed"
    fi
    has "$NPM" || has /usr/local/bin/npm || leave_out_tests_needing npm "it is not installed for all users"
    if complaint=$(TEST_AS_NOBODY=1 scripts/isolate.sh bwrap --unshare-all --ro-bind / / --proc /proc curl -V 2>&1); then
        has_a_sandbox=true
    else
        leave_out_tests_needing bubblewrap "it or curl does not work here: $complaint"
    fi
    if ! has chromium || ! has "$FONTS"; then
        leave_out_tests_needing chromium "chromium or fonts-dejavu-core is not installed"
    fi
    has firefox-esr || leave_out_tests_needing firefox "firefox-esr is not installed"
    if ! has dpkg-shlibdeps || ! has groff; then
        leave_out_tests_needing dpkg "dpkg-dev or groff-base is not installed"
    elif ((EUID != 0)); then
        leave_out_tests_needing dpkg "a user namespace cannot install a package over root's files"
    fi
    if ! has "$SYSTEMD"; then
        leave_out_tests_needing systemd "it is not installed"
    elif ! complaint=$(scripts/isolate.sh scripts/with-systemd.sh true 2>&1); then
        leave_out_tests_needing cgroup "$complaint"
    fi

    # Unpacked and not installed, since each of these packages would start a server.
    export TEST_PROMTOOL=$tools/prometheus/usr/bin/promtool
    if [[ ! -e $TEST_PROMTOOL ]] && ! scripts/unpack-deb.sh prometheus "$tools/prometheus"; then
        leave_out_tests_needing promtool "Debian's prometheus package could not be fetched"
    fi

    export TEST_NGINX=$tools/nginx/usr/sbin/nginx
    if [[ ! -e $TEST_NGINX ]] && ! scripts/unpack-deb.sh nginx "$tools/nginx"; then
        leave_out_tests_needing nginx "Debian's nginx package could not be fetched"
    fi

    local ntfy=$tools/ntfy-$NTFY_VERSION
    export TEST_NTFY=$ntfy/bin/ntfy
    if [[ ! -e $TEST_NTFY ]] && ! micromamba create -qy -p "$ntfy" -c conda-forge "ntfy=$NTFY_VERSION"; then
        leave_out_tests_needing ntfy "micromamba is not installed, or could not fetch it from conda-forge"
    fi

    local git=$tools/git-$GIT_VERSION
    export TEST_NEW_GIT=$git/bin/git
    if [[ ! -e $TEST_NEW_GIT ]] && ! micromamba create -qy -p "$git" -c conda-forge "git=$GIT_VERSION"; then
        leave_out_tests_needing newgit "micromamba is not installed, or could not fetch git $GIT_VERSION from conda-forge"
    fi

    local gitea=$tools/gitea-$GITEA_VERSION
    export TEST_GITEA=$gitea/bin/gitea
    if [[ ! -e $TEST_GITEA ]] && ! micromamba create -qy -p "$gitea" -c conda-forge --no-deps "gitea=$GITEA_VERSION"; then
        leave_out_tests_needing gitea "micromamba is not installed, or could not fetch it from conda-forge"
    fi

    local format commit binary
    for format in "${!RELEASES[@]}"; do
        commit=${RELEASES[format]}
        binary=$tools/release-$commit/bin/agent-worker
        export "TEST_RELEASE_$format=$binary"
        if [[ ! -e $binary ]] && ! git cat-file -e "$commit^{commit}" 2>/dev/null; then
            leave_out_tests_needing release \
                "the history lacks commit $commit; in a shallow clone, run \`git fetch --unshallow\`"
        fi
    done
}

try_to_isolate() {
    local complaint
    # The isolation keeps this folder in sight, so it has to exist.
    mkdir -p "${CARGO_TARGET_DIR:-target}"
    can_isolate=true
    if ! complaint=$(scripts/isolate.sh true 2>&1); then
        can_isolate=false
        leave_out_tests_needing '\w+' "this user may not make namespaces: $complaint"
    fi
}

lint() {
    npm run --prefix tests/node --silent lint
    cargo fmt --check
    cargo clippy --locked --all-targets -- -D warnings
    if has shellcheck; then
        shellcheck --external-sources .ci/run scripts/*.sh tests/e2e/support/*.sh
    fi
}

# nextest COMMAND FILTER [ARG...]: for those tests in the filter that can run here.
nextest() {
    local isolation=()
    if $can_isolate; then isolation=(--config "$ISOLATION"); fi
    cargo nextest "$1" --locked "${isolation[@]}" --run-ignored=all --filterset "($runnable) & ($2)" "${@:3}"
}

# run_tests FILTER [ARG...]: it first builds the other binaries that those tests need.
run_tests() {
    local argument chosen commit names=()
    for argument in "${@:2}"; do
        [[ $argument == -* ]] || names+=("$argument")
    done
    chosen=$(nextest list "$1" "${names[@]}")
    if grep -q 'needs_\w*release' <<<"$chosen"; then
        for commit in "${RELEASES[@]}"; do scripts/build-release.sh "$commit"; done
    fi
    if grep -q needs_installs <<<"$chosen"; then scripts/install-each-way.sh --debug --quiet; fi
    nextest run "$@"
}

trap name_what_was_left_out EXIT
install_nextest
if [[ ${1:-} == --quick ]]; then
    try_to_isolate
    leave_out "the linters, and the modules \`slow\`, \`complete\` and \`needs_…\`" "this is the quick tier"
    run_tests "not $(in_module '(slow|complete|needs_\w+)')" "${@:2}"
    exit
fi

must_be_complete=false
if [[ ${1:-} == --complete ]]; then
    must_be_complete=true
    shift
fi
has_a_sandbox=false
install_parts
try_to_isolate
if $can_isolate; then try_each_part; fi
has shellcheck || leave_out shellcheck "it is not installed"
if $must_be_complete && ((${#left_out[@]})); then
    echo "error: with --complete, nothing may be left out" >&2
    exit 1
fi

if (($#)); then
    run_tests 'all()' "$@"
    exit
fi
if ! $must_be_complete; then
    runnable+=" - $(in_module complete)"
    leave_out "installing, the package, the upgrades and the soak" "they belong to --complete"
fi
lint
run_tests 'all()'
if $can_isolate && has "$POSTGRES"; then
    TEST_STORE=postgres run_tests "$(in_module both_stores)"
fi
if $has_a_sandbox; then
    # Each test of the real CLI has the sandbox on, and the user is not root.
    of_the_sandbox="$(needing claude) + $(needing bubblewrap) - $(needing systemd)"
    TEST_SANDBOX=1 TEST_AS_NOBODY=1 run_tests "$of_the_sandbox"
fi
