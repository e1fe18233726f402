// The gRPC server that the kubelet calls: registration and DRA, on one socket.
#pragma once

#include "client/kubernetes/claim_jobs.hpp"

namespace grpc {
class Server;
class Service;
}  // namespace grpc

namespace gb::kubernetes {

class KubeletPlugin {
 public:
  // It serves on threads of its own from now on, and calls `on_registered` on one of them.
  KubeletPlugin(ClaimJobs& jobs, std::function<void()> on_registered);
  // Removes the socket, by which the kubelet knows that the driver has gone. Jobs stay open.
  ~KubeletPlugin();

 private:
  std::unique_ptr<grpc::Service> registration_;
  std::unique_ptr<grpc::Service> dra_;
  std::unique_ptr<grpc::Server> server_;
};

}  // namespace gb::kubernetes
