smelt_unit_test(rows smelt_plan smelt_import)
