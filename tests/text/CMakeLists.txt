llmbench_test(text_test SOURCES chat_format_test.cpp tokenizer_test.cpp LIBRARIES engine_text)

# Driven by tests/interop/test_tokenizer.py and test_chat_template.py.
add_executable(tokenize tokenize.cpp)
target_link_libraries(tokenize PRIVATE engine_checkpoint nlohmann_json::nlohmann_json)
