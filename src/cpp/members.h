// Reading the members of a reply that crossed the bridge as JSON. Their names are those of the Rust
// results; see src/bridge/request.rs.
#pragma once

#include "convert.h"

#include <algorithm>

namespace neograph_pg_bridge {

/// Sets a plain field from the member of that name. A null leaves the field as it is.
template <typename Field>
void take(const neograph::json& from, const char* name, Field& field) {
    if (const neograph::json member = from[name]; !member.is_null()) field = member.get<Field>();
}

/// The same for the application's own JSON, which travels inside a string.
inline void take(const neograph::json& from, const char* name, neograph::json& field) {
    if (const neograph::json member = from[name]; !member.is_null())
        field = parse(member.get<std::string>(), name);
}

/// The same for an enum, given the names of its values in their order.
template <typename Enum>
void take(const neograph::json& from, const char* name, Enum& field, const auto& names) {
    field = static_cast<Enum>(std::ranges::find(names, from.value(name, "")) - names.begin());
}

/// The name that `take` reads as `value`, or null if there is no value.
template <typename Enum>
neograph::json name_of(const std::optional<Enum>& value, const auto& names) {
    return value ? neograph::json(names.at(static_cast<std::size_t>(*value))) : neograph::json();
}

}  // namespace neograph_pg_bridge
