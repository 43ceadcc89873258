#include "config/load.hpp"

#include <cstdlib>
#include <stdexcept>
#include <system_error>

#include "config/draft.hpp"
#include "config/settings/mcp.hpp"
#include "config/settings/reuse.hpp"
#include "config/settings/store.hpp"
#include "config/settings/watch.hpp"

namespace tokenweir {
namespace {

using namespace config;

constexpr Bytes max_config_file = mebibytes(256);

LoadedConfig build(const std::string& yaml, const std::filesystem::path& file, const Environment& environment,
                   bool check_files) {
  Report report{file.string()};
  const Tree tree = parse_yaml(yaml, report);
  if (tree.root == nullptr) return {.diagnostics = report.take()};

  std::error_code ignored;
  Source source{report, environment, std::filesystem::absolute(file, ignored).parent_path(), check_files};
  const Field root = Field{source, *tree.root, {tree.root->line}}.as(Section::root);
  auto policy = std::make_shared<Policy>();
  policy->server.data_dir = (source.folder / "tokenweir-data").lexically_normal();
  policy->records = std::make_shared<RecordSettings>();
  policy->mcp = std::make_shared<McpSettings>();
  policy->reuse = std::make_shared<ReuseSettings>();
  policy->watch = std::make_shared<WatchSettings>();
  Draft draft{.policy = *policy, .reads_files = check_files};
  read_server(root, draft);
  read_upstreams(root, draft);
  read_models(root, draft);
  resolve_models(root, draft);
  read_passthrough(root, draft);
  read_hosted_tools(root, draft);
  read_tenants(root, draft);
  review(draft, report);
  if (report.has_errors()) return {.diagnostics = report.take()};
  return {std::move(policy), report.take(), std::move(draft.admin_token)};
}

}  // namespace

std::optional<std::string> process_environment(const std::string& name) {
  const char* value = std::getenv(name.c_str());  // NOLINT(concurrency-mt-unsafe): we never set a variable.
  if (value == nullptr) return std::nullopt;
  return value;
}

LoadedConfig load_config(const std::filesystem::path& file, const Environment& environment) {
  const auto bytes = read_file(file, max_config_file);
  if (!bytes.value)
    return {.diagnostics = {{.file = file.string(), .message = "the file " + bytes.fault.cause}}};
  return build(*bytes.value, file, environment, true);
}

std::filesystem::path price_file_of(const std::filesystem::path& file, const Environment& environment) {
  const auto bytes = read_file(file, max_config_file);
  if (!bytes.value) throw std::runtime_error(file.string() + " " + bytes.fault.cause);
  Report report{file.string()};
  const Tree tree = parse_yaml(*bytes.value, report);
  Source source{report, environment, std::filesystem::absolute(file).parent_path()};
  const auto path = tree.root == nullptr ? std::nullopt : Field{source, *tree.root, {}}["price_file"].path();
  if (report.has_errors()) throw std::runtime_error(report.take().front().text());
  if (!path)
    throw std::runtime_error(file.string() + " names no price file; add `price_file: prices.json` to it");
  return *path;
}

LoadedConfig parse_config(const std::string& yaml, const std::filesystem::path& file,
                          const Environment& environment) {
  return build(yaml, file, environment, false);
}

}  // namespace tokenweir
