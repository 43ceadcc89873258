#include "config/load.hpp"

#include <array>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <system_error>

#include "config/draft.hpp"

namespace tokenweir {
namespace {

using namespace config;

Parsed<std::string> read_file(const std::filesystem::path& path) {
  constexpr Bytes max_size = mebibytes(256);
  const auto failure = [] { return Fault{"can't be read: " + std::generic_category().message(errno)}; };
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> file{std::fopen(path.c_str(), "rbe"), std::fclose};
  if (!file) return failure();
  std::string bytes;
  std::array<char, 65536> block{};
  while (std::feof(file.get()) == 0) {
    bytes.append(block.data(), std::fread(block.data(), 1, block.size(), file.get()));
    if (std::ferror(file.get()) != 0) return failure();
    if (std::ssize(bytes) > max_size.n) return Fault{"is larger than 256 MiB"};
  }
  return bytes;
}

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
  Draft draft{*policy};
  read_server(root, draft);
  read_upstreams(root, draft);
  read_models(root, draft);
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
  const auto bytes = read_file(file);
  if (!bytes.value)
    return {.diagnostics = {{.file = file.string(), .message = "the file " + bytes.fault.cause}}};
  return build(*bytes.value, file, environment, true);
}

LoadedConfig parse_config(const std::string& yaml, const std::filesystem::path& file,
                          const Environment& environment) {
  return build(yaml, file, environment, false);
}

}  // namespace tokenweir
