llmbench_test(verdicts_test
  SOURCES cases_test.cpp joining_test.cpp rules_test.cpp secrets_test.cpp
  LIBRARIES reports)
