#!/usr/bin/env bash
# Runs `cargo install --locked` from a path, from a git URL and from the `cargo package` archive, into
# target/installed/WAY, where the tests try the binaries. The sources are gone by then.
#
#   scripts/install-each-way.sh [CARGO_FLAG...]
set -euo pipefail
cd "$(dirname "$0")/.."
installed=$PWD/target/installed
export CARGO_TARGET_DIR=$PWD/target/installing
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
rm -rf "$installed"

cargo package --quiet --locked --allow-dirty --no-verify
mkdir "$work/archive" "$work/git"
crate=$(cargo pkgid)
tar -xzf "$CARGO_TARGET_DIR/package/agent-worker-${crate##*[#@]}.crate" -C "$work/archive" --strip-components=1

# A repository of the files as they are now, committed or not.
cargo package --list --allow-dirty | grep -Ev '^(Cargo.toml.orig|.cargo_vcs_info.json)$' | tar -cT - | tar -xC "$work/git"
git -C "$work/git" init --quiet
git -C "$work/git" add --all
git -C "$work/git" -c user.name=test -c user.email=test@example.com -c commit.gpgsign=false commit --quiet -m files

# install_as WAY CARGO_FLAG...
install_as() {
    # The dependencies are shared. Cargo would take the last way's binary for this one's too.
    for profile in dev release; do cargo clean --quiet --profile "$profile" --package agent-worker; done
    cargo install --locked --root "$installed/$1" "${@:2}"
}
install_as path "$@" --path .
install_as git "$@" --git "file://$work/git"
install_as archive "$@" --path "$work/archive"
