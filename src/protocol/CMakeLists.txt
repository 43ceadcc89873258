tokenweir_layer(protocol tokenweir_admission tokenweir_tokenizer simdjson::simdjson)
if(TARGET protocol_test)
  target_link_libraries(protocol_test PRIVATE Boost::json)
endif()
