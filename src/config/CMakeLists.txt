tokenweir_layer(config tokenweir_admission Boost::json PkgConfig::yaml simdjson::simdjson)
