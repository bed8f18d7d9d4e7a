# shellcheck shell=bash
# shellcheck disable=SC2154 # common.sh sets root
# Installs what a script needs and the machine lacks, and says so first.

# Root runs PostgreSQL as `nobody`, who cannot read root's home.
if ((EUID == 0)); then tools=/var/cache/neograph-pg; else tools=$NEOGRAPH_PG_CACHE_DIR; fi
conda_prefix=$tools/conda
# These come first because they hold only what the system lacked, or had too old.
PATH=$NEOGRAPH_PG_CACHE_DIR/python-cmake/bin:$conda_prefix/bin:$PATH
PATH=$PATH:${CARGO_HOME:-$HOME/.cargo}/bin:/usr/sbin

# Each need has a have_NAME check below, and here its "Debian packages|conda-forge packages".
# The sysroot is the glibc that the pinned NeoGraph was linked against.
declare -A packages=(
    [compiler]="g++|gxx=14 sysroot_linux-64=2.34"
    [openssl]="libssl-dev pkg-config|openssl pkg-config"
    [ninja]="ninja-build|ninja"
    [make]="make|make"
    [python]="python3-pip python3-venv|python=3.12 pip"
    [postgres]="postgresql|postgresql=18"
    [pgbouncer]="pgbouncer|"
    [pgpool]="pgpool2|"
    [gtest]="libgtest-dev|gtest"
    [libpq]="libpq-dev|libpq"
    [git]="git|git"
    [clang]="clang-19|clangxx=19"
    [clang_format]="clang-format-19|clang-format=19"
    [shellcheck]="shellcheck|shellcheck"
)

compiles() { "${CXX:-c++}" -std=c++20 -fsyntax-only -x c++ - <<<"#include <$1>"; }
in_conda() { [[ -e $conda_prefix/$1 ]]; }

have_compiler() { compiles coroutine; }
have_openssl() { pkg-config --exists openssl; }
have_ninja() { has ninja; }
have_make() { has make; }
have_python() { python3 -c 'import ensurepip, pip, venv'; }
have_postgres() { postgres_bin '*'; }
have_pgbouncer() { has pgbouncer; }
have_pgpool() { has pgpool; }
have_gtest() { in_conda include/gtest || compiles gtest/gtest_pred_impl.h; }
have_libpq() { pkg-config --exists libpq; }
have_git() { has git; }
have_clang() { clang_compiler; }
have_clang_format() { has clang-format-19; }
have_shellcheck() { has shellcheck; }

clang_compiler() { command -v clang++-19 || command -v clang++; }
conda_client() { command -v micromamba || command -v mamba || command -v conda; }

# Prints the folder of a PostgreSQL server's programs. $1 is a major version, or * for any.
postgres_bin() {
    local folder
    # shellcheck disable=SC2086 # $1 may be a pattern
    for folder in "${NEOGRAPH_TEST_PG_BIN:-}" /usr/lib/postgresql/$1/bin /usr/pgsql-$1/bin \
        "$(dirname "$(realpath -q "$(command -v initdb)")")" "$tools"/postgres-$1/bin; do
        if [[ -x $folder/initdb && $("$folder/postgres" --version) == *") "$1.* ]]; then
            echo "$folder"
            return
        fi
    done
    return 1
}

# Lets the compilers and build tools find what conda-forge supplied.
use_conda_prefix() {
    [[ -d $conda_prefix/conda-meta && -z ${conda_in_use:-} ]] || return 0
    conda_in_use=1
    export CMAKE_PREFIX_PATH=${CMAKE_PREFIX_PATH:+$CMAKE_PREFIX_PATH:}$conda_prefix
    # CMake would take this OpenSSL over the system's, so cargo must take it too.
    export PKG_CONFIG_PATH=${PKG_CONFIG_PATH:+$PKG_CONFIG_PATH:}$conda_prefix/lib/pkgconfig
    export RUSTFLAGS="${RUSTFLAGS:-} -C link-arg=-Wl,-rpath,$conda_prefix/lib"
}

conda_install() {
    local prefix=$1 verb=create
    [[ -d $prefix/conda-meta ]] && verb=install
    say "Installing from conda-forge into $prefix: ${*:2}"
    quietly "$(conda_client)" "$verb" --yes --prefix "$prefix" --override-channels \
        --channel conda-forge "${@:2}"
}

