tokenweir_layer(tokenizer tokenweir_core PkgConfig::utf8proc)
