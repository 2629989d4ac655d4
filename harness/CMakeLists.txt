add_subdirectory(scenario)
