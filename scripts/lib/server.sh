# shellcheck shell=bash
# Private PostgreSQL servers that last as long as the script.

server_folders=()
server_password=

# PostgreSQL refuses to run as root.
as_server_owner() {
    local switch=()
    ((EUID != 0)) || switch=(setpriv --reuid=nobody --regid="$(id -g nobody)" --clear-groups)
    # With the password, the servers of a Citus cluster can log in to each other.
    (cd "$server_folder" &&
        PGPASSWORD=$server_password "${switch[@]}" "$NEOGRAPH_TEST_PG_BIN/$1" "${@:2}")
}

# Starts a server with durable commits, and sets postgres_url to its superuser's URL. Arguments are
# more lines for postgresql.conf.
# shellcheck disable=SC2120 # they are optional
start_postgres() {
    [[ -n ${NEOGRAPH_TEST_PG_BIN:-} ]] || need_postgres
    local server_folder port attempt
    server_folder=$(mktemp -d -t neograph-pg-server.XXXXXX)
    server_folders+=("$server_folder")
    # Other users of the machine can reach the port, and a superuser can run programs.
    server_password=${server_password:-$(od -An -N16 -tx1 /dev/urandom | tr -d ' \n')}
    echo "$server_password" >"$server_folder/password"
    ((EUID != 0)) || chown -R nobody "$server_folder"
    quietly as_server_owner initdb --pgdata=data --username=postgres --pwfile=password \
        --auth=password --encoding=UTF8 --locale=C --no-sync
    printf '%s\n' "listen_addresses = '127.0.0.1'" "unix_socket_directories = ''" \
        "max_connections = 300" "$@" >>"$server_folder/data/postgresql.conf"

    # Only binding tells whether a port is free. These lie below the kernel's ephemeral range.
    for attempt in 1 2 3 4 5; do
        port=$((20000 + RANDOM % 10000))
        if as_server_owner pg_ctl start --pgdata=data --log=log --options="-p $port" &>/dev/null; then
            # shellcheck disable=SC2034 # for the caller
            postgres_url=postgresql://postgres:$server_password@127.0.0.1:$port/postgres
            say "Started a private $("$NEOGRAPH_TEST_PG_BIN/postgres" --version) on port $port"
            return
        fi
    done
    cat "$server_folder/log" >&2
    die "PostgreSQL did not start in $attempt attempts."
}

stop_postgres() {
    local server_folder
    for server_folder in "${server_folders[@]}"; do
        as_server_owner pg_ctl stop --pgdata=data --mode=immediate &>/dev/null || true
        rm -rf "$server_folder"
    done
    server_folders=()
}

# Starts a Citus coordinator and two workers from the extension that is installed. Sets postgres_url
# to the coordinator's URL, and worker_urls.
start_citus() {
    local node url
    worker_urls=()
    for node in worker worker coordinator; do
        start_postgres "shared_preload_libraries = citus" "citus.enable_statistics_collection = off" \
            "citus.local_hostname = '127.0.0.1'" "citus.node_conninfo = 'sslmode=disable'" \
            "citus.shard_count = 4" "max_prepared_transactions = 300" "max_worker_processes = 128"
        [[ $node != worker ]] || worker_urls+=("$postgres_url")
    done
    # Copying the extension with each test's database is quicker than creating it. Its daemon would
    # keep the template in use.
    for url in "${worker_urls[@]}" "$postgres_url"; do
        quietly "$NEOGRAPH_TEST_PG_BIN/psql" -X "$url?dbname=template1" -c "CREATE EXTENSION citus"
        quietly "$NEOGRAPH_TEST_PG_BIN/psql" -X "$url" -c \
            "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = 'template1'"
    done
}
