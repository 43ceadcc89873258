// What is kept of a prompt to tell near copies by. Pure.
#pragma once

#include "config/policy.hpp"
#include "protocol/format.hpp"
#include "protocol/json/lazy_root.hpp"

namespace tokenweir {

struct RequestSketch {};

RequestSketch sketch_request(const Policy& policy, const Format& format, json::LazyRoot& root);

}  // namespace tokenweir
