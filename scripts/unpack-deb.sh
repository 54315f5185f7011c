#!/usr/bin/env bash
# Unpacks a Debian package into a folder, without installing it.
#
#   scripts/unpack-deb.sh PACKAGE FOLDER
set -euo pipefail
mkdir -p "$2"
cd "$2"
if ! apt-get download -qq "$1" 2>/dev/null; then
    if ((EUID == 0)); then apt-get update -qq; else sudo apt-get update -qq; fi
    apt-get download -qq "$1"
fi
dpkg --extract "$1"_*.deb .
rm "$1"_*.deb
