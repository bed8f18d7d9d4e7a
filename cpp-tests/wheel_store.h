// NeoGraph 0.16.0's store, which only its Python wheel can run, as a CheckpointStore.
#pragma once

#include "fixture.h"
#include "support/coprocess.h"

namespace tests {

class WheelStore : public CheckpointStore {
public:
    explicit WheelStore(const std::string& conninfo) { python_.ask(json(conninfo)); }

    void save(const Checkpoint& cp) override {
        call("save", json{{"id", cp.id},
                          {"thread_id", cp.thread_id},
                          {"parent_id", cp.parent_id},
                          {"channel_values", cp.channel_values},
                          {"metadata", cp.metadata},
                          {"step", cp.step},
                          {"timestamp", cp.timestamp}});
    }
    std::optional<Checkpoint> load_latest(const std::string& thread_id) override {
        return to_checkpoint(call("load_latest", thread_id));
    }
    std::optional<Checkpoint> load_by_id(const std::string& id) override {
        return to_checkpoint(call("load_by_id", id));
    }
    std::vector<Checkpoint> list(const std::string& thread_id, int limit) override {
        std::vector<Checkpoint> listed;
        for (const json& item : call("list", thread_id, limit))
            listed.push_back(*to_checkpoint(item));
        return listed;
    }
    void delete_thread(const std::string& thread_id) override { call("delete_thread", thread_id); }

    void put_writes(const std::string& thread_id, const std::string& parent,
                    const PendingWrite& write) override {
        call("put_writes", thread_id, parent,
             json{{"task_id", write.task_id},
                  {"task_path", write.task_path},
                  {"node_name", write.node_name},
                  {"writes", write.writes},
                  {"command", write.command},
                  {"sends", write.sends},
                  {"step", write.step},
                  {"timestamp", write.timestamp}});
    }
    std::vector<PendingWrite> get_writes(const std::string& thread_id,
                                         const std::string& parent) override {
        std::vector<PendingWrite> writes;
        for (const json& item : call("get_writes", thread_id, parent)) {
            writes.push_back({item.value("task_id", ""), item.value("task_path", ""),
                              item.value("node_name", ""), item["writes"], item["command"],
                              item["sends"], item.value("step", 0L), item.value("timestamp", 0L)});
        }
        return writes;
    }
    void clear_writes(const std::string& thread_id, const std::string& parent) override {
        call("clear_writes", thread_id, parent);
    }

private:
    json call(const char* method, const auto&... arguments) {
        const json reply = python_.ask(json::array({json(method), json(arguments)...}));
        if (reply.contains("error")) throw std::runtime_error(reply.value("error", ""));
        return reply["result"];
    }

    static std::optional<Checkpoint> to_checkpoint(const json& item) {
        if (item.is_null()) return std::nullopt;
        Checkpoint cp{};
        cp.id = item.value("id", "");
        cp.thread_id = item.value("thread_id", "");
        cp.parent_id = item.value("parent_id", "");
        cp.channel_values = item["channel_values"];
        cp.metadata = item["metadata"];
        cp.step = item.value("step", 0L);
        cp.timestamp = item.value("timestamp", 0L);
        return cp;
    }

    support::Coprocess python_{{setting("NEOGRAPH_TEST_PYTHON"), WHEEL_STORE_PY}};
};

}  // namespace tests
