// What the tests of stored state share: a full disk, and waiting for answers.
#pragma once

#include <csignal>
#include <thread>

#include <sys/resource.h>

#include "store/shelf.hpp"
#include "store/support.hpp"

namespace tokenweir {

// While it lives, every write to a file fails.
class FullDisk {
 public:
  FullDisk() : handler_{std::signal(SIGXFSZ, SIG_IGN)} {
    ::getrlimit(RLIMIT_FSIZE, &before_);
    const rlimit none{0, before_.rlim_max};
    ::setrlimit(RLIMIT_FSIZE, &none);
  }
  FullDisk(const FullDisk&) = delete;
  ~FullDisk() {
    ::setrlimit(RLIMIT_FSIZE, &before_);
    std::signal(SIGXFSZ, handler_);
  }

 private:
  void (*handler_)(int);
  rlimit before_{};
};

inline bool eventually(const std::function<bool()>& holds) {
  for (const Instant deadline = instant_now() + 30s; instant_now() < deadline;
       std::this_thread::sleep_for(5ms)) {
    if (holds()) return true;
  }
  return false;
}

// Calls `start` with a callback, and waits for that.
template <class Answer>
Answer answer_of(auto start) {
  std::promise<Answer> promise;
  auto future = promise.get_future();
  start(Later<Answer>{
      [kept = std::move(promise)](Answer answer) mutable { kept.set_value(std::move(answer)); }});
  return future.get();
}

inline ShelfAnswer get_from(Shelf& shelf, const ShelfKey& key) {
  return answer_of<ShelfAnswer>([&](auto later) { shelf.get(key, std::move(later)); });
}

inline ShelfAnswer put_on(Shelf& shelf, const ShelfKey& key, const ShelfPut& put) {
  return answer_of<ShelfAnswer>([&](auto later) { shelf.put(key, put, std::move(later)); });
}

inline std::string value_on(Shelf& shelf, const ShelfKey& key) {
  const ShelfAnswer answer = get_from(shelf, key);
  if (answer.status != ShelfAnswer::Status::ok) return "(failed)";
  return answer.found ? answer.found->value : "(none)";
}

}  // namespace tokenweir
