// Writes a calibration for people and for programs. Pure.
#pragma once

#include <string>

#include "probe/advice.hpp"

namespace tokenweir::probe {

// ", which cost at most $0.12" for a priced model, and otherwise nothing.
std::string cost_clause(const Model& model, NanoUsd cost);
// "Used 1200 of 5000 tokens (…) in 20 requests", and their cost.
std::string spending_text(const Model& model, Tokens budget, const Calibration& calibration);

// Both require what `advise` does. In the YAML, all that is not a setting is a comment.
std::string as_yaml(const Subject& subject, Tokens budget, const Calibration& calibration,
                    const Advice& advice);
std::string as_json(const Subject& subject, Tokens budget, const Calibration& calibration,
                    const Advice& advice);

}  // namespace tokenweir::probe
