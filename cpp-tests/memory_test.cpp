// The long-term memory through the engine's `Store`, and what `PostgresMemory` adds to it.
#include "fixture.h"

#include <algorithm>
#include <random>
#include <sstream>
#include <tuple>

namespace tests {
namespace {

using neograph::graph::Namespace;
using neograph::graph::StoreItem;

class Memory : public StoreTest {};

using Described = std::vector<std::tuple<Namespace, std::string, std::string>>;

Described described(const std::vector<StoreItem>& items) {
    Described out;
    for (const auto& item : items) out.emplace_back(item.ns, item.key, item.value.dump());
    return out;
}

template <typename Item>
std::vector<Item> sorted(std::vector<Item> items) {
    std::sort(items.begin(), items.end());
    return items;
}

/// Makes the same random calls of both. The engine leaves the order open, so its lists are sorted
/// into ours.
void compare_with_the_engines(neograph::graph::Store& ours, unsigned seed) {
    neograph::graph::InMemoryStore theirs;
    std::mt19937 random(seed);
    const std::vector<std::string> words = {"",  "a", "a b",       "a.b",   "ab",
                                            "%", "!", {"a\0b", 3}, "\u2603"};
    const std::vector<json> values = {json(), json(1.0), json(UINT64_MAX), json(words[7]),
                                      json::parse(R"({"z":[1,{"y":-0.0}],"a":1e300})")};
    const auto pick = [&](const auto& from) { return from[random() % from.size()]; };
    for (int call = 0; call < 600; ++call) {
        SCOPED_TRACE("seed " + std::to_string(seed) + ", call " + std::to_string(call));
        Namespace ns(random() % 3);
        for (auto& label : ns) label = pick(words);
        const std::string key = pick(words);
        if (const auto kind = random() % 4; kind < 3) {
            const json value = pick(values);
            ours.put(ns, key, value);
            theirs.put(ns, key, value);
        } else {
            ours.delete_item(ns, key);
            theirs.delete_item(ns, key);
        }
        const std::string other = pick(words);
        const auto got = ours.get(ns, other), wanted = theirs.get(ns, other);
        ASSERT_EQ(got.has_value(), wanted.has_value());
        if (got) {
            ASSERT_EQ(described({*got}), described({*wanted}));
        }
        ns.resize(random() % (ns.size() + 1));
        auto all = sorted(described(theirs.search(ns, 1000)));
        const int limit = 1 + random() % 40;
        all.resize(theirs.search(ns, limit).size());
        ASSERT_EQ(described(ours.search(ns, limit)), all);
        ASSERT_EQ(ours.list_namespaces(ns), sorted(theirs.list_namespaces(ns)));
    }
}

TEST_F(Memory, AnswersAsTheEnginesOwn) { compare_with_the_engines(*open()->memory(), 1); }

TEST_F(Memory, AnswersAsTheEnginesOwnUnderKeys) {
    compare_with_the_engines(*open({.pool_size = 2, .keys = {std::string(32, 'k')}})->memory(), 2);
}

TEST_F(Memory, FiltersPagesExpiresAndErases) {
    const auto memory = open()->memory();
    for (int n : {1, 9, 10, 11}) memory->put({"u"}, std::to_string(n), {{"n", n}}, {.ttl = 1h});
    neograph::graph::PostgresMemory::Query query{
        .prefix = {"u"}, .filter = json::parse(R"({"n":{"$gt":1}})"), .limit = 2};
    const auto first = memory->search_items(query);
    ASSERT_EQ(first.size(), 2u);
    EXPECT_EQ(first[0].key + first[1].key, "1011");
    EXPECT_EQ(first[0].expires_at, first[0].updated_at + 3'600'000);
    query.after = first.back();
    const auto second = memory->search_items(query);
    ASSERT_EQ(second.size(), 1u);
    EXPECT_EQ(second[0].key, "9");
    EXPECT_TRUE(memory->search({"u"}, 0).empty());
    EXPECT_EQ(memory->delete_namespace({"u"}), 4u);
}

TEST_F(Memory, AConditionalPutNeedsTheItemAsItWasRead) {
    const auto memory = open()->memory();
    memory->put({"u"}, "k", 1, {.if_version = 0});
    const auto read = memory->get_item({"u"}, "k").value();
    memory->put({"u"}, "k", 2, {.if_version = read.version});
    EXPECT_TRUE(fails_with(Kind::Conflict, "not as it was read",
                           [&] { memory->put({"u"}, "k", 3, {.if_version = read.version}); }));
    const auto last = memory->get({"u"}, "k").value();
    EXPECT_EQ(last.value, 2);
    EXPECT_EQ(last.created_at, read.created_at);
}

TEST_F(Memory, IsExportedAndErasedBesideThreads) {
    const auto store = open();
    const Namespace customer = {"users", "7"};
    store->save(start_chat("7/chat"));
    store->memory()->put(customer, "diet", "tea");
    std::stringstream file;
    EXPECT_EQ(store->export_threads({.prefix = "7/", .ns = customer}, file).items, 1u);
    const auto removed = store->delete_threads({.prefix = "7/", .ns = customer});
    EXPECT_EQ(removed.threads, 1u);
    EXPECT_EQ(removed.items, 1u);
    EXPECT_EQ(store->import_threads(file).items, 1u);
    EXPECT_EQ(store->memory()->get(customer, "diet").value().value, "tea");
}

TEST_F(Memory, HasTheStoresErrorsAndHookAndEndsWithIt) {
    std::string calls;
    const auto store = open({.pool_size = 1, .on_call = [&](const Store::CallReport& call) {
                                 calls += std::string(call.operation) + " ";
                             }});
    const auto memory = store->memory();
    const auto invalid = Kind::InvalidInput;
    EXPECT_TRUE(fails_with(invalid, "NaN", [&] { memory->put({}, "k", std::nan("")); }));
    EXPECT_TRUE(fails_with(invalid, "namespace is not UTF-8", [&] { memory->get({"\xff"}, ""); }));
    EXPECT_TRUE(fails_with(invalid, "negative", [&] { memory->search({}, -1); }));
    memory->put({}, "k", 1);
    store->close();
    EXPECT_TRUE(fails_with(Kind::Closed, "closed", [&] { memory->get({}, "k"); }));
    EXPECT_EQ(calls, "put_item get_item ");
}

}  // namespace
}  // namespace tests
