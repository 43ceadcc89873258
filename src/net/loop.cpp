#include <boost/asio/executor_work_guard.hpp>
#include <boost/asio/post.hpp>

#include "net/loop_core.hpp"

namespace tokenweir::net {
namespace {

void await_signal(Loop::Core::Signal& signal) {
  signal.set.async_wait([&signal](const boost::system::error_code& error, int) {
    if (error) return;
    await_signal(signal);
    signal.task();
  });
}

}  // namespace

Loop::Loop() : core_{std::make_unique<Core>()} {}

Loop::~Loop() = default;

void Loop::run() {
  const auto keep_running = boost::asio::make_work_guard(core_->io);
  core_->io.run();
  core_->io.restart();
}

void Loop::stop() { core_->io.stop(); }

void Loop::post(Task task) { boost::asio::post(core_->io, std::move(task)); }

void Loop::on_signal(int signal, Task task) {
  await_signal(core_->signals.emplace_back(core_->io, signal, std::move(task)));
}

void Timer::set(Instant due) { loop_.core().timers.set(*this, due); }

void Timer::cancel() {
  if (is_set()) loop_.core().timers.remove(*this);
}

void TimerHeap::place(std::size_t position, Slot slot) {
  slots_[position] = slot;
  slot.timer->position_ = position;
}

void TimerHeap::reorder(std::size_t position) {
  const Slot moving = slots_[position];
  while (position > 0 && moving.key < slots_[(position - 1) / 2].key) {
    place(position, slots_[(position - 1) / 2]);
    position = (position - 1) / 2;
  }
  for (std::size_t child = 2 * position + 1; child < slots_.size(); child = 2 * position + 1) {
    if (child + 1 < slots_.size() && slots_[child + 1].key < slots_[child].key) ++child;
    if (slots_[child].key >= moving.key) break;
    place(position, slots_[child]);
    position = child;
  }
  place(position, moving);
}

void TimerHeap::set(Timer& timer, Instant due) {
  timer.due_ = due;
  if (!timer.is_set()) {
    timer.position_ = slots_.size();
    slots_.push_back({due, &timer});
  } else if (due < slots_[timer.position_].key) {
    slots_[timer.position_].key = due;
  } else {
    return;
  }
  reorder(timer.position_);
  set_alarm();
}

void TimerHeap::remove(Timer& timer) {
  const std::size_t position = std::exchange(timer.position_, Timer::unset);
  const Slot last = slots_.back();
  slots_.pop_back();
  if (position == slots_.size()) return;
  slots_[position] = last;
  reorder(position);
}

void TimerHeap::set_alarm() {
  if (slots_.empty() || slots_.front().key >= alarm_at_) return;
  alarm_at_ = slots_.front().key;
  alarm_.expires_at(alarm_at_);
  alarm_.async_wait([this](const boost::system::error_code& error) {
    if (!error) fire_due();
  });
}

void TimerHeap::fire_due() {
  const Instant now = instant_now();
  alarm_at_ = Instant::min();  // Tasks that set timers must not each reset the alarm.
  // A bounded round, so that a timer that keeps setting itself can't starve I/O.
  for (std::size_t round = 2 * slots_.size(); round > 0 && !slots_.empty() && slots_.front().key <= now;
       --round) {
    Timer& timer = *slots_.front().timer;
    if (timer.due_ > slots_.front().key) {
      slots_.front().key = timer.due_;
      reorder(0);
    } else {
      remove(timer);
      timer.task_();
    }
  }
  alarm_at_ = Instant::max();
  set_alarm();
}

}  // namespace tokenweir::net
