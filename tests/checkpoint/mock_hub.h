#pragma once

#include <functional>
#include <map>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

namespace llmbench::test {

// A model hub on a loopback port, which answers one request at a time.
class MockHub {
 public:
  using Files = std::map<std::string, std::string>;

  static constexpr const char* commit = "0123456789abcdef0123456789abcdef01234567";

  struct Request {
    std::string method;
    std::string path;
    std::string file;  // the path's last part
    std::string authorization;
    std::string range;
  };

  struct Reply {
    int status = 200;
    std::map<std::string, std::string> headers;
    std::string body;
    bool stall = false;  // keep the connection open afterwards, until the client gives up
  };

  // Changes the reply that a healthy hub would give.
  using Tamper = std::function<void(const Request&, Reply&)>;

  explicit MockHub(Files files, Tamper tamper = nullptr);
  ~MockHub();

  const std::string& url() const { return url_; }
  std::vector<Request> requests() const;

  static std::string etag(const std::string& contents);

 private:
  void serve(int connection);
  Reply reply_to(const Request& request) const;

  Files files_;
  Tamper tamper_;
  int listener_;
  std::string url_;
  mutable std::mutex mutex_;
  std::vector<Request> requests_;
  std::thread thread_;
};

}  // namespace llmbench::test
