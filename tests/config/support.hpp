#pragma once

#include <stdexcept>
#include <string>
#include <vector>

#include <gmock/gmock.h>

#include "config/load.hpp"

namespace tokenweir {

inline const std::string one_upstream = "upstreams: {u: {url: 'http://127.0.0.1:1/v1'}}\n";
inline const std::string one_model = "models: {m: {upstream: u, price: {input: 2, output: 8}}}\n";
inline const std::string one_tenant = "tenants: {a: {keys: [{name: k, secret: sk-a}]}}\n";

// Variables whose names start with UNSET or EMPTY are just that; any other is its own name, after "value-".
inline std::optional<std::string> test_environment(const std::string& name) {
  if (name.starts_with("UNSET")) return std::nullopt;
  return name.starts_with("EMPTY") ? "" : "value-" + name;
}

inline LoadedConfig parse(const std::string& yaml) {
  return parse_config(yaml, "/etc/t.yaml", test_environment);
}

// Adds, at the end, the least that is needed of each required section that `yaml` lacks.
inline std::string completed(std::string yaml) {
  for (const std::string& section : {one_upstream, one_model, one_tenant}) {
    if (("\n" + yaml).find("\n" + section.substr(0, section.find(' '))) == std::string::npos)
      yaml += "\n" + section;
  }
  return yaml;
}

inline std::vector<std::string> lines_of(const LoadedConfig& loaded) {
  std::vector<std::string> lines;
  lines.reserve(loaded.diagnostics.size());
  for (const Diagnostic& diagnostic : loaded.diagnostics) lines.push_back(diagnostic.text());
  return lines;
}

inline std::vector<std::string> diagnostics_of(const std::string& yaml) {
  return lines_of(parse(completed(yaml)));
}

inline std::shared_ptr<const Policy> policy_of(const std::string& yaml) {
  const LoadedConfig loaded = parse(completed(yaml));
  if (!loaded.policy) throw std::runtime_error(testing::PrintToString(lines_of(loaded)));
  return loaded.policy;
}

}  // namespace tokenweir
