#include "engine/text/common_words.h"

#include <array>

namespace llmbench::engine {
namespace {

constexpr auto words = std::to_array<std::string_view>({
    "about",   "after",  "against", "air",      "all",    "also",     "an",    "and",    "animal",
    "another", "answer", "any",     "are",      "as",     "ask",      "at",    "back",   "be",
    "because", "before", "being",   "between",  "bird",   "black",    "blue",  "boat",   "book",
    "both",    "bring",  "build",   "but",      "by",     "came",     "can",   "carry",  "change",
    "child",   "city",   "clear",   "close",    "cold",   "color",    "come",  "could",  "country",
    "day",     "did",    "do",      "door",     "down",   "each",     "early", "even",   "face",
    "family",  "far",    "father",  "field",    "find",   "fire",     "first", "fish",   "follow",
    "food",    "for",    "found",   "friend",   "from",   "garden",   "get",   "give",   "go",
    "good",    "great",  "green",   "group",    "grow",   "hand",     "has",   "have",   "he",
    "head",    "help",   "her",     "here",     "high",   "his",      "hold",  "home",   "horse",
    "house",   "how",    "idea",    "if",       "in",     "into",     "is",    "it",     "its",
    "just",    "keep",   "know",    "land",     "large",  "last",     "late",  "learn",  "letter",
    "life",    "light",  "like",    "line",     "little", "live",     "long",  "made",   "make",
    "man",     "many",   "market",  "may",      "me",     "men",      "might", "money",  "more",
    "morning", "most",   "mother",  "mountain", "move",   "much",     "music", "must",   "my",
    "name",    "near",   "never",   "new",      "night",  "no",       "not",   "now",    "number",
    "of",      "off",    "old",     "on",       "one",    "only",     "open",  "or",     "order",
    "other",   "our",    "out",     "over",     "own",    "paper",    "part",  "people", "picture",
    "place",   "plant",  "play",    "point",    "power",  "question", "rain",  "read",   "red",
    "right",   "river",  "road",    "room",     "run",    "said",     "same",  "school", "sea",
    "see",     "she",    "should",  "show",     "side",   "since",    "small", "so",     "some",
    "speak",   "start",  "state",   "still",    "stone",  "stop",     "story", "street", "such",
    "sun",     "table",  "take",    "tell",     "than",   "that",     "the",   "their",  "them",
    "then",    "there",  "these",   "they",     "think",  "this",     "those", "three",  "through",
    "time",    "to",     "too",     "town",     "tree",   "turn",     "two",   "under",  "up",
    "us",      "used",   "very",    "walk",     "warm",   "was",      "watch", "water",  "way",
    "we",      "well",   "were",    "what",     "when",   "where",    "which", "while",  "white",
    "will",    "wind",   "window",  "with",     "word",   "work",     "world", "write",  "year",
    "years",   "you",    "young",   "your",
});
static_assert(words.size() == 256);

}  // namespace

std::span<const std::string_view> common_words() {
  return words;
}

}  // namespace llmbench::engine
