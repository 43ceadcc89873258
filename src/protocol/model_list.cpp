#include "protocol/model_list.hpp"

#include "core/json_object.hpp"

namespace tokenweir {

std::string model_object(std::string_view id) {
  std::string out;
  // Typed clients require all four fields, though the gateway does not know when a model was made.
  JsonObject{out}
      .text("id", id)
      .text("object", "model")
      .number("created", 0)
      .text("owned_by", "tokenweir")
      .close();
  return out;
}

std::string model_list(const std::vector<std::string_view>& ids) {
  std::string out = R"({"object":"list","data":[)";
  for (const std::string_view id : ids) {
    if (out.back() != '[') out += ',';
    out += model_object(id);
  }
  return out + "]}";
}

}  // namespace tokenweir
