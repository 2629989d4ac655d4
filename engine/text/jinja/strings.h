#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

// Python's operations on strings, for valid UTF-8.
namespace llmbench::engine::jinja {

int64_t count_characters(std::string_view text);
std::vector<std::string_view> characters_of(std::string_view text);

// Takes linear time, which std::string_view::find does not promise.
size_t find_text(std::string_view text, std::string_view part);

// These remove any of `characters`, or whitespace if it is null.
std::string_view strip_left(std::string_view text, const std::string* characters = nullptr);
std::string_view strip_right(std::string_view text, const std::string* characters = nullptr);

// A negative `most` is no limit. A null `separator` is any run of whitespace.
std::vector<std::string_view> split_text(std::string_view text, const std::string* separator,
                                         int64_t most);
std::string replace_text(std::string_view text, const std::string& old, std::string_view with,
                         int64_t most);

enum class Case { lower, upper, capitalize, title };

// Refuses text that is not ASCII, for which Python has rules of its own.
std::string change_case(std::string text, Case to);

}  // namespace llmbench::engine::jinja
