# shellcheck shell=bash
# What the tests and the benchmark both need, kept under target/. Sourced from the project's top.

CLAUDE_VERSION=2.1.358
POSTGRES='/usr/lib/postgresql/*/bin/postgres'
tools=$PWD/target/tools
# For cargo's --config: each test or benchmark then runs inside scripts/isolate.sh.
# shellcheck disable=SC2034 # The scripts that source this one use it.
ISOLATION="target.'cfg(unix)'.runner = ['$PWD/scripts/isolate.sh']"

# has FILE_OR_COMMAND
has() { compgen -G "$1" >/dev/null || command -v "$1" >/dev/null; }

# The Debian packages to install, and those of them without which nothing can run.
to_install=()
essential=()
# want FILE_OR_COMMAND DEBIAN_PACKAGE
want() { has "$1" || to_install+=("$2"); }
# need FILE_OR_COMMAND DEBIAN_PACKAGE
need() {
    want "$@"
    has "$1" || essential+=("$2")
}

# Fails where there is no apt, or no way to become root.
install_packages() {
    local as_root=()
    has apt-get || return
    if ((EUID != 0)); then
        has sudo || return
        as_root=(sudo)
    fi
    "${as_root[@]}" apt-get update -qq || return
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends "$@"
}

# npm_tool FOLDER PACKAGE@VERSION...
npm_tool() {
    [[ ! -e $1/.installed ]] || return 0
    npm install --prefix "$1" --ignore-scripts --no-audit --no-fund "${@:2}"
    touch "$1/.installed"
}

# Installs what `need` and `want` found missing, and the real CLI.
install_tools() {
    need git git
    need npm npm
    need unshare util-linux
    need /sbin/ip iproute2
    want "$POSTGRES" postgresql
    if ((${#to_install[@]})) && ! install_packages "${to_install[@]}"; then
        echo "Could not install: ${to_install[*]}" >&2
        if ((${#essential[@]})); then
            echo "Install at least these first: ${essential[*]}" >&2
            exit 1
        fi
    fi

    # Never on PATH, so that nothing but a test can start it.
    npm_tool "$tools/claude-$CLAUDE_VERSION" "@anthropic-ai/claude-code@$CLAUDE_VERSION"
    local binaries=("$tools/claude-$CLAUDE_VERSION"/node_modules/@anthropic-ai/claude-code-linux-*/claude)
    export TEST_CLAUDE=${binaries[0]}

    # A copy, since the tests cannot see a home folder, where node may live.
    cp --update "$(node --print process.execPath)" "$tools/node"
    export TEST_NODE=$tools/node
}

# A copy of cargo and rustc, since the tests cannot see the home folder in which they live.
copy_toolchain() {
    export TEST_TOOLCHAIN=$tools/toolchain
    mkdir -p "$TEST_TOOLCHAIN"
    cp --archive --update "$(rustc --print sysroot)"/{bin,lib} "$TEST_TOOLCHAIN"
}
