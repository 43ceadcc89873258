tokenweir_layer(fake_engine tokenweir_net tokenweir_tokenizer Boost::json)
