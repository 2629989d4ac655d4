#include "tests/checkpoint/mock_hub.h"

#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

#include <sstream>
#include <system_error>

#include <fmt/core.h>

namespace llmbench::test {
namespace {

// Empty once the client has closed the connection.
std::string receive_head(int connection) {
  std::string head;
  for (char byte = 0; !head.ends_with("\r\n\r\n"); head += byte) {
    if (recv(connection, &byte, 1, 0) != 1) return "";
  }
  return head;
}

std::string header(const std::string& head, const std::string& name) {
  const std::string label = "\r\n" + name + ": ";
  const size_t found = head.find(label);
  if (found == std::string::npos) return "";
  const size_t start = found + label.size();
  return head.substr(start, head.find('\r', start) - start);
}

}  // namespace

MockHub::MockHub(Files files, Tamper tamper)
    : files_(std::move(files)),
      tamper_(std::move(tamper)),
      listener_(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)) {
  sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  auto* generic = reinterpret_cast<sockaddr*>(&address);
  socklen_t size = sizeof address;
  if (bind(listener_, generic, size) != 0 || listen(listener_, SOMAXCONN) != 0 ||
      getsockname(listener_, generic, &size) != 0) {
    throw std::system_error(errno, std::generic_category(), "mock hub");
  }
  url_ = fmt::format("http://127.0.0.1:{}", ntohs(address.sin_port));
  thread_ = std::thread([this] {
    for (int connection = 0; (connection = accept(listener_, nullptr, nullptr)) >= 0;) {
      serve(connection);
      close(connection);
    }
  });
}

MockHub::~MockHub() {
  shutdown(listener_, SHUT_RDWR);  // fails the accept
  thread_.join();
  close(listener_);
}

std::vector<MockHub::Request> MockHub::requests() const {
  const std::scoped_lock lock(mutex_);
  return requests_;
}

std::string MockHub::etag(const std::string& contents) {
  return fmt::format("{:040x}", std::hash<std::string>()(contents));
}

void MockHub::serve(int connection) {
  const std::string head = receive_head(connection);
  Request request{.authorization = header(head, "Authorization"), .range = header(head, "Range")};
  std::istringstream(head) >> request.method >> request.path;
  request.file = request.path.substr(request.path.rfind('/') + 1);
  {
    const std::scoped_lock lock(mutex_);
    requests_.push_back(request);
  }

  Reply reply = reply_to(request);
  if (tamper_) tamper_(request, reply);
  reply.headers.emplace("Content-Length", std::to_string(reply.body.size()));
  std::string text = fmt::format("HTTP/1.1 {} Mock\r\nConnection: close\r\n", reply.status);
  for (const auto& [name, value] : reply.headers) text += fmt::format("{}: {}\r\n", name, value);
  text += "\r\n";
  if (request.method == "GET") text += reply.body;
  send(connection, text.data(), text.size(), MSG_NOSIGNAL);
  if (reply.stall) receive_head(connection);
}

MockHub::Reply MockHub::reply_to(const Request& request) const {
  const auto file = files_.find(request.file);
  if (file == files_.end()) return {404};
  const std::string& contents = file->second;
  Reply reply{200, {{"X-Repo-Commit", commit}, {"ETag", "W/\"" + etag(contents) + "\""}}, contents};
  if (!request.range.empty()) {
    reply.status = 206;
    reply.body.erase(0, std::stoul(request.range.substr(request.range.find('=') + 1)));
  }
  return reply;
}

}  // namespace llmbench::test
