// Two replicas on one store, given random calls in turn, must answer as the ledger in memory does.
#include <random>

#include <fmt/core.h>

#include "store/ledger_state.hpp"
#include "store/test_replica.hpp"

namespace tokenweir::redis {
namespace {

std::string text_of(const std::optional<RateStatus>& rate) {
  return rate
             ? fmt::format("{}/{}+{}", rate->remaining, rate->limit, rate->reset_after.value_or(-1us).count())
             : "-";
}

// How long until a hold ends is a guess from each gateway's own requests, so it is left out.
std::string text_of(const Verdict& verdict) {
  if (const auto* refusal = std::get_if<Refusal>(&verdict.answer)) {
    const bool is_exact =
        refusal->code == ErrorCode::insufficient_quota || refusal->limit->meter == "requests";
    return fmt::format("{} {}", name_of(refusal->code), is_exact ? refusal->message : "");
  }
  const auto& grant = std::get<Grant>(verdict.answer);
  return fmt::format("granted {} {} {} {}", grant.output_held.n, grant.shadow_limit.has_value(),
                     text_of(verdict.rates.requests), text_of(verdict.rates.tokens));
}

std::string text_of(const std::vector<CounterView>& views) {
  std::string text;
  for (const auto& [owner, counter] : views) {
    text += fmt::format("{} {} {}: {} used, {} held, {}\n", name_of(owner.scope), owner.name,
                        counter.limit().text(), counter.used(), counter.held(),
                        counter.reset_after().value_or(-1us).count());
  }
  return text;
}

class Differential : public testing::TestWithParam<std::tuple<bool, int>> {
 protected:
  Differential() {
    const auto per_minute = [](Meter meter, std::int64_t amount, bool shadow = false) {
      return Limit{meter, Shape::bucket, Period::min, amount, amount, shadow};
    };
    // Earmarks are each gateway's own, so no enforced token bucket here runs dry.
    requests.limit({cap(30'000, Period::hour), at_once(4), per_minute(Meter::requests, 23),
                    per_minute(Meter::tokens, 4001), per_minute(Meter::output_tokens, 307, true)});
    requests.limit({cap(200'000, Period::total), {Meter::input_tokens, Shape::window, Period::day, 700, 700}},
                   Scope::key, "main");
    requests.limit({cap(50'000), per_minute(Meter::weighted_tokens, 20'011)}, Scope::global, "");
  }

  std::int64_t up_to(std::int64_t most) {
    return std::uniform_int_distribution<std::int64_t>{0, most}(random);
  }

  // A grant waits for the model's disk, which here is always ready.
  Verdict expect(const Ticket& ticket) {
    Later<Verdict> unused;
    if (auto verdict = model.reserve(ticket, unused, now)) return *verdict;
    Batch batch;
    model.begin_flush(Flush::regular, batch, now);
    model.end_flush(batch, true, now);
    return model.take_replies().at(0).verdict.value();
  }

  void reserve_one() {
    Ticket& ticket = requests.costing(up_to(3000));
    ticket.claims.push_back({&users, up_to(1) == 0 ? "ann" : "bob"});
    if (up_to(1) == 0) ticket.tranche = Tokens{30};
    Ledger& ledger = replicas.at(up_to(1)).ledger;
    const Verdict expected = expect(ticket);
    ASSERT_EQ(text_of(ask(ledger, ticket).get()), text_of(expected));
    ++outcomes[outcome_of(expected)];
    if (outcome_of(expected) == "granted") open.push_back({&ticket, &ledger, now});
    compare(ledger, ticket.claims);
  }

  void end_one(std::size_t index) {
    const Open ending = open.at(index);
    open.erase(open.begin() + static_cast<std::ptrdiff_t>(index));
    if (up_to(5) == 0) {
      model.release(ending.ticket->id, now);
      ending.ledger->release(ending.ticket->id);
    } else {
      const TokenUsage usage{.input = Tokens{up_to(12)}, .output = Tokens{up_to(110)}};
      const Quantities used = measure(usage, NanoUsd{up_to(ending.ticket->bound.money.n * 11 / 10)}, {});
      model.settle(ending.ticket->id, used, {}, now);
      ending.ledger->settle(ending.ticket->id, used, {});
    }
    compare(*ending.ledger, ending.ticket->claims);
  }

  void extend_one(std::size_t index) {
    const Open& growing = open.at(index);
    const Tokens total{up_to(120)};
    std::promise<Extension> promise;
    auto future = promise.get_future();
    growing.ledger->extend(growing.ticket->id, total, [kept = std::move(promise)](Extension given) mutable {
      kept.set_value(std::move(given));
    });
    ASSERT_EQ(future.get().refusal.has_value(),
              model.extend(growing.ticket->id, total, now).refusal.has_value());
    compare(*growing.ledger, growing.ticket->claims);
  }

  void adjust_one() {
    Adjustment adjustment{.id = std::to_string(up_to(20)),
                          .claims = requests.claims(),
                          .record = {.time = now, .tenant = "acme"}};
    adjustment.used[Meter::spend] = up_to(8000) - 6000;
    std::promise<Adjusted> promise;
    auto future = promise.get_future();
    Ledger& ledger = replicas.at(up_to(1)).ledger;
    ledger.adjust(adjustment, [kept = std::move(promise)](Adjusted given) mutable { kept.set_value(given); });
    ASSERT_EQ(future.get() == Adjusted::now, model.adjust(adjustment, now));
    compare(ledger, requests.claims());
  }

  void compare(Ledger& ledger, const Claims& claims) {
    ASSERT_EQ(text_of(peek_at(ledger, claims)), text_of(model.peek(claims, now)));
  }

  struct Open {
    const Ticket* ticket;
    Ledger* ledger;
    Time since;
  };

  std::mt19937_64 random{static_cast<std::uint64_t>(std::get<1>(GetParam()))};
  std::atomic<Time> now{noon + 11h + 58min};
  Requests requests;
  LimitSet users{.scope = Scope::user, .tenant = "acme", .limits = {cap(25'000), at_once(3)}};
  LedgerState model;
  std::vector<Open> open;
  std::map<std::string_view, int> outcomes;
  StoreSettings settings =
      std::get<0>(GetParam()) ? fresh_store_on<TestCluster>() : fresh_store_on<TestServer>();
  std::array<TemporaryFolder, 2> folders;
  std::array<TestReplica, 2> replicas{{{settings, folders[0].path(), [this] { return now.load(); }},
                                       {settings, folders[1].path(), [this] { return now.load(); }}}};
};

TEST_P(Differential, ReplicasAnswerAsOneLedgerInMemory) {
  for (int step = 0; step < 500 && !HasFailure(); ++step) {
    SCOPED_TRACE(step);
    const std::int64_t choice = up_to(99);
    if (!open.empty() && now.load() - open.front().since > 1min) {
      end_one(0);
    } else if (choice < 45) {
      reserve_one();
    } else if (choice < 70 && !open.empty()) {
      end_one(up_to(std::ssize(open) - 1));
    } else if (choice < 78 && !open.empty()) {
      extend_one(up_to(std::ssize(open) - 1));
    } else if (choice < 82) {
      adjust_one();
    } else {
      now = now.load() + Duration{up_to(open.empty() && choice > 96 ? 3'600'000'000 : 6'000'000)};
    }
  }
  for (const char* outcome : {"granted", "rate_limit_exceeded", "insufficient_quota"}) {
    EXPECT_GT(outcomes[outcome], 0) << outcome;
  }
}

INSTANTIATE_TEST_SUITE_P(Ledgers, Differential, testing::Combine(testing::Bool(), testing::Values(1, 2, 3)),
                         [](const auto& each) {
                           return fmt::format("{}_{}", std::get<0>(each.param) ? "cluster" : "standalone",
                                              std::get<1>(each.param));
                         });

}  // namespace
}  // namespace tokenweir::redis
