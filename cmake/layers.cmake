# Every layer's objects and headers: what libtarry is made of, and what tests of its insides link.
add_library(tarry_internals INTERFACE)
# See runtime/no_static_destructors.cpp.
target_link_options(tarry_internals INTERFACE LINKER:--wrap=__cxa_atexit)

# tarry_layer(<folder> <libraries>...) compiles a folder. Its include path holds links to itself and to the
# layers declared before it, and to nothing else, so an include that goes up does not compile.
function(tarry_layer folder)
  set(visible ${PROJECT_BINARY_DIR}/layers/${folder})
  file(MAKE_DIRECTORY ${visible})
  set(tarry_layers ${tarry_layers} ${folder})
  set(tarry_layers ${tarry_layers} PARENT_SCOPE)
  foreach(layer IN LISTS tarry_layers)
    file(CREATE_LINK ${PROJECT_SOURCE_DIR}/${layer} ${visible}/${layer} SYMBOLIC)
  endforeach()

  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${folder}/*.cpp)
  if(NOT sources)
    return()
  endif()
  add_library(tarry_${folder} OBJECT ${sources})
  target_include_directories(tarry_${folder} PRIVATE ${visible} ${PROJECT_SOURCE_DIR}/include)
  target_link_libraries(tarry_${folder} PRIVATE fmt::fmt ${ARGN})
  target_sources(tarry_internals INTERFACE $<TARGET_OBJECTS:tarry_${folder}>)
  target_link_libraries(tarry_internals INTERFACE ${ARGN})
  add_dependencies(tarry_internals tarry_${folder})
endfunction()

target_include_directories(tarry_internals INTERFACE ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(tarry_internals INTERFACE fmt::fmt)
