// YAML as a plain tree, with aliases and `<<` merges resolved. The only user of yaml-cpp.
#pragma once

#include <deque>
#include <string>
#include <string_view>
#include <vector>

#include "config/report.hpp"

namespace tokenweir::config {

struct Node {
  enum class Kind { null, scalar, list, map };
  struct Child {
    const Node* key = nullptr;  // A scalar; null in a list.
    const Node* value = nullptr;
  };

  Kind kind = Kind::null;
  int line = 0;
  std::string text;
  std::vector<Child> children;  // No two have the same key.
};

struct Tree {
  std::deque<Node> nodes;
  const Node* root = nullptr;  // Null if the text could not be read as YAML.
};

// The paths in diagnostics: "tenants.acme", "tenants.acme.keys[0]".
std::string path_to(std::string_view parent, std::string_view key);
std::string path_to(std::string_view parent, std::size_t index);

Tree parse_yaml(std::string_view bytes, Report& report);

}  // namespace tokenweir::config
