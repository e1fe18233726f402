#include "client/kubernetes/kubelet_plugin.hpp"

#include <grpcpp/resource_quota.h>
#include <grpcpp/security/server_credentials.h>
#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>

#include "client/kubernetes/dra.grpc.pb.h"
#include "client/kubernetes/names.hpp"
#include "client/kubernetes/registration.grpc.pb.h"
#include "proto/model/text.hpp"
#include "proto/system/diagnostics.hpp"

namespace gb::kubernetes {
namespace {

namespace dra = k8s::io::kubelet::pkg::apis::dra::v1;
namespace registration = pluginregistration;

constexpr const char* plugin_socket = "/var/lib/kubelet/plugins_registry/gpubudget.sock";
// Each call has a thread. The kubelet makes one for each pod that starts or ends, and repeats one that is
// turned away.
constexpr int max_threads = 128;
constexpr int max_request_bytes = 1 << 20;

ClaimId id_of(const dra::Claims::Claim& claim) {
  return {.claim_namespace = claim.claim_namespace(), .name = claim.name(), .uid = claim.uid()};
}

// Logs a failure, and returns the text for the kubelet, which shows it as an event of the pod.
std::string report_failure(const char* action, const ClaimId& id, const std::exception& error) {
  std::string text;
  for (const std::string_view line : split(error.what(), '\n'))  // a refusal has several
    text += (text.empty() ? "" : "; ") + printable(trim(line));
  say(std::string("cannot ") + action + " the claim " + printable(id.claim_namespace + "/" + id.name) + ": " +
      text);
  return text;
}

class RegistrationService final : public registration::Registration::Service {
 public:
  explicit RegistrationService(std::function<void()> on_registered)
      : on_registered_(std::move(on_registered)) {}

  grpc::Status GetInfo(grpc::ServerContext* /*call*/, const registration::Nothing* /*request*/,
                       registration::Info* info) override {
    info->set_type("DRAPlugin");
    info->set_name(driver_name);
    info->add_services("v1.DRAPlugin");
    return grpc::Status::OK;
  }

  grpc::Status NotifyRegistrationStatus(grpc::ServerContext* /*call*/, const registration::Outcome* outcome,
                                        registration::Nothing* /*reply*/) override {
    if (outcome->is_registered()) {
      say("registered with the kubelet");
      on_registered_();
    } else {
      say("the kubelet rejects this driver: " + printable(outcome->error()));
    }
    return grpc::Status::OK;
  }

 private:
  std::function<void()> on_registered_;
};

class DraService final : public dra::DRAPlugin::Service {
 public:
  explicit DraService(ClaimJobs& jobs) : jobs_(&jobs) {}

  grpc::Status NodePrepareResources(grpc::ServerContext* call, const dra::Claims* request,
                                    dra::PreparedClaims* reply) override {
    for (const dra::Claims::Claim& claim : request->claims()) {
      dra::PreparedClaims::Outcome& outcome = (*reply->mutable_by_uid())[claim.uid()];
      try {
        for (const PreparedShare& share : jobs_->prepare(id_of(claim), [&] { return call->IsCancelled(); }))
          describe(share, *outcome.add_devices());
      } catch (const std::exception& error) {
        outcome.set_error(report_failure("prepare", id_of(claim), error));
      }
    }
    return grpc::Status::OK;
  }

  grpc::Status NodeUnprepareResources(grpc::ServerContext* /*call*/, const dra::Claims* request,
                                      dra::UnpreparedClaims* reply) override {
    for (const dra::Claims::Claim& claim : request->claims()) {
      dra::UnpreparedClaims::Outcome& outcome = (*reply->mutable_by_uid())[claim.uid()];
      try {
        jobs_->unprepare(id_of(claim));
      } catch (const std::exception& error) {
        outcome.set_error(report_failure("unprepare", id_of(claim), error));
      }
    }
    return grpc::Status::OK;
  }

 private:
  void describe(const PreparedShare& prepared, dra::PreparedClaims::Device& device) const {
    device.add_requests(prepared.share.request);
    device.set_pool(jobs_->node());
    device.set_name(prepared.share.device);
    for (const std::string& id : prepared.cdi_ids) device.add_cdi_ids(id);
    if (!prepared.share.id.empty()) device.set_share_id(prepared.share.id);
  }

  ClaimJobs* jobs_;
};

}  // namespace

// gRPC removes a socket that an earlier driver left behind, and its own when it shuts down.
KubeletPlugin::KubeletPlugin(ClaimJobs& jobs, std::function<void()> on_registered)
    : registration_(std::make_unique<RegistrationService>(std::move(on_registered))),
      dra_(std::make_unique<DraService>(jobs)) {
  server_ = grpc::ServerBuilder()
                .AddListeningPort(std::string("unix:") + plugin_socket, grpc::InsecureServerCredentials())
                .SetResourceQuota(grpc::ResourceQuota().SetMaxThreads(max_threads))
                .SetMaxReceiveMessageSize(max_request_bytes)
                .RegisterService(registration_.get())
                .RegisterService(dra_.get())
                .BuildAndStart();
  if (!server_) throw Error(Cause::failed, std::string("cannot listen on ") + plugin_socket);
}

KubeletPlugin::~KubeletPlugin() {
  server_->Shutdown(std::chrono::system_clock::now() + std::chrono::seconds(1));
}

}  // namespace gb::kubernetes
