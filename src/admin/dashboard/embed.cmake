# Writes OUTPUT, which defines what assets.hpp declares. The files become string literals, so that a compiler
# cache sees each change to them.
function(embed path file)
  file(READ ${file} text)
  file(APPEND ${OUTPUT} "{\"${path}\", R\"tokenweir_asset(${text})tokenweir_asset\"},\n")
endfunction()

file(WRITE ${OUTPUT} "#include \"admin/dashboard/assets.hpp\"\n\n"
  "std::vector<tokenweir::dashboard::Asset> tokenweir::dashboard::assets() { return {\n")
embed(/ ${PAGE}/index.html)
embed(/dashboard/chart.min.js ${CHART_JS})
foreach(file IN LISTS FILES)
  file(RELATIVE_PATH path ${PAGE} ${file})
  embed(/dashboard/${path} ${file})
endforeach()
file(APPEND ${OUTPUT} "}; }\n")
