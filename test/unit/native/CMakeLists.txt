smelt_unit_test(native smelt_compile)
