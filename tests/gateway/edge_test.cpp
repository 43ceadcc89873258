#include "gateway/edge.hpp"

#include <latch>

#include <gmock/gmock.h>

#include "gateway/buffers.hpp"
#include "gateway/reply_headers.hpp"
#include "gateway/turns.hpp"

namespace tokenweir {
namespace {

using testing::ElementsAre;

IpAddress ip(std::string_view text) { return IpAddress::parse(text).value(); }

std::string client_behind(std::string_view peer, std::initializer_list<std::string_view> forwarded_for) {
  net::Headers headers;
  for (const std::string_view value : forwarded_for) headers.add("X-Forwarded-For", value);
  return client_address(ip(peer), headers, {.trusted_proxies = {*Network::parse("192.0.2.0/24")}}).text();
}

TEST(ClientAddress, OnlyATrustedProxyMayNameAnother) {
  EXPECT_EQ(client_behind("203.0.113.9", {"198.51.100.1"}), "203.0.113.9");
  EXPECT_EQ(client_behind("192.0.2.1", {"198.51.100.1"}), "198.51.100.1");
  EXPECT_EQ(client_behind("192.0.2.1", {"198.51.100.1:5000"}), "198.51.100.1");
}

TEST(ClientAddress, WhatTheClientWroteItselfIsIgnored) {
  EXPECT_EQ(client_behind("192.0.2.1", {"203.0.113.9, 198.51.100.1, 192.0.2.2"}), "198.51.100.1");
  EXPECT_EQ(client_behind("192.0.2.1", {"203.0.113.9", "198.51.100.1"}), "198.51.100.1");
  EXPECT_EQ(client_behind("192.0.2.1", {"203.0.113.9, nonsense"}), "192.0.2.1");
}

TEST(Edge, FailedAuthIsLimitedForEachAddressAndRefills) {
  Edge edge{10};
  const EdgeSettings defaults;
  for (int guess = 0; guess < 30; ++guess) ASSERT_FALSE(edge.count_failed_auth("a", defaults, Time{}));
  EXPECT_EQ(edge.count_failed_auth("a", defaults, Time{}).value().retry_after, 2s);
  EXPECT_FALSE(edge.count_failed_auth("b", defaults, Time{}));
  EXPECT_FALSE(edge.count_request("a", defaults, Time{}));
  EXPECT_FALSE(edge.count_failed_auth("a", defaults, Time{2s}));
}

TEST(Edge, ConnectionsAreBoundedForAnAddressAndInAll) {
  Edge edge{2};
  const EdgeSettings settings{.connections_per_ip = 1};
  EXPECT_FALSE(edge.connect(ip("2001:db8::1"), settings));
  EXPECT_EQ(edge.connect(ip("2001:db8::2"), settings).value().code, ErrorCode::rate_limit_exceeded);
  EXPECT_FALSE(edge.connect(ip("192.0.2.1"), settings));
  EXPECT_EQ(edge.connect(ip("192.0.2.2"), settings).value().code, ErrorCode::server_is_overloaded);
  edge.disconnect(ip("2001:db8::1"));
  EXPECT_FALSE(edge.connect(ip("2001:db8::2"), settings));
}

TEST(Buffers, ATenantFillsItsOwnShareBeforeEveryones) {
  const EdgeSettings settings{.max_buffered = Bytes{150}, .max_buffered_per_tenant = Bytes{100}};
  BufferBudget budget;
  {
    BufferLease first{budget, "a", settings};
    BufferLease second{budget, "a", settings};
    BufferLease other{budget, "b", settings};
    EXPECT_EQ(first.grow(Bytes{101}).value().code, ErrorCode::request_too_large);
    EXPECT_FALSE(first.grow(Bytes{100}));
    EXPECT_EQ(second.grow(Bytes{1}).value().code, ErrorCode::rate_limit_exceeded);
    EXPECT_FALSE(other.grow(Bytes{50}));
    EXPECT_EQ(other.grow(Bytes{1}).value().code, ErrorCode::server_is_overloaded);
    first.set(Bytes{10});
    EXPECT_FALSE(second.grow(Bytes{90}));
  }
  EXPECT_EQ(budget.used(), Bytes{0});
}

TEST(Turns, OneTenantsBacklogLeavesAThreadForOthers) {
  std::latch other_ran{1};
  std::latch all_ran{4};
  std::mutex mutex;
  std::vector<std::string> order;
  const auto note = [&](const std::string& name) {
    const std::lock_guard lock{mutex};
    order.push_back(name);
    all_ran.count_down();
  };
  Turns turns{2};
  for (int job = 0; job < 3; ++job) {
    turns.submit("flood", [&] {
      other_ran.wait();
      note("flood");
    });
  }
  turns.submit("quiet", [&] {
    note("quiet");
    other_ran.count_down();
  });
  all_ran.wait();
  EXPECT_THAT(order, ElementsAre("quiet", "flood", "flood", "flood"));
}

std::string retry_headers(ErrorCode code, std::optional<Duration> wait) {
  std::string out;
  append_refusal_headers(out, {.code = code, .retry_after = wait});
  return out;
}

TEST(RetryHeaders, RoundUpAndStopRetriesThatWouldBeWasted) {
  EXPECT_EQ(retry_headers(ErrorCode::rate_limit_exceeded, 1'000'001us),
            "retry-after: 2\r\nretry-after-ms: 1001\r\n");
  EXPECT_EQ(retry_headers(ErrorCode::server_is_overloaded, 61s),
            "retry-after: 61\r\nretry-after-ms: 61000\r\nx-should-retry: false\r\n");
  EXPECT_EQ(retry_headers(ErrorCode::insufficient_quota, 1s),
            "retry-after: 1\r\nretry-after-ms: 1000\r\nx-should-retry: false\r\n");
  EXPECT_EQ(retry_headers(ErrorCode::insufficient_quota, {}), "x-should-retry: false\r\n");
  EXPECT_EQ(retry_headers(ErrorCode::invalid_request, {}), "");
}

}  // namespace
}  // namespace tokenweir
