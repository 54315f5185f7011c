#!/usr/bin/env bash
# Builds an earlier release from this repository's history, for the tests of upgrading. It is built
# once, into target/tools/release-COMMIT.
#
#   scripts/build-release.sh COMMIT
set -euo pipefail
cd "$(dirname "$0")/.."
commit=${1:?usage: scripts/build-release.sh COMMIT}
folder=$PWD/target/tools/release-$commit
[[ ! -e $folder/bin/agent-worker ]] || exit 0

source=$(mktemp -d)
trap 'rm -rf "$source"' EXIT
git archive "$commit" | tar -xC "$source"

# The build folder is shared with install-each-way.sh. It starts as a copy of the main one, so that
# few dependencies are compiled twice.
export CARGO_TARGET_DIR=$PWD/target/installing
if [[ -d target/debug/deps && ! -d $CARGO_TARGET_DIR/debug ]]; then
    mkdir -p "$CARGO_TARGET_DIR/debug"
    cp --archive --reflink=auto target/debug/{.fingerprint,build,deps} "$CARGO_TARGET_DIR/debug"
fi
# Cargo would take a binary that is already there for this commit's.
cargo clean --quiet --package agent-worker
cargo install --quiet --locked --debug --root "$folder" --path "$source"
