add_executable(campaign campaign.cpp trials.cpp)
target_link_libraries(campaign PRIVATE test_support nlohmann_json::nlohmann_json)
add_dependencies(campaign llmbench)

# Each fault and each healthy load once. docs/performance.md has the whole campaign.
add_test(NAME Campaign.EachFault COMMAND campaign 1 21 0)
add_test(NAME Campaign.EachHealthyLoad COMMAND campaign 1 0 10)
