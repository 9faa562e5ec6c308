smelt_library(refit smelt_driver smelt_emit)
