// Writes lines on a thread of its own, so that a slow disk or a full pipe never stalls a request.
// Thread-safe.
#pragma once

#include <cstdint>
#include <future>
#include <memory>
#include <string>
#include <string_view>
#include <thread>

namespace tokenweir {

class AccessLog {
 public:
  // "stdout", "off" or a path. Throws std::runtime_error if the file can't be opened.
  explicit AccessLog(const std::string& destination);
  // Writes what is left, unless the destination stays blocked.
  ~AccessLog();

  bool is_on() const { return writer_ != nullptr; }
  // `line` ends with its newline. It is dropped, and counted, if too much is unwritten. Requires `is_on`.
  void write(std::string_view line);
  // Opens the file by its name again, for log rotation.
  void reopen();
  std::int64_t dropped() const;

 private:
  class Writer;
  std::shared_ptr<Writer> writer_;  // Shared with the thread, which is left behind if it is blocked.
  std::future<void> finished_;
  std::thread thread_;
};

}  // namespace tokenweir
