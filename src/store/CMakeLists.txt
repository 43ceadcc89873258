tokenweir_layer(store tokenweir_admission absl::cleanup spdlog::spdlog SQLite::SQLite3 Threads::Threads)
