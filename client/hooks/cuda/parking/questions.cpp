#include "client/hooks/cuda/parking/questions.hpp"

namespace gb::hooks::cuda {

Question question_named(std::string_view function) {
  const std::string_view name = function.substr(0, function.find('_'));
  if (name == "cuStreamQuery" || name == "cuEventQuery") return Question::is_finished;
  if (name == "cuStreamIsCapturing") return Question::is_capturing;
  // None of these has more parameters than Arguments holds.
  const bool is_of_host_state = name == "cuCtxGetCurrent" || name == "cuCtxSetCurrent" ||
                                name == "cuCtxGetDevice" || name == "cuDevicePrimaryCtxGetState" ||
                                name == "cuDeviceGetCount" || name == "cuDeviceGetAttribute";
  return is_of_host_state ? Question::of_host_state : Question::none;
}

Status answer(Question question, void* function, const Arguments& arguments) {
  if (question == Question::of_host_state)
    return reinterpret_cast<Status (*)(void*, void*, void*)>(function)(arguments[0], arguments[1],
                                                                       arguments[2]);
  if (question == Question::is_capturing) {
    constexpr Status invalid_value = 1;
    if (arguments[1] == nullptr) return invalid_value;
    *static_cast<int*>(arguments[1]) = not_capturing;
  }
  return success;
}

}  // namespace gb::hooks::cuda
