#include "client/kubernetes/api_client.hpp"

#include <curl/curl.h>

#include <array>
#include <nlohmann/json.hpp>

#include "client/kubernetes/names.hpp"
#include "proto/model/error.hpp"
#include "proto/model/text.hpp"
#include "proto/system/environment.hpp"
#include "proto/system/handles.hpp"

namespace gb::kubernetes {
namespace {

constexpr const char* account_directory = "/var/run/secrets/kubernetes.io/serviceaccount";
constexpr long request_timeout_seconds = 10;
constexpr std::size_t max_answer_bytes = std::size_t{4} << 20U;
constexpr std::size_t max_idle_handles = 2;

// The kubelet replaces the token before it expires, so it is read for each request.
std::string authorization_header() {
  constexpr std::size_t max_token_bytes = 65536;
  const std::string path = path_in(account_directory, "token");
  const std::optional<std::string> token = read_file(path, max_token_bytes);
  if (!token) throw_errno("cannot read " + path);
  return "Authorization: Bearer " + std::string(trim(*token));
}

// Returning less than it was given makes libcurl fail the request with CURLE_WRITE_ERROR.
std::size_t append_to_answer(char* data, std::size_t /*one*/, std::size_t size, void* context) noexcept try {
  std::string& answer = *static_cast<std::string*>(context);
  if (answer.size() + size > max_answer_bytes) return 0;
  answer.append(data, size);
  return size;
} catch (const std::bad_alloc&) {
  return 0;
}

// The server explains a failure in a Status object. A proxy in front of it may send anything.
std::string explanation_in(const std::string& answer) {
  constexpr std::size_t max_explanation_bytes = 1024;
  const auto status = nlohmann::json::parse(answer, nullptr, false);
  const bool has_message = status.contains("message") && status["message"].is_string();
  return printable((has_message ? status.value("message", "") : answer).substr(0, max_explanation_bytes));
}

}  // namespace

ApiClient::ApiClient() {
  const std::string host = environment("KUBERNETES_SERVICE_HOST");
  const std::string port = environment("KUBERNETES_SERVICE_PORT");
  if (host.empty() || port.empty()) {
    throw Error(Cause::bad_config,
                "this program runs in a pod, where $KUBERNETES_SERVICE_HOST and $KUBERNETES_SERVICE_PORT "
                "say where the API server is");
  }
  const bool is_ipv6 = host.find(':') != std::string::npos;
  origin_ = "https://" + (is_ipv6 ? "[" + host + "]" : host) + ":" + port;
  if (curl_global_init(CURL_GLOBAL_DEFAULT) != CURLE_OK) throw Error(Cause::failed, "cannot start libcurl");
}

void ApiClient::apply(const std::string& path, const std::string& object) {
  send(path + "?force=true&fieldManager=" + driver_name, &object);
}

ApiClient::Handle ApiClient::take_handle() {
  if (const std::scoped_lock lock(mutex_); !idle_.empty()) {
    Handle handle = std::move(idle_.back());
    idle_.pop_back();
    return handle;
  }
  Handle handle(curl_easy_init(), curl_easy_cleanup);
  if (!handle) throw std::bad_alloc();
  return handle;
}

void ApiClient::keep_handle(Handle handle) {
  curl_easy_reset(handle.get());
  const std::scoped_lock lock(mutex_);
  if (idle_.size() < max_idle_handles) idle_.push_back(std::move(handle));
}

std::string ApiClient::send(const std::string& path, const std::string* patch) {
  const std::unique_ptr<curl_slist, void (*)(curl_slist*)> headers(
      curl_slist_append(nullptr, authorization_header().c_str()), curl_slist_free_all);
  if (!headers || (patch != nullptr &&
                   curl_slist_append(headers.get(), "Content-Type: application/apply-patch+yaml") == nullptr))
    throw std::bad_alloc();

  std::string answer;
  std::array<char, CURL_ERROR_SIZE> detail{};
  Handle handle = take_handle();
  const auto set = [&](CURLoption option, auto value) {
    if (const CURLcode code = curl_easy_setopt(handle.get(), option, value); code != CURLE_OK)
      throw Error(Cause::failed, std::string("libcurl rejects an option: ") + curl_easy_strerror(code));
  };
  set(CURLOPT_URL, (origin_ + path).c_str());
  set(CURLOPT_CAINFO, path_in(account_directory, "ca.crt").c_str());
  set(CURLOPT_USERAGENT, "gpubudget/" GPUBUDGET_VERSION);
  set(CURLOPT_HTTPHEADER, headers.get());
  set(CURLOPT_NOSIGNAL, 1L);
  set(CURLOPT_TIMEOUT, request_timeout_seconds);
  set(CURLOPT_ERRORBUFFER, detail.data());
  set(CURLOPT_WRITEFUNCTION, &append_to_answer);
  set(CURLOPT_WRITEDATA, &answer);
  if (patch != nullptr) {
    set(CURLOPT_CUSTOMREQUEST, "PATCH");
    set(CURLOPT_POSTFIELDS, patch->c_str());
  }

  const CURLcode code = curl_easy_perform(handle.get());
  if (code == CURLE_WRITE_ERROR) throw Error(Cause::failed, "the API server's answer is larger than 4 MiB");
  if (code != CURLE_OK) {
    throw Error(Cause::failed, "cannot reach the API server at " + origin_ + ": " +
                                   printable(detail[0] != '\0' ? detail.data() : curl_easy_strerror(code)));
  }
  long status = 0;
  curl_easy_getinfo(handle.get(), CURLINFO_RESPONSE_CODE, &status);
  keep_handle(std::move(handle));
  if (status / 100 == 2) return answer;
  throw Error(Cause::failed,
              "the API server answers " + std::to_string(status) + ": " + explanation_in(answer));
}

}  // namespace gb::kubernetes
