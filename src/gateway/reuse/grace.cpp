#include "gateway/reuse/grace.hpp"

#include "store/store.hpp"

namespace tokenweir::reuse {

// Owns the call in its connection's stead. If the gateway stops first, it ends the call as a connection
// would.
class Grace::Keeper final : public net::Handler {
 public:
  explicit Keeper(Grace& grace) : call_{grace.call_.life.lock()}, grace_{grace} {}
  ~Keeper() override {
    if (std::exchange(grace_.is_on_, false)) grace_.owner_.give_up(Outcome::shutdown);
  }

 private:
  // It has no exchange.
  void on_body(std::string /*body*/) override {}
  void on_bad_body(Refusal /*refusal*/) override {}
  void on_lost(net::Loss /*loss*/) override {}

  std::shared_ptr<net::Handler> call_;
  Grace& grace_;
};

void Grace::begin(Outcome loss, std::optional<Place> shared_as) {
  // No connection bounds how many go on, so each counts against its tenant's buffers.
  if (lease_.grow(kibibytes(64))) return owner_.give_up(loss);
  loss_ = loss;
  shared_as_ = std::move(shared_as);
  const auto keeper = std::make_shared<Keeper>(*this);
  keeper_ = keeper;
  call_.context.detached.insert(keeper);
  is_on_ = true;
  review();
}

void Grace::review() {
  if (!is_on_ || is_asking_) return;
  const Instant until = owner_.wanted_until();
  if (until == Instant::max()) return timer_.cancel();
  if (instant_now() < until) return timer_.set(until);
  if (!shared_as_) return owner_.give_up(loss_);
  is_asking_ = true;
  call_.context.shared.store.shelf().get(demand_key(*shared_as_), call_.resume_at(*this, &Grace::on_demand));
}

// NOLINTNEXTLINE(performance-unnecessary-value-param): `resume_at` takes a step of this form.
void Grace::on_demand(ShelfAnswer answer) {
  is_asking_ = false;
  if (!is_on_) return;
  if (answer.found) return timer_.set_in(1s);
  if (instant_now() < owner_.wanted_until()) return review();
  owner_.give_up(loss_);
}

void Grace::end() {
  if (!std::exchange(is_on_, false)) return;
  timer_.cancel();
  call_.context.loop.post([keeper = call_.context.detached.extract(keeper_.lock())] {});
}

}  // namespace tokenweir::reuse
