// Random calls on three stores, sync and async, against a few containers.
#include <algorithm>
#include <random>

#include "tasks.h"

namespace tests {

class Model : public StoreTest, public testing::WithParamInterface<int> {
protected:
    std::size_t below(std::size_t bound) { return random() % bound; }
    auto& one_of(auto& items) { return items[below(std::size(items))]; }

    json any_value() {
        static const char* const texts[] = {
            "null",  "0",           "-0.0",    "[]",        "{}",
            R"("")", R"("\u0000")", R"("\\")", R"("é\",")", R"({"b":1,"a":[2,"]"]})",
            "[1]",   "[12]",        "[1,2]",   "[[1],2]"};
        if (below(3) > 0) return json::parse(one_of(texts));
        return json(std::string(100 + below(400), static_cast<char>('a' + below(3))));
    }

    /// Mostly extends `old`, as reducers do.
    json changed(const json& old) {
        json value = old;
        const auto choice = below(10);
        if (choice == 0 || old.is_null()) return below(2) ? any_value() : json::array();
        if (old.is_string()) return json(old.get<std::string>() + any_value().dump());
        if (old.is_object()) {
            value["key " + std::to_string(below(8))] = any_value();
        } else if (!old.is_array()) {
            return json::array();
        } else if (choice == 1 && !old.empty()) {
            value[below(old.size())] = any_value();
        } else {
            value.push_back(any_value());
        }
        return value;
    }

    /// Goes on from the latest, or branches, or starts again. The last two repeat versions.
    Checkpoint next_checkpoint(const std::string& thread) {
        auto& saved = threads[thread];
        Checkpoint parent = checkpoint(thread, {});
        if (!saved.empty() && below(15) > 0) parent = below(5) > 0 ? saved.back() : one_of(saved);
        const std::string channel = one_of(channels);
        Checkpoint child =
            child_of(parent, channel,
                     changed(std::as_const(parent).channel_values["channels"][channel]["value"]));
        child.timestamp = static_cast<std::int64_t>(below(1000));
        child.metadata = any_value();
        if (!saved.empty() && below(10) == 0) child.id = one_of(saved).id;
        return child;
    }

    void write(Store& store, const std::string& thread, bool async) {
        auto& saved = threads[thread];
        const auto choice = below(100);
        if (choice < 70 || saved.empty()) {
            const Checkpoint cp = next_checkpoint(thread);
            async ? finish(store.save_async(cp)) : store.save(cp);
            std::erase_if(saved, [&](const Checkpoint& old) { return old.id == cp.id; });
            saved.push_back(cp);
            ids.push_back(cp.id);
        } else if (const std::string parent = one_of(saved).id; choice < 90) {
            const PendingWrite write = pending_write(std::to_string(below(3)), any_value());
            async ? finish(store.put_writes_async(thread, parent, write))
                  : store.put_writes(thread, parent, write);
            writes[thread][parent].push_back(write);
        } else if (choice < 95) {
            async ? finish(store.clear_writes_async(thread, parent))
                  : store.clear_writes(thread, parent);
            writes[thread].erase(parent);
        } else if (choice < 98) {
            const Store::PruneOptions options{.keep_last = 1 + below(6), .thread_id = thread};
            const auto removed = async ? finish(store.prune_async(options)) : store.prune(options);
            const auto excess = saved.size() - std::min(saved.size(), options.keep_last);
            EXPECT_EQ(removed.checkpoints, excess);
            for (std::size_t i = 0; i < excess; ++i) writes[thread].erase(saved[i].id);
            saved.erase(saved.begin(), saved.begin() + static_cast<long>(excess));
        } else {
            async ? finish(store.delete_thread_async(thread)) : store.delete_thread(thread);
            saved.clear();
            writes.erase(thread);
        }
    }

    void read(Store& store, const std::string& thread, bool async) {
        const auto& saved = threads[thread];
        EXPECT_EQ(
            describe(async ? finish(store.load_latest_async(thread)) : store.load_latest(thread)),
            describe(saved.empty() ? std::nullopt : std::optional(saved.back())));

        const int limit = static_cast<int>(below(8));
        const std::vector newest(saved.rbegin(),
                                 saved.rbegin() + std::min<long>(limit, std::ssize(saved)));
        EXPECT_EQ(
            describe(async ? finish(store.list_async(thread, limit)) : store.list(thread, limit)),
            describe(newest));

        const std::string id = saved.empty() || below(4) == 0 ? one_of(ids) : one_of(saved).id;
        std::optional<Checkpoint> expected;
        for (const auto& [name, checkpoints] : threads) {
            const auto found = std::ranges::find(checkpoints, id, &Checkpoint::id);
            if (found != checkpoints.end()) expected = *found;
        }
        EXPECT_EQ(describe(async ? finish(store.load_by_id_async(id)) : store.load_by_id(id)),
                  describe(expected));
        EXPECT_EQ(describe(async ? finish(store.get_writes_async(thread, id))
                                 : store.get_writes(thread, id)),
                  describe(writes[thread][id]));
    }

    const std::vector<std::string> channels{"messages", "notes", "it's \"odd\""};
    std::mt19937 random{static_cast<std::uint32_t>(GetParam())};
    std::map<std::string, std::vector<Checkpoint>> threads;
    std::map<std::string, std::map<std::string, std::vector<PendingWrite>>> writes;
    std::vector<std::string> ids;
};

INSTANTIATE_TEST_SUITE_P(, Model, testing::Range(1, 5), testing::PrintToStringParamName());

TEST_P(Model, RandomCallsGiveWhatTheModelGives) {
    const std::vector stores{open(), open({.pool_size = 1, .storage = Storage::Compact}),
                             open({.pool_size = 1, .cache_bytes = 500})};
    const std::vector<std::string> names{"a", "ab", "%"};
    auto writer = stores[0];
    for (int step = 0; step < 400 && !HasFailure(); ++step) {
        SCOPED_TRACE("step " + std::to_string(step));
        // A writer stays for a while, so that what it remembers is both used and outdated.
        if (below(6) == 0) writer = one_of(stores);
        const std::string& thread = one_of(names);
        const bool async = below(2) == 0;
        write(*writer, thread, async);
        if (below(2) == 0) read(*one_of(stores), thread, async);
    }
    for (const auto& [thread, saved] : threads) {
        EXPECT_EQ(describe(open()->list(thread, 1000)),
                  describe(std::vector(saved.rbegin(), saved.rend())));
    }
}

}  // namespace tests
