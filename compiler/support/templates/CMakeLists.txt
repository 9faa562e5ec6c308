smelt_library(templates smelt_support nlohmann_json::nlohmann_json)
target_link_libraries(smelt_templates PRIVATE pantor::inja)

# The files of kernels/, runtime/, serving/ and templates/ become part of the program.
file(GLOB_RECURSE embedded CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR}
     ${PROJECT_SOURCE_DIR}/kernels/* ${PROJECT_SOURCE_DIR}/templates/* ${PROJECT_SOURCE_DIR}/runtime/*
     ${PROJECT_SOURCE_DIR}/serving/*)
set(entries "")
set(assembly "")
set(index 0)
foreach(path IN LISTS embedded)
  string(APPEND assembly "SMELT_EMBED(${index}, \"${PROJECT_SOURCE_DIR}/${path}\")\n")
  string(APPEND entries "      {\"${path}\", SMELT_EMBEDDED(${index})},\n")
  math(EXPR index "${index} + 1")
endforeach()
configure_file(embedded.cpp.in embedded.cpp @ONLY)
list(TRANSFORM embedded PREPEND ${PROJECT_SOURCE_DIR}/)
# The assembler reads the files, so a compiler cache cannot know when they have changed.
add_library(smelt_embedded STATIC ${CMAKE_CURRENT_BINARY_DIR}/embedded.cpp)
set_target_properties(smelt_embedded PROPERTIES CXX_COMPILER_LAUNCHER "")
set_source_files_properties(${CMAKE_CURRENT_BINARY_DIR}/embedded.cpp PROPERTIES OBJECT_DEPENDS "${embedded}")
target_link_libraries(smelt_embedded PRIVATE smelt_options)
target_link_libraries(smelt_templates PUBLIC smelt_embedded)
