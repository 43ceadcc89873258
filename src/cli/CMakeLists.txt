tokenweir_layer(cli tokenweir_admin tokenweir_fake_engine tokenweir_probe tokenweir_sim CLI11::CLI11)

add_executable(tokenweir main.cpp)
target_link_libraries(tokenweir PRIVATE tokenweir_cli)
target_compile_definitions(tokenweir PRIVATE TOKENWEIR_VERSION="${PROJECT_VERSION}")
