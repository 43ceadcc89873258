tokenweir_layer(sim tokenweir_config Boost::json)
