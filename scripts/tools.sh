# shellcheck shell=bash
# What the tests and the benchmark both need, kept under target/. Sourced from the project's top.

CLAUDE_VERSION=2.1.358
tools=$PWD/target/tools

missing=()
# need FILE_OR_COMMAND DEBIAN_PACKAGE
need() { compgen -G "$1" >/dev/null || command -v "$1" >/dev/null || missing+=("$2"); }

# npm_tool FOLDER PACKAGE@VERSION
npm_tool() {
    [[ ! -e $1/.installed ]] || return 0
    npm install --prefix "$1" --ignore-scripts --no-audit --no-fund "$2"
    touch "$1/.installed"
}

# Installs what `need` found missing, and the real CLI.
install_tools() {
    need git git
    need npm npm
    need unshare util-linux
    need /sbin/ip iproute2
    need '/usr/lib/postgresql/*/bin/postgres' postgresql
    if ((${#missing[@]})); then
        command -v apt-get >/dev/null || { echo "Install these first: ${missing[*]}" >&2; exit 1; }
        local as_root=()
        ((EUID == 0)) || as_root=(sudo)
        "${as_root[@]}" apt-get update -qq
        "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends "${missing[@]}"
    fi

    # Never on PATH, so that nothing but a test can start it.
    npm_tool "$tools/claude-$CLAUDE_VERSION" "@anthropic-ai/claude-code@$CLAUDE_VERSION"
    local binaries=("$tools/claude-$CLAUDE_VERSION"/node_modules/@anthropic-ai/claude-code-linux-*/claude)
    export TEST_CLAUDE=${binaries[0]}

    # A copy, since the tests cannot see a home folder, where node may live.
    cp --update "$(node --print process.execPath)" "$tools/node"
    export TEST_NODE=$tools/node
}

# isolated CARGO_COMMAND [ARG...]
isolated() {
    cargo "$1" --locked --config "target.'cfg(unix)'.runner = ['$PWD/scripts/isolate.sh']" "${@:2}"
}
