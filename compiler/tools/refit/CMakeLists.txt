smelt_library(refit smelt_compile smelt_emit)
