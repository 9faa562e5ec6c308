smelt_library(lower smelt_program smelt_memory)
