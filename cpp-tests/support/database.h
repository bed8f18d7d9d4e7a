// Plain libpq, to set up and inspect what the stores work on.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>

struct pg_conn;

namespace support {

/// `conninfo` in keyword form, with some settings replaced. An empty value removes one.
std::string with_settings(const std::string& conninfo, std::map<std::string, std::string> changes);

/// What `conninfo` gives `keyword`, or "".
std::string setting_of(const std::string& conninfo, const std::string& keyword);

/// One connection. Every failure throws `std::runtime_error`.
class Sql {
public:
    explicit Sql(const std::string& conninfo);

    /// Runs statements, and returns the first field of the last one's result, or "".
    std::string run(const std::string& statements);
    std::int64_t number(const std::string& query) { return std::stoll(run(query)); }

    /// `text` as an SQL literal.
    std::string quote(const std::string& text);
    int socket() const;

private:
    std::unique_ptr<pg_conn, void (*)(pg_conn*)> connection_;
};

/// A new, empty database that is dropped with this object.
class ScratchDatabase {
public:
    /// `server` must log in as a superuser. `clauses` are added to CREATE DATABASE.
    explicit ScratchDatabase(const std::string& server, const std::string& clauses = "");
    ~ScratchDatabase();

    const std::string& name() const { return name_; }
    const std::string& conninfo() const { return conninfo_; }

    /// A connection to the same server, outside this database.
    Sql& admin() { return admin_; }

    /// How many clients are connected.
    std::int64_t backends();
    void terminate_backends();

private:
    Sql admin_;
    std::string name_;
    std::string conninfo_;
};

}  // namespace support
