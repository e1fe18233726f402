// Requests to the API server, as the pod's service account. Any thread may make them.
#pragma once

#include <memory>
#include <mutex>
#include <string>
#include <vector>

namespace gb::kubernetes {

class ApiClient {
 public:
  // Throws outside a pod. Make it before any thread exists.
  ApiClient();

  // Both throw unless the server accepts the request within 10 s, and answers with at most 4 MiB.
  std::string get(const std::string& path) { return send(path, nullptr); }
  // Server-side apply, which writes nothing to etcd if the object is like that already.
  void apply(const std::string& path, const std::string& object);

 private:
  using Handle = std::unique_ptr<void, void (*)(void*)>;

  std::string send(const std::string& path, const std::string* patch);
  Handle take_handle();
  void keep_handle(Handle handle);

  std::string origin_;
  std::mutex mutex_;
  std::vector<Handle> idle_;  // each keeps its connection open, which saves the next request a TLS handshake
};

}  // namespace gb::kubernetes
