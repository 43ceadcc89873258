#include "gateway/abuse/sketch.hpp"

#include <array>
#include <cstring>

#include "config/settings/watch.hpp"

namespace tokenweir {
namespace {

constexpr std::size_t most_bytes_searched = 256 * 1024;
constexpr std::string_view blanks = " \t\r\n";
// With their quotes these can't occur inside a string, where a quote follows a backslash.
constexpr auto text_names =
    std::to_array<std::string_view>({R"("content")", R"("text")", R"("input")", R"("prompt")"});

bool ends_with_text_name(std::string_view before) {
  while (!before.empty() && before.back() <= ' ' && before.back() > 0) before.remove_suffix(1);
  return before.ends_with("t\"") &&
         std::ranges::any_of(text_names, [&](std::string_view name) { return before.ends_with(name); });
}

// Empty unless `json` begins with a string.
std::string_view leading_string(std::string_view json) {
  json.remove_prefix(std::min(json.find_first_not_of(blanks), json.size()));
  if (!json.starts_with('"')) return {};
  for (std::size_t quote = json.find('"', 1); quote != std::string_view::npos;
       quote = json.find('"', quote + 1)) {
    const std::size_t backslashes = quote - 1 - json.find_last_not_of('\\', quote - 1);
    if (backslashes % 2 == 0) return json.substr(1, quote - 1);
  }
  return {};
}

}  // namespace

std::string_view last_prompt_text(std::string_view body) {
  body.remove_prefix(body.size() - std::min(body.size(), most_bytes_searched));
  for (std::size_t end = body.size(); end > 0;) {
    const auto* colon = static_cast<const char*>(memrchr(body.data(), ':', end));
    if (colon == nullptr) break;
    end = colon - body.data();
    if (!ends_with_text_name(body.substr(0, end))) continue;
    if (const std::string_view text = leading_string(body.substr(end + 1)); !text.empty()) return text;
  }
  return {};
}

RequestSketch sketch_request(const Policy& policy, const Format& format, json::LazyRoot& root) {
  if (policy.watch->abuse == AbuseAction::off || format.route() == "/v1/embeddings") return {};
  return {abuse::sketch_text(last_prompt_text(root.text()))};
}

}  // namespace tokenweir