apt_install() {
    local apt=(env DEBIAN_FRONTEND=noninteractive apt-get -o DPkg::Lock::Timeout=300)
    ((EUID == 0)) || apt=(sudo "${apt[@]}")
    say "Installing with apt-get: $*"
    # One unreachable source fails the update, and the others may still have the packages.
    quietly "${apt[@]}" update || true
    quietly "${apt[@]}" install --yes --no-install-recommends "$@"
}

can_use_apt() {
    has apt-get || return
    ((EUID == 0)) || sudo -n true 2>/dev/null || { has sudo && [[ -t 0 ]] && sudo -v; }
}

# Root uses apt. Others use conda-forge, which needs no rights, and sudo for what it lacks.
install_packages() {
    local name debian=() conda=() words prefer_conda=
    if conda_client >/dev/null && ! { ((EUID == 0)) && has apt-get; }; then prefer_conda=1; fi
    for name; do
        if [[ -n $prefer_conda && -n ${packages[$name]#*|} ]]; then
            read -ra words <<<"${packages[$name]#*|}" && conda+=("${words[@]}")
        else
            read -ra words <<<"${packages[$name]%|*}" && debian+=("${words[@]}")
        fi
    done
    if ((${#debian[@]})); then
        can_use_apt || die "cannot run apt-get here. Have these installed (Debian's names):" \
            "${debian[*]}"$'\n'"With micromamba or conda on PATH, only the poolers need root."
        apt_install "${debian[@]}"
    fi
    if ((${#conda[@]})); then
        conda_install "$conda_prefix" "${conda[@]}"
        use_conda_prefix
    fi
    hash -r
}

# Prints the bin folder of a cached virtual environment that has the packages.
python_env() {
    local folder=$NEOGRAPH_PG_CACHE_DIR/python-$1 wanted
    wanted="$(python3 --version) ${*:2}"
    if [[ $(cat "$folder/installed" 2>/dev/null) != "$wanted" ]]; then
        say "Installing with pip into $folder: ${*:2}"
        quietly python3 -m venv --clear "$folder"
        quietly "$folder/bin/python" -m pip install --only-binary=:all: "${@:2}"
        echo "$wanted" >"$folder/installed"
    fi
    echo "$folder/bin"
}

# Succeeds if `PROGRAM --version` reports VERSION or later.
at_least() {
    local version
    version=$("$1" --version 2>/dev/null | grep -Eom1 '[0-9]+\.[0-9]+' | sed -n 1p) || return
    printf '%s\n' "$2" "$version" | sort --check=quiet --version-sort
}

# Provides what every build needs, and the other keys of `packages` that are named.
need() {
    local name missing=() rust
    rust=$(sed -n 's/^rust-version = "\(.*\)"/\1/p' "$root/Cargo.toml")
    at_least cargo "$rust" || die "needs Rust $rust or later, with cargo on PATH."
    use_conda_prefix
    for name in compiler openssl ninja python "$@"; do
        "have_$name" &>/dev/null || missing+=("$name")
    done
    ((${#missing[@]} == 0)) || install_packages "${missing[@]}"
    for name in "${missing[@]}"; do
        "have_$name" >/dev/null || die "$name is installed now, but does not work."
    done
    # From pip, because some supported distributions package an older one.
    at_least cmake 3.25 || python_env cmake 'cmake>=3.25' >/dev/null
    hash -r
}

# Exports NEOGRAPH_TEST_PG_BIN, after installing a server if there is none. $1 is a major version,
# if any one will not do.
# shellcheck disable=SC2120 # it is optional
need_postgres() {
    local version=${1:-*}
    if [[ -n ${NEOGRAPH_TEST_PG_BIN:-} && ! -x $NEOGRAPH_TEST_PG_BIN/initdb ]]; then
        die "NEOGRAPH_TEST_PG_BIN is $NEOGRAPH_TEST_PG_BIN, which has no initdb."
    elif [[ $version == '*' ]]; then
        need postgres
    elif ! postgres_bin "$version" >/dev/null; then
        conda_client >/dev/null || die "PostgreSQL $version is not installed. Put micromamba on" \
            "PATH, or install that version and name its bin folder in NEOGRAPH_TEST_PG_BIN."
        conda_install "$tools/postgres-$version" "postgresql=$version"
    fi
    NEOGRAPH_TEST_PG_BIN=$(postgres_bin "$version")
    export NEOGRAPH_TEST_PG_BIN
}
