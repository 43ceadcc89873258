// Declares a subcommand's options. It keeps CLI11, which is slow to compile and lint, in one file.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace CLI {
class App;
}

namespace tokenweir::cli {

// Each target must outlive the parse. Its value beforehand is the default, and is shown in the help.
// Names are as CLI11 takes them: "-c,--config", or "FILE" for a positional argument.
class Options {
 public:
  explicit Options(CLI::App& command) : command_{command} {}

  void required(const std::string& name, std::string& target, const std::string& help);
  void text(const std::string& name, std::string& target, const std::string& help);
  void texts(const std::string& name, std::vector<std::string>& target, const std::string& help);
  void integer(const std::string& name, std::int64_t& target, std::int64_t least, std::int64_t most,
               const std::string& help);
  void number(const std::string& name, double& target, double least, double most, const std::string& help);
  void flag(const std::string& name, bool& target, const std::string& help);

 private:
  CLI::App& command_;
};

}  // namespace tokenweir::cli
