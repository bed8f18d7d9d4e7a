# shellcheck shell=bash
# A private PostgreSQL that lasts as long as the script.

server_folder=

# PostgreSQL refuses to run as root.
as_server_owner() {
    local switch=()
    ((EUID != 0)) || switch=(setpriv --reuid=nobody --regid="$(id -g nobody)" --clear-groups)
    (cd "$server_folder" && "${switch[@]}" "$NEOGRAPH_TEST_PG_BIN/$1" "${@:2}")
}

# Starts a server with durable commits, and sets postgres_url to its superuser's URL. Arguments are
# more lines for postgresql.conf.
# shellcheck disable=SC2120 # they are optional
start_postgres() {
    [[ -n ${NEOGRAPH_TEST_PG_BIN:-} ]] || need_postgres
    local password port attempt
    server_folder=$(mktemp -d -t neograph-pg-server.XXXXXX)
    # Other users of the machine can reach the port, and a superuser can run programs.
    password=$(od -An -N16 -tx1 /dev/urandom | tr -d ' \n')
    echo "$password" >"$server_folder/password"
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
            postgres_url=postgresql://postgres:$password@127.0.0.1:$port/postgres
            say "Started a private $("$NEOGRAPH_TEST_PG_BIN/postgres" --version) on port $port"
            return
        fi
    done
    cat "$server_folder/log" >&2
    die "PostgreSQL did not start in $attempt attempts."
}

stop_postgres() {
    [[ -n $server_folder ]] || return 0
    as_server_owner pg_ctl stop --pgdata=data --mode=immediate &>/dev/null || true
    rm -rf "$server_folder"
    server_folder=
}
