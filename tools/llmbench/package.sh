#!/usr/bin/env bash
# Usage: package.sh BUILD_DIR
#
# Makes BUILD_DIR/llmbench-VERSION-linux-x86_64.tar.gz of what bundle.sh gives, and prints its path.
set -euo pipefail
build=$(realpath "$1")
name=$("$build/bin/llmbench" --version | sed -n '1s/ /-/p')-linux-x86_64
stage=$(mktemp --directory)
trap 'rm -rf "$stage"' EXIT

"$(dirname "$0")/bundle.sh" "$build" "$stage/$name"
tar --create --gzip --sort=name --owner=0 --group=0 --numeric-owner --directory "$stage" \
  --file "$stage/whole.tar.gz" "$name"
mv "$stage/whole.tar.gz" "$build/$name.tar.gz"
echo "It needs $(cat "$stage/$name/needs")." >&2
echo "$build/$name.tar.gz"
