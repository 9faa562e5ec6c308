smelt_library(bundle smelt_emit smelt_gpu ${CMAKE_DL_LIBS})
