// The requests that read, cancel or delete a response that an upstream has kept.
#pragma once

#include "protocol/format.hpp"

namespace tokenweir {

// It forwards no body. Every answer has a usage of zero, so a response is never charged a second time.
const Format& stored_response_format();

}  // namespace tokenweir
