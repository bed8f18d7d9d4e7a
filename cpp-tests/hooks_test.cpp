// The password callback, and the hook that is told of each call.
#include <atomic>
#include <mutex>

#include "tasks.h"

namespace tests {

class Hooks : public StoreTest {};

TEST_F(Hooks, EachNewConnectionAsksForThePassword) {
    const std::string password = support::setting_of(database.conninfo(), "password");
    std::atomic<int> logins = 0;
    const auto supply = [&](const Store::Login& login) {
        EXPECT_EQ(login.user, support::setting_of(database.conninfo(), "user"));
        ++logins;
        return password;
    };
    Store store(support::with_settings(database.conninfo(), {{"password", "expired"}}),
                {.pool_size = 1, .password = supply});
    EXPECT_EQ(logins, 1);
    database.terminate_backends();
    ASSERT_TRUE(eventually([&] { return database.backends() == 0; }));
    EXPECT_FALSE(store.load_latest("thread"));
    EXPECT_EQ(logins, 2);
}

TEST_F(Hooks, APasswordCallbackThatThrowsFailsTheConnection) {
    const auto supply = [](const Store::Login&) -> std::string {
        throw std::runtime_error("no token today");
    };
    EXPECT_TRUE(
        fails_with(Kind::Connection, "no token today", [&] { open({.password = supply}); }));
}

TEST_F(Hooks, EveryCallIsReportedByItsNameEvenIfTheHookThrows) {
    std::mutex mutex;
    std::string last;
    const auto store = open({.pool_size = 2, .on_call = [&](const Store::CallReport& call) {
                                 const std::lock_guard lock(mutex);
                                 last =
                                     std::string(call.operation) + " " + std::string(call.outcome);
                                 throw 1;
                             }});
    const auto reported = [&] {
        const std::lock_guard lock(mutex);
        return last;
    };
    for (auto& [name, call] : EveryCall().on(*store)) {
        finish(std::move(call));
        EXPECT_EQ(reported(), name + " ok");
    }
    EXPECT_TRUE(fails_with(Kind::InvalidInput, "", [&] { store->list("thread", -1); }));
    EXPECT_EQ(reported(), "list invalid_input");
}

}  // namespace tests
