# The product as a whole: its layout, what it installs, what it has promised, and what it survives.
llmbench_test(product_test
  SOURCES formats_test.cpp includes_test.cpp install_test.cpp machine_test.cpp servers_test.cpp
  LIBRARIES reports)
add_dependencies(product_test llmbench nccl_job)
