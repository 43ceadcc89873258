// The format of a route whose bodies the gateway relays without reading them.
#pragma once

#include "protocol/format.hpp"

namespace tokenweir {

// Its requests name no model and ask for no tokens, and every answer is finished with a usage of zero.
class OpaqueFormat : public Format {
 public:
  // `route` is static text.
  OpaqueFormat(std::string_view route, bool forwards_body) : route_{route}, forwards_body_{forwards_body} {}

  std::string_view route() const override { return route_; }
  // Empty, since it depends on the request.
  std::string_view upstream_path() const override { return {}; }
  std::variant<std::unique_ptr<ParsedRequest>, Refusal> read_request(std::string& body) const override;
  AnswerFacts read_answer(std::string& body, const Counting& counting) const override;
  std::string error_body(const Refusal& refusal) const override { return default_error_body(refusal); }

 private:
  std::string_view route_;
  bool forwards_body_;
};

const Format& passthrough_format();

}  // namespace tokenweir
