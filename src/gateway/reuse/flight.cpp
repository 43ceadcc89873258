#include "gateway/reuse/flight.hpp"

#include <utility>

namespace tokenweir::reuse {

Instant Flight::expected_back() const {
  const std::lock_guard lock{mutex_};
  return expected_back_;
}

void Flight::on_seats_changed(net::Task task) {
  const std::lock_guard lock{mutex_};
  on_seats_changed_ = std::move(task);
}

void Flight::wake_locked() {
  for (Reader& reader : readers_) {
    if (!std::exchange(reader.is_awake, true)) reader.wake();
  }
}

void Flight::start_stream(int status, std::string headers) {
  const std::lock_guard lock{mutex_};
  status_ = status;
  headers_ = std::move(headers);
  wake_locked();
}

void Flight::append(std::string_view bytes) {
  const std::lock_guard lock{mutex_};
  bytes_.append(bytes);
  wake_locked();
}

Bytes Flight::trim(Bytes most) {
  const std::lock_guard lock{mutex_};
  const std::size_t end = dropped_ + bytes_.size();
  std::size_t start = end;
  for (const Reader& reader : readers_) {
    if (reader.offset >= dropped_ && std::cmp_less_equal(end - reader.offset, most.n))
      start = std::min(start, reader.offset);
  }
  // Only when half can go, so that a slow reader does not have the rest moved for every event.
  if (start - dropped_ >= end - start) {
    std::string{bytes_, start - dropped_}.swap(bytes_);
    dropped_ = start;
  }
  return size_in_bytes(bytes_);
}

SharedAnswer Flight::end_stream(State state, Answer answer) {
  const std::lock_guard lock{mutex_};
  answer.status = status_;
  answer.headers = headers_;
  answer.body = std::exchange(bytes_, {});
  end_locked(state, std::make_shared<const Answer>(std::move(answer)));
  return answer_;
}

void Flight::end(State state, SharedAnswer answer) {
  const std::lock_guard lock{mutex_};
  if (state_ == State::running) end_locked(state, std::move(answer));
}

void Flight::end_locked(State state, SharedAnswer answer) {
  // What an abandoned stream leaves is of no use, and the flight may be remembered for a while.
  dropped_ += bytes_.size();
  std::string{}.swap(bytes_);
  answer_ = std::move(answer);
  state_ = state;
  on_seats_changed_ = nullptr;
  wake_locked();
}

Flight::Seat::Seat(std::shared_ptr<Flight> flight, net::Task wake) : flight_{std::move(flight)} {
  const std::lock_guard lock{flight_->mutex_};
  reader_ = flight_->readers_.insert(flight_->readers_.end(), {.wake = std::move(wake)});
  if (++flight_->taken_ == 1 && flight_->on_seats_changed_) flight_->on_seats_changed_();
}

Flight::Seat::~Seat() {
  const std::lock_guard lock{flight_->mutex_};
  flight_->readers_.erase(reader_);
  if (--flight_->taken_ == 0 && flight_->on_seats_changed_) flight_->on_seats_changed_();
}

Flight::News Flight::Seat::read(std::size_t most) {
  const Flight& flight = *flight_;
  const std::lock_guard lock{flight.mutex_};
  reader_->is_awake = false;
  News news{.state = flight.state_,
            .answer = flight.answer_,
            .is_streaming = flight.status_ != 0,
            .is_missed = reader_->offset < flight.dropped_};
  if (most == 0 || news.is_missed) return news;
  const std::size_t start = reader_->offset - flight.dropped_;
  news.bytes = news.answer ? news.answer->body.substr(start) : flight.bytes_.substr(start, most);
  reader_->offset += news.bytes.size();
  return news;
}

std::pair<int, std::string> Flight::Seat::head() const {
  const std::lock_guard lock{flight_->mutex_};
  return {flight_->status_, flight_->headers_};
}

void Flight::Seat::expect_back(Instant by) {
  const std::lock_guard lock{flight_->mutex_};
  flight_->expected_back_ = std::max(flight_->expected_back_, by);
}

}  // namespace tokenweir::reuse
