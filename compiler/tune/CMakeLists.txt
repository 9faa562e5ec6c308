smelt_library(tune smelt_lower smelt_native smelt_cudnn smelt_gpu)
target_link_libraries(smelt_tune PRIVATE indicators::indicators)
