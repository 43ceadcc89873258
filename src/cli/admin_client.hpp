// How commands reach a running gateway's admin API. It blocks the calling thread.
#pragma once

#include <string>
#include <string_view>

#include "cli/config_file.hpp"
#include "cli/options.hpp"

namespace tokenweir::cli {

class AdminClient {
 public:
  // Declares --config, --admin-url and --actor. It must outlive the parse.
  void declare(Options& options);

  // The body of a 2xx answer. Otherwise throws std::runtime_error, with the gateway's own words. `target` is
  // percent-encoded, and `headers` are whole lines.
  std::string call(std::string_view method, std::string_view target, std::string_view body = {},
                   std::string_view headers = {}) const;

 private:
  std::string config_ = default_config_path;
  std::string url_;
  std::string actor_;
};

}  // namespace tokenweir::cli
