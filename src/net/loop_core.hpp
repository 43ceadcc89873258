// The Asio side of a loop. Slow to compile, so only the few files that need Asio itself include it.
#pragma once

#include <array>
#include <list>
#include <vector>

#include <boost/asio/basic_waitable_timer.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/signal_set.hpp>

#include "net/loop.hpp"

namespace tokenweir::net {

// A concrete executor: the type-erased default costs a third more CPU for each request.
using Executor = boost::asio::io_context::executor_type;

// All of a loop's timers, on one of Asio's, which is reset only when the earliest moves forward.
class TimerHeap {
 public:
  explicit TimerHeap(const Executor& executor) : alarm_{executor} {}

  void set(Timer& timer, Instant due);
  void remove(Timer& timer);

 private:
  struct Slot {
    Instant key;  // Never later than the timer is due; it is caught up when it is reached.
    Timer* timer;
  };

  void place(std::size_t position, Slot slot);
  void reorder(std::size_t position);
  void set_alarm();
  void fire_due();

  using Clock = std::chrono::steady_clock;
  std::vector<Slot> slots_;
  boost::asio::basic_waitable_timer<Clock, boost::asio::wait_traits<Clock>, Executor> alarm_;
  Instant alarm_at_ = Instant::max();
};

struct Loop::Core {
  struct Signal {
    Signal(boost::asio::io_context& context, int number, Task action)
        : set{context, number}, task{std::move(action)} {}

    boost::asio::signal_set set;
    Task task;
  };

  // Every read lands here and is used up before the next, so an idle connection owns no buffer.
  std::array<char, 65536> read_buffer;
  boost::asio::io_context io{1};
  TimerHeap timers{io.get_executor()};
  std::list<Signal> signals;
};

}  // namespace tokenweir::net
