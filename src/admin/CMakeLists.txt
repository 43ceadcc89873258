tokenweir_layer(admin tokenweir_gateway Boost::json)
