#!/usr/bin/env bash
# Usage: package.sh BUILD_DIR [FOLDER]
#
# Makes llmbench-VERSION-linux-x86_64.tar.gz of what bundle.sh gives, in FOLDER or else BUILD_DIR,
# and prints its path.
set -euo pipefail
build=$(realpath "$1")
name=$("$build/bin/llmbench" --version | sed -n '1s/ /-/p')-linux-x86_64
tarball=${2:-$build}/$name.tar.gz
stage=$(mktemp --directory)
trap 'rm -rf "$stage"' EXIT

"$(dirname "$0")/bundle.sh" "$build" "$stage/$name"
tar --create --gzip --sort=name --owner=0 --group=0 --numeric-owner --directory "$stage" \
  --file "$stage/whole.tar.gz" "$name"
mv "$stage/whole.tar.gz" "$tarball"
echo "It needs $(cat "$stage/$name/needs")." >&2
echo "$tarball"
