smelt_library(formats smelt_ir)
target_link_libraries(smelt_formats PRIVATE miniz::miniz)
target_sources(smelt_formats PRIVATE ${PROJECT_SOURCE_DIR}/runtime/executable/npy.cpp)
