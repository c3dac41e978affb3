# Puts the report's page into the library: page.html, with the style, the scripts and the system's dagre in it.
find_file(TARRY_DAGRE dagre.min.js PATHS /usr/share/nodejs /usr/lib/node_modules /usr/local/lib/node_modules
          PATH_SUFFIXES dagre/dist DOC "dagre's bundle: Debian's node-dagre-layout, or npm's dagre" REQUIRED)

block()
  set(folder ${CMAKE_CURRENT_LIST_DIR})
  set(script_files ${folder}/model.js ${folder}/drawing.js ${folder}/panels.js ${folder}/main.js)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${folder}/page.html ${folder}/page.css ${script_files})
  file(READ ${TARRY_DAGRE} dagre)
  file(READ ${folder}/page.css style)
  foreach(file IN LISTS script_files)
    file(READ ${file} script)
    string(APPEND scripts "${script}")
  endforeach()
  # The data's place ends one string and starts the other.
  set(data ")page\"sv;\nconstinit const std::string_view kPageAfterData = R\"page(")
  file(READ ${folder}/page.html template)
  string(CONFIGURE "${template}" page @ONLY)
  file(CONFIGURE OUTPUT page.cpp @ONLY CONTENT [[
#include "inspect/page/page.h"
using namespace std::literals;
namespace tarry::inspect {
constinit const std::string_view kPageBeforeData = R"page(@page@)page"sv;
}
]])
endblock()
target_sources(tarry_inspect PRIVATE ${PROJECT_BINARY_DIR}/page.cpp)
