smelt_library(bundle smelt_emit smelt_gpu ${CMAKE_DL_LIBS})
# The runtime's own reader checks the weights.
foreach(source error location weights)
  target_sources(smelt_bundle PRIVATE ${PROJECT_SOURCE_DIR}/runtime/${source}.cpp)
endforeach()
