#!/usr/bin/env bash
# Gets missing build tools, builds and stages Aeron's C library, then builds the programs into bin/.
# `./build.sh native` stops after the library. With AERON_HOME set, it uses that installed Aeron.
set -euo pipefail
cd "$(dirname "$0")"

if [[ $# -gt 1 || ${1:-native} != native ]]; then
    echo "Usage: $0 [native]" >&2
    exit 2
fi
if [[ $(uname -s) != Linux ]]; then
    echo "Skein builds on Linux only, and this is $(uname -s)." >&2
    exit 1
fi

# The stamp records all that the staged library depends on, so that a later build needs none of its tools.
stamp=third_party/aeron/build/stamp
inputs="$PWD ${AERON_HOME:-} $(cat CMakeLists.txt third_party/aeron/{Cargo.toml,Cargo.lock,*.in} | cksum)"
mkdir -p build
exec 9>build/lock
flock 9
if [[ ! -f $stamp || ! -f build/native/cmake_install.cmake || $(<"$stamp") != "$inputs" ]]; then
    tools=(cc cmake)
    [[ -n ${AERON_HOME:-} ]] || tools+=(cargo)
    rm -f "$stamp"
    scripts/with-tools "${tools[@]}" -- cmake --fresh --log-level=NOTICE -S . -B build/native
    echo "$inputs" >"$stamp"
fi
exec 9>&-

if [[ $# -eq 0 ]]; then
    CGO_ENABLED=1 scripts/with-tools cc go -- go build -o bin/ ./cmd/... ./examples/...
fi
