#!/usr/bin/env bash
# Usage: bundle.sh BUILD_DIR FOLDER [PROGRAM]...
#
# Installs llmbench in FOLDER with every library that it needs but the C and C++ runtimes and
# NVIDIA's, so that the folder can be copied to another machine or into a container. Each PROGRAM is
# a file below FOLDER that is to get its libraries too.
set -euo pipefail
shopt -s nullglob
build=$1
folder=$(realpath -m "$2")
shift 2
runtime=$folder/lib/runtime

cmake --install "$build" --prefix "$folder" >/dev/null
mkdir "$runtime"

theirs='^lib(c|m|dl|rt|pthread|resolv|stdc\+\+|gcc_s|cuda|cudart|cublas|cublasLt|cupti|nccl)\.so'
for file in "$folder/bin/llmbench" "$@"; do
  [[ $(head -c 4 "$file") == $'\x7fELF' ]] || continue
  ldd "$file" | sed -n 's/^\t\(.*\) => \(\/.*\) (0x.*/\1 \2/p' | while read -r library path; do
    [[ $library =~ $theirs || -e $runtime/$library ]] || cp -L "$path" "$runtime/"
  done
  objcopy --compress-debug-sections "$file"
  # An RPATH, unlike a RUNPATH, serves the libraries' own libraries too. Unlike LD_LIBRARY_PATH, it
  # does not reach the programs that llmbench starts.
  way=$(realpath --relative-to="$(dirname "$file")" "$runtime")
  patchelf --force-rpath --set-rpath "\$ORIGIN/$way" "$file"
done

# The libraries' own licences go with them. A system that has no dpkg keeps them elsewhere.
if command -v dpkg-query >/dev/null; then
  libraries=("$runtime"/*)
  { dpkg-query --search "${libraries[@]/#"$runtime"/*}" || true; } | cut -d : -f 1 | sort -u |
    while read -r package; do
      [[ ! -f /usr/share/doc/$package/copyright ]] ||
        install -D -m 644 "/usr/share/doc/$package/copyright" "$folder/share/doc/llmbench/libraries/$package"
    done
fi

newest() {
  objdump -p "$folder/bin/llmbench" "$folder"/lib/*/*.so* | grep -o "$1_[0-9.]*" | sort -V | tail -1
}
echo "$(newest GLIBC) and $(newest GLIBCXX)" >"$folder/needs"
chmod -R a+rX "$folder"
