llmbench_test(reports_test
  SOURCES causes_test.cpp circumstances_test.cpp deaths_test.cpp diagnose_test.cpp
          machines_test.cpp measurement_test.cpp report_test.cpp snapshot_test.cpp
  LIBRARIES reports)
llmbench_test(page_test SOURCES page_test.cpp LIBRARIES reports)
llmbench_test(perfetto_test SOURCES perfetto_test.cpp LIBRARIES reports)
