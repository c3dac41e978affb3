#!/usr/bin/env bash
# installed.sh BUILD EXAMPLE CC [FLAGS]: builds the C example against an installed and moved Tarry, and runs it
# with no compiler on PATH and a home that cannot be written.
set -euo pipefail
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

cmake --install "$1" --prefix "$work/first" >/dev/null
mv "$work/first" "$work/prefix"
PKG_CONFIG_PATH=$(dirname "$(find "$work/prefix" -name tarry.pc)")
export PKG_CONFIG_PATH
read -ra flags <<<"$(pkg-config --cflags --libs tarry)"
"$3" -std=c11 "$2" "${flags[@]}" "${@:4}" -Wl,-rpath,"$(pkg-config --variable=libdir tarry)" -o "$work/classify"

run() { env -i PATH="$work/nothing" HOME="$work/home" "$@" "$work/classify"; }
# Permissions do not stop root, but a file in the cache folder's place does.
mkdir "$work/home" && touch "$work/home/.cache" && chmod a-w "$work/home"
trap 'chmod u+w "$work/home"; rm -rf "$work"' EXIT
run | tee "$work/cold"
[[ $(grep -c 'in all 1.000' "$work/cold") == 3 ]]

# A cache that one run has warmed serves another that may not compile.
run TARRY_CACHE_DIR="$work/cache" >/dev/null
cp -r "$work/cache" "$work/shipped"
run TARRY_CACHE_DIR="$work/shipped" TARRY_CACHE_READ_ONLY=1 TARRY_COMPILE=0 | tee "$work/warm"
grep -q '; 0 were compiled' "$work/warm"
diff <(head -3 "$work/cold") <(head -3 "$work/warm")
