tokenweir_layer(admin tokenweir_gateway Boost::json)

# The dashboard's files go into the binary, each with the path that it is served at.
find_file(CHART_JS chart.min.js PATHS /usr/share/javascript/chart.js REQUIRED
  DOC "Chart.js 3.9 as one script, as in Debian's libjs-chart.js")
set(page ${PROJECT_SOURCE_DIR}/dashboard)
file(GLOB_RECURSE files CONFIGURE_DEPENDS ${page}/*.css ${page}/*.js ${page}/*.svg)
set(assets "TOKENWEIR_ASSET(index, \"/\", \"${page}/index.html\")\n")
string(APPEND assets "TOKENWEIR_ASSET(chart, \"/dashboard/chart.min.js\", \"${CHART_JS}\")\n")
foreach(file IN LISTS files)
  file(RELATIVE_PATH path ${PROJECT_SOURCE_DIR} ${file})
  string(MAKE_C_IDENTIFIER ${path} name)
  string(APPEND assets "TOKENWEIR_ASSET(${name}, \"/${path}\", \"${file}\")\n")
endforeach()
file(CONFIGURE OUTPUT ${CMAKE_CURRENT_BINARY_DIR}/dashboard_assets.inc CONTENT "${assets}" @ONLY)
set_source_files_properties(dashboard/assets.cpp PROPERTIES
  INCLUDE_DIRECTORIES ${CMAKE_CURRENT_BINARY_DIR} OBJECT_DEPENDS "${page}/index.html;${CHART_JS};${files}")
