// What `abuse.action` means to the detector. The gateway and the simulator both come through here.
#pragma once

#include "admission/abuse/risk.hpp"
#include "config/settings/watch.hpp"

namespace tokenweir {

constexpr abuse::Response furthest_response(AbuseAction action) {
  if (action == AbuseAction::block) return abuse::Response::block;
  return action == AbuseAction::throttle ? abuse::Response::throttle : abuse::Response::none;
}

}  // namespace tokenweir
