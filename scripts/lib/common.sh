# shellcheck shell=bash
# What every script starts with. Sourcing this file gives:
#   need NAME...               installs what is missing               (setup.sh)
#   python_env NAME PACKAGE... prints a virtual environment's bin     (setup.sh)
#   start_postgres             sets postgres_url                      (server.sh)
#   env_with_wheel NAME PKG... the same, with this package built     (wheel.sh)
#   configure NAME OPTION...   and   build NAME TARGET...             (this file)
#   $root, the checkout, and $scratch, a folder that is removed on exit

set -euo pipefail
shopt -s inherit_errexit

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
builds=$root/target/cmake
export NEOGRAPH_PG_CACHE_DIR=${NEOGRAPH_PG_CACHE_DIR:-${XDG_CACHE_HOME:-$HOME/.cache}/neograph-pg}
export NEOGRAPH_PG_CARGO_TARGET_DIR=${NEOGRAPH_PG_CARGO_TARGET_DIR:-$root/target}
export CMAKE_BUILD_PARALLEL_LEVEL=${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}
export CMAKE_GENERATOR=Ninja

say() { printf '\n== %s\n' "$*" >&2; }

die() {
    printf '%s: %s\n' "$0" "$*" >&2
    exit 1
}

has() { command -v "$1" >/dev/null; }

# Runs a command, and shows its output only if it fails.
quietly() {
    local output
    output=$("$@" 2>&1) && return
    printf '%s\n' "$output" >&2
    return 1
}

# Runs a function up to its first failed command. Sets `outcome` to its status, and `report` to a
# line about it. Under `if` or `||`, bash would carry on past a failure inside the function.
# shellcheck disable=SC2034 # for the caller
attempt() {
    local started=$SECONDS word=ok
    set +e
    (
        set -e
        "$1"
    )
    outcome=$?
    set -e
    ((outcome == 0)) || word=FAILED
    printf -v report '%-6s %4d s  %s' "$word" $((SECONDS - started)) "$1"
}

# Configures the project in $builds/NAME.
configure() { quietly cmake -S "$root" -B "$builds/$1" "${@:2}"; }

build() { cmake --build "$builds/$1" --target "${@:2}"; }

# Builds the targets that are named, as the benchmarks use them.
build_bench() {
    need libpq
    say "Building in $builds/bench"
    configure bench -DNEOGRAPH_PG_BUILD_BENCH=ON -DCMAKE_BUILD_TYPE=Release
    build bench "$@" >&2
}

# Makes a git repository in FOLDER of the checkout as it is, with changes that are not committed.
snapshot_repository() {
    git init --quiet --initial-branch=main "$1"
    git -C "$1" --work-tree="$root" add --all
    git -C "$1" -c user.name=test -c user.email=test@example.invalid -c commit.gpgsign=false \
        commit --quiet --message=Snapshot
}

# shellcheck source=scripts/lib/setup.sh
source "$root/scripts/lib/setup.sh"
# shellcheck source=scripts/lib/server.sh
source "$root/scripts/lib/server.sh"
# shellcheck source=scripts/lib/wheel.sh
source "$root/scripts/lib/wheel.sh"

clean_up() {
    local job
    for job in $(jobs -p); do kill "$job" 2>/dev/null || true; done
    stop_postgres
    rm -rf "$scratch"
}

scratch=$(mktemp -d -t neograph-pg.XXXXXX)
trap clean_up EXIT
trap 'exit 129' HUP
trap 'exit 130' INT
trap 'exit 141' PIPE
trap 'exit 143' TERM
