llmbench_test(reports_test SOURCES diagnose_test.cpp report_test.cpp LIBRARIES reports)
