// Long-term memory.
#include "memory_impl.h"

namespace neograph::graph {
inline namespace pg_v1 {
namespace {

PostgresMemory::Item item_of(const json& from) {
    PostgresMemory::Item to;
    to.ns = from["namespace"].get<Namespace>();
    to.key = from["key"].get<std::string>();
    to.value = bridge::parse(from["value"].get<std::string>(), to.key);
    to.created_at = from["created_at"].get<std::int64_t>();
    to.updated_at = from["updated_at"].get<std::int64_t>();
    to.version = from["version"].get<std::int64_t>();
    if (const json end = from["expires_at"]; !end.is_null())
        to.expires_at = end.get<std::int64_t>();
    return to;
}

}  // namespace

std::shared_ptr<PostgresMemory> PostgresCheckpointStore::memory() const {
    return std::make_shared<PostgresMemory>(*this);
}

PostgresMemory::PostgresMemory(const PostgresCheckpointStore& store)
    : impl_(new Impl{*store.impl_, store.impl_->handle->share()}) {}

PostgresMemory::~PostgresMemory() = default;

void PostgresMemory::put(const Namespace& ns, const std::string& key, const json& value) {
    put(ns, key, value, {});
}

void PostgresMemory::put(const Namespace& ns, const std::string& key, const json& value,
                         const PutOptions& options) {
    impl_->ask("memory.put", {{"namespace", ns},
                              {"key", key},
                              {"value", bridge::dump(value, "the value")},
                              {"ttl", options.ttl},
                              {"if_version", options.if_version}});
}

std::optional<StoreItem> PostgresMemory::get(const Namespace& ns, const std::string& key) const {
    return get_item(ns, key);
}

std::optional<PostgresMemory::Item> PostgresMemory::get_item(const Namespace& ns,
                                                             const std::string& key) const {
    const json found = impl_->ask("memory.get", {{"namespace", ns}, {"key", key}});
    if (found.is_null()) return std::nullopt;
    return item_of(found);
}

std::vector<StoreItem> PostgresMemory::search(const Namespace& ns_prefix, int limit) const {
    if (limit < 0) {
        throw PostgresCheckpointError(PostgresCheckpointError::Kind::InvalidInput,
                                      "the limit must not be negative");
    }
    auto items = search_items({.prefix = ns_prefix, .limit = std::size_t(limit)});
    return {std::make_move_iterator(items.begin()), std::make_move_iterator(items.end())};
}

std::vector<PostgresMemory::Item> PostgresMemory::search_items(const Query& query) const {
    std::optional<std::string> filter;
    if (!query.filter.is_null()) filter = bridge::dump(query.filter, "the filter");
    json after;
    if (query.after) after = json::array({json(query.after->ns), json(query.after->key)});
    const json page = impl_->ask(
        "memory.search",
        {{"prefix", query.prefix}, {"filter", filter}, {"after", after}, {"limit", query.limit}});
    std::vector<Item> items;
    items.reserve(page.size());
    for (const json& item : page) items.push_back(item_of(item));
    return items;
}

void PostgresMemory::delete_item(const Namespace& ns, const std::string& key) {
    impl_->ask("memory.delete_item", {{"namespace", ns}, {"key", key}});
}

std::vector<Namespace> PostgresMemory::list_namespaces(const Namespace& prefix) const {
    const json found = impl_->ask("memory.list_namespaces", {{"namespace", prefix}});
    std::vector<Namespace> namespaces;
    for (const json& labels : found) namespaces.push_back(labels.get<Namespace>());
    return namespaces;
}

std::uint64_t PostgresMemory::delete_namespace(const Namespace& ns) {
    return impl_->ask("memory.delete_namespace", {{"namespace", ns}}).get<std::uint64_t>();
}

}  // namespace pg_v1
}  // namespace neograph::graph
