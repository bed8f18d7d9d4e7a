#include "support/database.h"

#include <libpq-fe.h>

#include <iostream>
#include <random>
#include <stdexcept>

namespace support {
namespace {

std::string keyword_value(const std::string& value) {
    std::string quoted = "'";
    for (char c : value) {
        if (c == '\'' || c == '\\') quoted += '\\';
        quoted += c;
    }
    return quoted + "'";
}

std::string clients_of(const std::string& database) {
    return " FROM pg_stat_activity WHERE backend_type = 'client backend' AND datname = '" +
           database + "'";
}

}  // namespace

std::string with_settings(const std::string& conninfo, std::map<std::string, std::string> changes) {
    // libpq's own message is left out because it can quote a password.
    std::unique_ptr<PQconninfoOption, decltype(&PQconninfoFree)> parsed(
        PQconninfoParse(conninfo.c_str(), nullptr), PQconninfoFree);
    if (!parsed) throw std::runtime_error("the connection string is malformed");
    for (const auto* option = parsed.get(); option->keyword; ++option) {
        if (option->val) changes.emplace(option->keyword, option->val);
    }
    std::string result;
    for (const auto& [keyword, value] : changes) {
        if (!value.empty()) result += keyword + "=" + keyword_value(value) + " ";
    }
    return result;
}

std::string setting_of(const std::string& conninfo, const std::string& keyword) {
    const std::unique_ptr<PQconninfoOption, void (*)(PQconninfoOption*)> options(
        PQconninfoParse(conninfo.c_str(), nullptr), PQconninfoFree);
    for (const auto* option = options.get(); option && option->keyword; ++option) {
        if (option->val && option->keyword == keyword) return option->val;
    }
    return "";
}

Sql::Sql(const std::string& conninfo)
    : connection_(PQconnectdb(with_settings(conninfo, {}).c_str()), PQfinish) {
    if (PQstatus(connection_.get()) != CONNECTION_OK) {
        throw std::runtime_error(PQerrorMessage(connection_.get()));
    }
}

std::string Sql::run(const std::string& statements) {
    std::unique_ptr<PGresult, decltype(&PQclear)> result(
        PQexec(connection_.get(), statements.c_str()), PQclear);
    const auto status = PQresultStatus(result.get());
    if (status != PGRES_COMMAND_OK && status != PGRES_TUPLES_OK) {
        throw std::runtime_error(statements + ": " + PQerrorMessage(connection_.get()));
    }
    return PQntuples(result.get()) > 0 ? PQgetvalue(result.get(), 0, 0) : "";
}

std::string Sql::quote(const std::string& text) {
    std::unique_ptr<char, decltype(&PQfreemem)> quoted(
        PQescapeLiteral(connection_.get(), text.data(), text.size()), PQfreemem);
    if (!quoted) throw std::runtime_error(PQerrorMessage(connection_.get()));
    return quoted.get();
}

int Sql::socket() const { return PQsocket(connection_.get()); }

ScratchDatabase::ScratchDatabase(const std::string& server, const std::string& clauses)
    : admin_(server),
      name_("neograph_pg_scratch_" + std::to_string(std::random_device{}())),
      conninfo_(with_settings(server, {{"dbname", name_}})) {
    // Terminating a backend that is just leaving draws a warning.
    admin_.run("SET client_min_messages = error");
    admin_.run("CREATE DATABASE " + name_ + " TEMPLATE template0 " + clauses);
    // The original store prints a notice for each table that already exists.
    admin_.run("ALTER DATABASE " + name_ + " SET client_min_messages = warning");
}

ScratchDatabase::~ScratchDatabase() {
    try {
        // DROP DATABASE has no FORCE before PostgreSQL 13.
        terminate_backends();
        admin_.run("DROP DATABASE " + name_);
    } catch (const std::exception& error) {
        std::cerr << "left a database behind: " << error.what() << '\n';
    }
}

std::int64_t ScratchDatabase::backends() {
    return admin_.number("SELECT count(*)" + clients_of(name_));
}

void ScratchDatabase::terminate_backends() {
    admin_.run("SELECT pg_terminate_backend(pid)" + clients_of(name_));
}

}  // namespace support
