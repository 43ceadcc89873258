// Reads JSON as the party on the other side might, with Boost.JSON, which owes nothing to our parser. Pure.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include <boost/json/value.hpp>

namespace tokenweir::fuzz {

using Json = boost::json::value;

struct Reading {
  Json root;
  // Members that a later one of the same name hides: at any depth, and in the root itself.
  std::size_t hidden = 0;
  std::size_t hidden_in_root = 0;
};

// Empty unless it is one JSON object by RFC 8259.
std::optional<Reading> read_object(std::string_view text);
// Likewise, but it is required to be one.
Reading written_object(std::string_view text);

// Each gives null, or nothing, for what is absent or of another kind.
const Json& member(const Json& object, std::string_view name);
// As Go's parser finds it: the last whose name is the same apart from case.
const Json& member_in_any_case(const Json& object, std::string_view name);
const boost::json::object& members(const Json& object);
const boost::json::array& elements(const Json& array);
std::string_view string_in(const Json& value);
std::optional<double> number_in(const Json& value);

std::string case_folded(std::string_view name);
bool has_names_alike(const Json& object);

}  // namespace tokenweir::fuzz
