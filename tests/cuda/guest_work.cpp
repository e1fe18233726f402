// The guest's commands that compute, and know what the result must be. An allocation's first word is stepped
// on the GPU, and its twin on the host.
//   fill NAME       sets both
//   step NAME       launches one step
//   check NAME      "ok" if the two agree
//   train NAME      steps and checks on a thread of its own, until `stop`, which says whether all went well
//   poll            asks what an idle framework asks: about its context, device and stream
//   play SEED       allocates, trains, rests and frees at random for ever; it answers "round" now and then
#include <atomic>
#include <optional>
#include <random>
#include <thread>

#include "tests/cuda/guest.hpp"

// NOLINTBEGIN(readability-identifier-naming, readability-*-declaration): NVIDIA's names
extern "C" void cuMemsetD32_v2(), cuMemcpyDtoH_v2(), cuModuleLoadData(), cuModuleGetFunction(),
    cuLaunchKernel(), cuIpcGetMemHandle(), cuCtxGetCurrent(), cuCtxSetCurrent(), cuMemAlloc_v2(),
    cuMemFree_v2(), cuCtxGetDevice(), cuDevicePrimaryCtxGetState(), cuStreamIsCapturing(), cuStreamQuery();
// NOLINTEND(readability-identifier-naming, readability-*-declaration)

namespace gb::test {
namespace {

// The first thread of the block does word = word * 31 + 7.
constexpr const char* step_kernel = R"(
.version 7.0
.target sm_75
.address_size 64
.visible .entry step(.param .u64 word) {
  .reg .pred %p;
  .reg .b32 %r<4>;
  .reg .b64 %a;
  mov.u32 %r1, %tid.x;
  mov.u32 %r2, %tid.y;
  mov.u32 %r3, %tid.z;
  or.b32 %r1, %r1, %r2;
  or.b32 %r1, %r1, %r3;
  setp.ne.u32 %p, %r1, 0;
  @%p ret;
  ld.param.u64 %a, [word];
  ld.u32 %r0, [%a];
  mad.lo.u32 %r0, %r0, 31, 7;
  st.u32 [%a], %r0;
  ret;
})";

struct Counter {
  Word address = 0;
  unsigned expected = 0;

  void fill(Word allocation) {
    address = allocation;
    expected = static_cast<unsigned>(getpid()) + static_cast<unsigned>(allocation >> 8U);
    DRIVER(cuMemsetD32_v2, address, expected, Word{1});
  }
  void step() {
    static const Word kernel = [] {
      Word module = 0;
      Word function = 0;
      DRIVER(cuModuleLoadData, &module, step_kernel);
      DRIVER(cuModuleGetFunction, &function, module, "step");
      return function;
    }();
    void* parameter = &address;
    DRIVER(cuLaunchKernel, kernel, 1, 1, 1, 2, 3, 4, 64, nullptr, &parameter, nullptr);
    expected = expected * 31 + 7;
  }
  void verify() const {
    unsigned word = 0;
    DRIVER(cuMemcpyDtoH_v2, &word, address, sizeof word);
    if (word != expected) throw std::runtime_error("the contents have changed");
  }
};

class Training {
 public:
  explicit Training(Counter& counter) {
    Context context = nullptr;
    DRIVER(cuCtxGetCurrent, &context);
    thread_ = std::jthread([this, context, &counter](const std::stop_token& stop) {
      try {
        DRIVER(cuCtxSetCurrent, context);
        for (; !stop.stop_requested(); std::this_thread::sleep_for(std::chrono::microseconds(100))) {
          counter.step();
          counter.verify();
        }
      } catch (const std::exception& error) {
        outcome_ = std::string("error: ") + error.what();
      }
    });
  }
  std::string stop() {
    thread_ = {};
    return outcome_;
  }

 private:
  std::string outcome_ = "ok";
  std::jthread thread_;
};

void poll_as_a_framework() {
  Context context = nullptr;
  DRIVER(cuCtxGetCurrent, &context);
  DRIVER(cuCtxSetCurrent, context);
  Device device = -1;
  DRIVER(cuCtxGetDevice, &device, nullptr);
  unsigned flags = 0;
  int is_active = 0;
  DRIVER(cuDevicePrimaryCtxGetState, device, &flags, &is_active);
  int capture = -1;
  DRIVER(cuStreamIsCapturing, nullptr, &capture);
  DRIVER(cuStreamQuery, nullptr);
  if (device != 0 || is_active != 1 || capture != not_capturing) throw std::runtime_error("a wrong answer");
}

[[noreturn]] void play(Word seed) {
  std::mt19937_64 random(seed);
  for (std::vector<Counter> held;; answer("round")) {
    for (Word blocks = 1 + random() % 3; held.size() < blocks;) {
      Word address = 0;
      const Status status =
          call(find("cuMemAlloc_v2", cuMemAlloc_v2), &address, (2 + random() % 8) * (2U << 20U));
      if (status == out_of_memory) break;
      check(status);
      held.emplace_back().fill(address);
      for (Word left = random() % 40; left != 0; --left, usleep(1000)) held.back().step();
    }
    if (random() % 8 == 0) std::this_thread::sleep_for(std::chrono::seconds(2));
    for (; !held.empty(); held.pop_back()) {
      held.back().verify();
      DRIVER(cuMemFree_v2, held.back().address);
    }
  }
}

}  // namespace

void add_work_commands(Commands& commands) {
  static std::map<std::string, Counter> counters;
  static std::optional<Training> training;
  const auto add = [&](const char* command, void (*act)(const std::string& name)) {
    commands[command] = [act](Arguments& in) {
      act(in.word());
      return "ok";
    };
  };
  add("fill", [](const std::string& name) { counters[name].fill(things.at(name)); });
  add("step", [](const std::string& name) { counters.at(name).step(); });
  add("check", [](const std::string& name) { counters.at(name).verify(); });
  add("train", [](const std::string& name) { training.emplace(counters.at(name)); });
  add("poll", [](const std::string&) { poll_as_a_framework(); });
  add("play", [](const std::string& seed) { play(std::stoull(seed)); });
  add("share", [](const std::string& name) {
    std::array<char, 64> handle{};
    DRIVER(cuIpcGetMemHandle, &handle, things.at(name));
  });
  commands["stop"] = [](Arguments&) { return training ? training->stop() : "error: it is not training"; };
}

}  // namespace gb::test
