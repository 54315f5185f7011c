#!/usr/bin/env bash
# Builds the Debian package, and prints its path. It needs dpkg-dev.
#
#   scripts/build-deb.sh                 from a release build, into target/
#   scripts/build-deb.sh BINARY FOLDER   from that binary, into that folder
set -euo pipefail
project=$(realpath "$(dirname "$0")/..")

if (($# == 0)); then
    cargo build --locked --release --manifest-path "$project/Cargo.toml"
    target=${CARGO_TARGET_DIR:-$project/target}
    set -- "$target/release/agent-worker" "$target"
fi
binary=$(realpath "$1")
folder=$(realpath "$2")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

# put FOLDER FILE...
put() { install -D -m 644 -t "root/usr/$1" "${@:2}"; }
install -D "$binary" root/usr/bin/agent-worker
for scope in system user; do put "lib/systemd/$scope" "$project/packaging/systemd/$scope"/*; done
put share/agent-worker "$project"/{config.example.yaml,*.schema.json}
put share/agent-worker/jobs.example "$project"/jobs.example/*
put share/doc/agent-worker "$project"/{README,CHANGELOG,CONTRACTS,CONTRIBUTING}.md
put share/doc/agent-worker/docs "$project"/docs/*
install -m 644 "$project/LICENSE" root/usr/share/doc/agent-worker/copyright

"$binary" man pages
gzip -9n pages/*
put share/man/man1 pages/*
for script in bash:bash-completion/completions/agent-worker zsh:zsh/vendor-completions/_agent-worker \
    fish:fish/vendor_completions.d/agent-worker.fish; do
    "$binary" completions "${script%%:*}" | install -D -m 644 /dev/stdin "root/usr/share/${script#*:}"
done

# dpkg-shlibdeps works only in what looks like a source package.
install -D /dev/null debian/control
libraries=$(dpkg-shlibdeps -O root/usr/bin/agent-worker | sed 's/^shlibs:Depends=//')
version=$("$binary" --version | cut -d' ' -f2)
architecture=$(dpkg --print-architecture)
mkdir root/DEBIAN
cat >root/DEBIAN/control <<END
Package: agent-worker
Version: $version
Architecture: $architecture
Maintainer: ${DEBFULLNAME:-The agent-worker authors}${DEBEMAIL:+ <$DEBEMAIL>}
Installed-Size: $(du -sk root/usr | cut -f1)
Depends: $libraries, ca-certificates, git (>= 1:2.38), tzdata
Recommends: bubblewrap
Section: devel
Priority: optional
Description: runs Claude Code unattended
 Takes tasks from a tracker's Ready gate to Review, one at a time, with their
 cost and a journal entry, and runs scheduled jobs. Claude Code itself is
 installed separately.
END
(cd root && find usr -type f -print0 | sort -z | xargs -0 md5sum >DEBIAN/md5sums)
chmod -R u=rwX,go=rX root

package=$folder/agent-worker_${version}_$architecture.deb
dpkg-deb --root-owner-group --build root "$package" >&2
echo "$package"
