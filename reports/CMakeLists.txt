add_library(reports_model STATIC model/metrics.cpp)
