tokenweir_layer(core absl::any_invocable absl::flat_hash_map absl::flat_hash_set absl::inlined_vector
  absl::node_hash_map absl::strings absl::time Boost::url fmt::fmt OpenSSL::Crypto PkgConfig::utf8proc)
