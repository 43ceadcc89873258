// Chooses, at run time, the instructions that text is counted with. All give the same counts.
#pragma once

namespace tokenweir::bpe {

enum class Instructions { portable, avx2 };

inline Instructions best_instructions() {
#ifdef __x86_64__
  __builtin_cpu_init();
  // Every processor that has these also has LZCNT and POPCNT.
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi") && __builtin_cpu_supports("bmi2"))
    return Instructions::avx2;
#endif
  return Instructions::portable;
}

// Only tests change it, while no other thread counts.
inline Instructions instructions_in_use = best_instructions();

// Calls `work.operator()<instructions_in_use>()`. What is always inlined in it is compiled for those.
template <class Work>
[[gnu::always_inline]] inline auto with_instructions(const Work& work) {
#ifdef __x86_64__
  const auto with_avx2 = [&]() __attribute__((target("avx2,bmi,bmi2,lzcnt,popcnt"))) {
    return work.template operator()<Instructions::avx2>();
  };
  if (instructions_in_use == Instructions::avx2) return with_avx2();
#endif
  return work.template operator()<Instructions::portable>();
}

}  // namespace tokenweir::bpe
