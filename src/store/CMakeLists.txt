tokenweir_layer(store tokenweir_admission spdlog::spdlog SQLite::SQLite3 Threads::Threads)
