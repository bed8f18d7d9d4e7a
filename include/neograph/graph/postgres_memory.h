// Long-term memory in the checkpoints' database. The manual is docs/memory.md.
#pragma once

#include <neograph/graph/store.h>

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace neograph::graph {
inline namespace pg_v1 {

class PostgresCheckpointStore;

/// A `Store` for `GraphEngine::set_store`, from `PostgresCheckpointStore::memory`. It has that
/// store's connections, options and errors. Every method is safe to call from any thread.
///
/// Items and namespaces are listed in order of their labels and then their keys, byte by byte.
class __attribute__((visibility("default"))) PostgresMemory : public Store {
public:
    struct Item : StoreItem {
        std::int64_t version = 0;                ///< Each put gives it another, which is never 0.
        std::optional<std::int64_t> expires_at;  ///< Unix milliseconds.
    };

    struct PutOptions {
        /// After this long the item is never returned.
        std::optional<std::chrono::milliseconds> ttl = {};
        /// Throws `Kind::Conflict` unless the item has this version. With 0 there must be no item.
        std::optional<std::int64_t> if_version = {};
    };

    struct Query {
        Namespace prefix = {};
        /// Unless null, conditions on the value, such as `{"score": {"$gte": 3}}`. Every item under
        /// the prefix is read until `limit` have passed.
        json filter = {};
        std::optional<StoreItem> after = {};  ///< The last item of the previous page.
        std::size_t limit = 100;
    };

    /// It keeps the store open even if the store is destroyed first. `close` ends both.
    explicit PostgresMemory(const PostgresCheckpointStore& store);
    ~PostgresMemory() override;

    void put(const Namespace& ns, const std::string& key, const json& value) override;
    std::optional<StoreItem> get(const Namespace& ns, const std::string& key) const override;
    std::vector<StoreItem> search(const Namespace& ns_prefix, int limit = 100) const override;
    void delete_item(const Namespace& ns, const std::string& key) override;
    std::vector<Namespace> list_namespaces(const Namespace& prefix = {}) const override;

    void put(const Namespace& ns, const std::string& key, const json& value,
             const PutOptions& options);

    /// `get`, with the item's version and expiry.
    std::optional<Item> get_item(const Namespace& ns, const std::string& key) const;

    /// `search`, with a filter and pages.
    std::vector<Item> search_items(const Query& query) const;

    /// Erases the items of a namespace and of all those under it, and counts them. It must have a
    /// label.
    std::uint64_t delete_namespace(const Namespace& ns);

protected:
    /// Not private, because the Python module's subclass lets go of it without the GIL.
    struct Impl;
    std::unique_ptr<Impl> impl_;
};

}  // namespace pg_v1
}  // namespace neograph::graph
