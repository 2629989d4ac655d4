#include "engine/model/checkpoint/hub_client.h"

#include <algorithm>
#include <cctype>
#include <charconv>
#include <exception>
#include <memory>

#include <curl/curl.h>
#include <fmt/core.h>

namespace llmbench::engine {
namespace {

constexpr long max_redirects = 10;

// One request, with the redirects that follow from it.
class Request {
 public:
  using BodySink = std::function<void(std::string_view)>;

  Request(const HubSettings& settings, std::string url)
      : url_(std::move(url)), has_token_(!settings.token.empty()) {
    if (!curl_) throw std::runtime_error("libcurl cannot start");
    set(CURLOPT_URL, url_.c_str());
    set(CURLOPT_USERAGENT, "llmbench");
    set(CURLOPT_ERRORBUFFER, error_text_);
    set(CURLOPT_NOSIGNAL, 1L);
    set(CURLOPT_FAILONERROR, 1L);
    set(CURLOPT_PROTOCOLS_STR, "http,https");
    set(CURLOPT_REDIR_PROTOCOLS_STR, url_.starts_with("https:") ? "https" : "http,https");
    set(CURLOPT_FOLLOWLOCATION, 1L);
    set(CURLOPT_MAXREDIRS, max_redirects);
    set(CURLOPT_CONNECTTIMEOUT, static_cast<long>(settings.stall_timeout.count()));
    set(CURLOPT_LOW_SPEED_TIME, static_cast<long>(settings.stall_timeout.count()));
    set(CURLOPT_LOW_SPEED_LIMIT, 1L);
    if (!settings.ca_file.empty()) set(CURLOPT_CAINFO, settings.ca_file.c_str());
    if (!settings.ca_folder.empty()) set(CURLOPT_CAPATH, settings.ca_folder.c_str());
    if (has_token_) {
      // libcurl withholds this once a redirect changes the scheme, the host or the port.
      set(CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
      set(CURLOPT_XOAUTH2_BEARER, settings.token.c_str());
    }
  }
  Request(const Request&) = delete;
  Request& operator=(const Request&) = delete;

  void head() {
    set(CURLOPT_NOBODY, 1L);
    perform();
  }

  void get(uint64_t first_byte, BodySink sink) {
    sink_ = std::move(sink);
    if (first_byte > 0) set(CURLOPT_RANGE, fmt::format("{}-", first_byte).c_str());
    set(CURLOPT_WRITEFUNCTION, &Request::receive);
    set(CURLOPT_WRITEDATA, this);
    perform();
  }

  long status() const {
    long code = 0;
    curl_easy_getinfo(curl_.get(), CURLINFO_RESPONSE_CODE, &code);
    return code;
  }

  // From the last response; empty if absent.
  std::string header(const char* name) const { return header(name, -1); }

  // From the first response that has it: the hub describes a file, then redirects to its storage.
  std::string first_header(const char* name) const {
    std::string value;
    for (int hop = 0; hop <= max_redirects && value.empty(); ++hop) value = header(name, hop);
    return value;
  }

  [[noreturn]] void fail(std::string_view problem) const {
    throw std::runtime_error(fmt::format("{}: {}", url_, problem));
  }

  void require_success() const {
    if (status() == 200 || status() == 206) return;
    std::string_view advice;
    if (status() == 401) {
      advice = has_token_ ? ": no such model, or the token is invalid; check the name and HF_TOKEN"
                          : ": no such model, or it is private or gated; check the name, or set "
                            "HF_TOKEN";
    } else if (status() == 403) {
      advice = ": access is denied; for a gated model, accept its terms and set HF_TOKEN";
    }
    fail(fmt::format("HTTP {}{}", status(), advice));
  }

 private:
  template <typename Value>
  void set(CURLoption option, Value value) {
    const CURLcode code = curl_easy_setopt(curl_.get(), option, value);
    if (code != CURLE_OK) fail(curl_easy_strerror(code));
  }

  std::string header(const char* name, int hop) const {
    curl_header* found = nullptr;
    const CURLHcode code = curl_easy_header(curl_.get(), name, 0, CURLH_HEADER, hop, &found);
    return code == CURLHE_OK ? found->value : "";
  }

  void perform() {
    const CURLcode code = curl_easy_perform(curl_.get());
    if (sink_error_) std::rethrow_exception(sink_error_);
    if (code == CURLE_OK || code == CURLE_HTTP_RETURNED_ERROR) return;
    throw HubUnreachable(
        fmt::format("{}: {}", url_, error_text_[0] != 0 ? error_text_ : curl_easy_strerror(code)));
  }

  // Exceptions must not unwind through libcurl.
  static size_t receive(char* bytes, size_t /*one*/, size_t size, void* self) noexcept {
    auto& request = *static_cast<Request*>(self);
    try {
      request.require_success();
      request.sink_({bytes, size});
      return size;
    } catch (...) {
      request.sink_error_ = std::current_exception();
      return CURL_WRITEFUNC_ERROR;
    }
  }

  std::string url_;
  bool has_token_;
  BodySink sink_;
  std::exception_ptr sink_error_;
  char error_text_[CURL_ERROR_SIZE] = {};
  std::unique_ptr<CURL, void (*)(CURL*)> curl_{curl_easy_init(), curl_easy_cleanup};
};

bool is_hash(std::string_view text) {
  return !text.empty() && std::ranges::all_of(text, [](unsigned char letter) {
    return std::isalnum(letter) != 0 || letter == '-';
  });
}

std::string read_etag(const Request& response) {
  std::string etag = response.first_header("X-Linked-Etag");
  if (etag.empty()) etag = response.header("ETag");
  if (etag.starts_with("W/")) etag.erase(0, 2);
  std::erase(etag, '"');
  if (!is_hash(etag)) response.fail("the reply has no usable ETag");
  return etag;
}

uint64_t read_size(const Request& response) {
  std::string text = response.first_header("X-Linked-Size");
  if (text.empty()) text = response.header("Content-Length");
  uint64_t size = 0;
  if (std::from_chars(text.data(), text.data() + text.size(), size).ec != std::errc()) {
    response.fail("the reply does not give the file's size");
  }
  return size;
}

}  // namespace

HubClient::HubClient(HubSettings settings, std::string repository)
    : settings_(std::move(settings)), repository_(std::move(repository)) {}

std::string HubClient::url(const std::string& revision, const std::string& name) const {
  return fmt::format("{}/{}/resolve/{}/{}", settings_.endpoint, repository_, revision, name);
}

std::optional<HubFile> HubClient::find(const std::string& revision, const std::string& name) const {
  Request request(settings_, url(revision, name));
  request.head();
  if (request.status() == 404) return std::nullopt;
  request.require_success();
  const std::string commit = request.first_header("X-Repo-Commit");
  if (!is_hash(commit)) request.fail("the reply has no usable X-Repo-Commit; is this a model hub?");
  return HubFile{name, commit, read_etag(request), read_size(request)};
}

void HubClient::download(const HubFile& file, uint64_t first_byte, const Sink& sink) const {
  Request request(settings_, url(file.commit, file.name));
  uint64_t received = 0;
  const auto position = [&] { return (request.status() == 206 ? first_byte : 0) + received; };
  request.get(first_byte, [&](std::string_view bytes) {
    if (position() + bytes.size() > file.size) {
      request.fail(fmt::format("got more than the expected {} bytes", file.size));
    }
    sink(position(), bytes);
    received += bytes.size();
  });
  request.require_success();
  if (position() != file.size) {
    request.fail(fmt::format("got {} of the expected {} bytes", position(), file.size));
  }
}

}  // namespace llmbench::engine
