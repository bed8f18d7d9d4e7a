// A PostgreSQL server of a test's own, which the test may crash.
#pragma once

#include <unistd.h>

#include <filesystem>
#include <fstream>

#include "fixture.h"

namespace tests {

class Cluster {
public:
    Cluster() {
        if (!mkdtemp(folder_.data())) throw std::runtime_error("cannot make " + folder_);
        if (geteuid() == 0) run("chown nobody .");
        run(program("initdb") + "-Upostgres -Atrust -EUTF8 --locale=C --no-sync");
        // It listens only on a socket in its private folder. With the last two settings, a commit
        // that the store did not insist on would still be in memory at a crash.
        std::ofstream(folder_ + "/data/postgresql.conf", std::ios::app)
            << "listen_addresses = ''\nunix_socket_directories = '" << folder_ << "'\nport = 5432\n"
            << "fsync = off\nsynchronous_commit = off\nwal_writer_delay = 10s\n";
        start();
    }

    ~Cluster() {
        if (running_) crash();
        std::filesystem::remove_all(folder_);
    }

    Cluster(const Cluster&) = delete;
    Cluster& operator=(const Cluster&) = delete;

    std::string conninfo() const {
        return "host=" + folder_ + " port=5432 user=postgres dbname=postgres";
    }

    void start() {
        run(program("pg_ctl") + "start --log=log");
        running_ = true;
    }

    /// Stops the server without letting it write anything more.
    void crash() {
        run(program("pg_ctl") + "stop --mode=immediate");
        running_ = false;
    }

private:
    /// The start of a command for one of PostgreSQL's programs, which refuse to run as root.
    static std::string program(const std::string& name) {
        const std::string owner =
            geteuid() == 0 ? "setpriv --reuid=nobody --regid=$(id -g nobody) --clear-groups " : "";
        return owner + "\"${NEOGRAPH_TEST_PG_BIN:?}/" + name + "\" --pgdata=data ";
    }

    void run(const std::string& command) const {
        const std::string line = "cd " + folder_ + " && " + command + " >/dev/null";
        if (std::system(line.c_str()) != 0) throw std::runtime_error("this failed: " + line);
    }

    std::string folder_ = "/tmp/neograph-pg-server.XXXXXX";
    bool running_ = false;
};

}  // namespace tests
