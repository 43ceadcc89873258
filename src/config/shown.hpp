// How plain values appear in a description. For describe.cpp and describe_services.cpp alone.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include <boost/json/value.hpp>

#include "config/policy.hpp"

namespace tokenweir::description {

namespace json = boost::json;

inline constexpr std::string_view hidden = "(hidden)";

inline json::value shown(std::int64_t number) { return number; }
inline json::value shown(Ratio ratio) { return ratio.value(); }
inline json::value shown(Duration duration) { return json::string{duration_text(duration)}; }
inline json::value shown(Time time) { return json::string{time_text(time)}; }
inline json::value shown(NanoUsd money) { return json::string{usd_digits(money)}; }
inline json::value shown(Tokens tokens) { return tokens.n; }
inline json::value shown(Bytes bytes) { return bytes.n; }
inline json::value shown(const Url& url) { return json::string{url.text()}; }
inline json::value shown(std::string_view text) { return text.empty() ? json::value{} : json::string{text}; }
inline json::value shown(const std::vector<std::string>& names) {
  return json::array(names.begin(), names.end());
}
inline json::value shown_secret(std::string_view secret) { return shown(secret.empty() ? "" : hidden); }

json::value shown(const TlsFiles& tls);
json::value shown(const LongContextLane& lane);
json::value shown(const Limit& limit);
json::value shown(const LimitSet* set);
json::value shown(const BreakerRules& breaker);

template <class Value>
json::value shown(const std::optional<Value>& value) {
  return value ? shown(*value) : json::value{};
}

// Each adds its members: the top level's sections, and a key's retries, caches and tasks.
void add_services(json::object& root, const Policy& policy);
void add_conduct(json::object& object, const Key& key);

}  // namespace tokenweir::description
