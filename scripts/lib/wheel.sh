# shellcheck shell=bash
# shellcheck disable=SC2154 # common.sh sets root, builds and scratch
# The Python package, built as users build it.

engine_requirement=$(grep -o 'neograph-engine==[0-9a-z.]*' "$root/pyproject.toml")
# shellcheck disable=SC2034 # for the scripts
python_test_tools=('pytest>=8.4' pytest-timeout 'psycopg[binary]>=3.2,<4')
# The build unpacks it here. The tests use its scripted model, and run its own tests.
NEOGRAPH_TEST_ENGINE_SOURCE=$NEOGRAPH_PG_CACHE_DIR/neograph_engine-${engine_requirement#*==}-$(uname -m)/source
export NEOGRAPH_TEST_ENGINE_SOURCE

# Builds a self-contained manylinux wheel for the interpreter $1, and prints its path.
build_wheel() {
    local tag tools
    tag=$("$1" -c 'import sys; print(sys.implementation.cache_tag)')
    tools=$(python_env wheel auditwheel==6.8.2 patchelf)
    say "Building the wheel for $tag (the first build takes a few minutes)"
    rm -rf "$builds/$tag"/{plain,repaired}
    quietly "$1" -m pip wheel --no-deps --wheel-dir "$builds/$tag/plain" \
        --config-settings=build-dir="$builds/$tag" "$root"
    # OpenSSL goes into the wheel. The engine's library comes with the engine.
    PATH=$tools:$PATH quietly auditwheel repair --exclude 'libneograph_*' \
        --wheel-dir "$builds/$tag/repaired" "$builds/$tag/plain/"*.whl
    echo "$builds/$tag/repaired/"*.whl
}

# Prints the bin folder of the virtual environment NAME, which has the wheel as the checkout
# builds it now, and the other packages that are named.
env_with_wheel() {
    local bin wheel
    bin=$(python_env "$1" "$engine_requirement" "${@:2}")
    wheel=$(build_wheel "$bin/python")
    quietly "$bin/python" -m pip install --no-deps --force-reinstall "$wheel"
    echo "$bin"
}
