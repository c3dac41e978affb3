# Fails if a stage of fusion/ includes a header of a later stage.
cmake_minimum_required(VERSION 3.25)

set(stages dataflow forms grouping lowering gemm scheduling steps)

cmake_path(SET fusion NORMALIZE ${CMAKE_CURRENT_LIST_DIR}/../../fusion)
file(GLOB_RECURSE files RELATIVE ${fusion} ${fusion}/*.h ${fusion}/*.cpp)
list(FILTER files INCLUDE REGEX /)
foreach(file IN LISTS files)
  string(REGEX MATCH "^[^/]+" stage ${file})
  list(FIND stages ${stage} position)
  if(position EQUAL -1)
    message(FATAL_ERROR "fusion/${stage} is not among the stages in ${CMAKE_CURRENT_LIST_FILE}")
  endif()
  math(EXPR count "${position} + 1")
  list(SUBLIST stages 0 ${count} allowed)
  list(JOIN allowed | allowed)

  file(STRINGS ${fusion}/${file} includes REGEX "^#include \"fusion/[^/]+/")
  list(FILTER includes EXCLUDE REGEX "\"fusion/(${allowed})/")
  if(includes)
    message(SEND_ERROR "fusion/${file} includes a later stage: ${includes}")
  endif()
endforeach()
