# Text files compiled into the library, so that an install or a wheel needs no files beside it.

# tarry_read(<variable> <files>...) joins the files' text, and configures again when one of them changes.
# Relative paths start at the caller's own folder.
function(tarry_read variable)
  set(joined "")
  foreach(file IN LISTS ARGN)
    cmake_path(ABSOLUTE_PATH file BASE_DIRECTORY ${CMAKE_CURRENT_LIST_DIR})
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${file})
    file(READ ${file} text)
    string(APPEND joined "${text}")
  endforeach()
  set(${variable} "${joined}" PARENT_SCOPE)
endfunction()

# tarry_embed(<target> <header> <name> <text>) defines the `const std::string_view` that the header declares.
function(tarry_embed target header name text)
  string(MAKE_C_IDENTIFIER ${name} stem)
  set(source ${PROJECT_BINARY_DIR}/embedded/${stem}.cpp)
  file(CONFIGURE OUTPUT ${source} @ONLY CONTENT [[
#include "@header@"
using namespace std::literals;
constinit const std::string_view @name@ = R"embedded(@text@)embedded"sv;
]])
  target_sources(${target} PRIVATE ${source})
endfunction()
