tokenweir_layer(admin tokenweir_gateway Boost::json)

find_file(CHART_JS chart.min.js PATHS /usr/share/javascript/chart.js REQUIRED
  DOC "Chart.js 3.9 as one script, as in Debian's libjs-chart.js")
set(page ${PROJECT_SOURCE_DIR}/dashboard)
file(GLOB_RECURSE files CONFIGURE_DEPENDS ${page}/*.css ${page}/*.js ${page}/*.svg)
set(script ${CMAKE_CURRENT_SOURCE_DIR}/dashboard/embed.cmake)
add_custom_command(OUTPUT dashboard_assets.cpp
  COMMAND ${CMAKE_COMMAND} -DPAGE=${page} "-DFILES=${files}" -DCHART_JS=${CHART_JS} -DOUTPUT=dashboard_assets.cpp
    -P ${script}
  DEPENDS ${script} ${page}/index.html ${files} ${CHART_JS} VERBATIM)
target_sources(tokenweir_admin PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/dashboard_assets.cpp)
