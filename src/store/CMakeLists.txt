tokenweir_layer(store tokenweir_config tokenweir_net absl::cleanup PkgConfig::hiredis spdlog::spdlog SQLite::SQLite3
  Threads::Threads)
