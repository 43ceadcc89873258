#include "sim/engine/engine.hpp"

#include <cmath>

namespace tokenweir::sim {

std::string_view name_of(EngineKind kind) { return kind == EngineKind::batching ? "batching" : "slots"; }

std::unique_ptr<Engine> make_engine(const EngineSpec& spec) {
  return spec.kind == EngineKind::batching ? make_batching_engine(spec) : make_slot_engine(spec);
}

Duration from_milliseconds(double milliseconds) { return Duration{std::llround(milliseconds * 1000)}; }

double requests_per_second(const EngineSpec& spec, std::int64_t batch, Tokens input, Tokens output) {
  const EngineSpeeds& speeds = spec.speeds;
  const auto steps = static_cast<double>(output.n);
  const double round_ms =
      spec.kind == EngineKind::slots
          ? speeds.prefill_ms(input.n) + steps * speeds.step_ms
          : speeds.prefill_ms(batch * input.n) +
                steps * (speeds.step_ms + speeds.decode_ms(batch, batch * (input.n + output.n / 2)));
  return static_cast<double>(batch) * 1000 / round_ms;
}

}  // namespace tokenweir::sim
