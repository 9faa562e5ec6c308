smelt_unit_test(native smelt_compile smelt_import smelt_verify)
# It takes longest, so CTest starts it first.
set_tests_properties(unit_native PROPERTIES COST 100)
