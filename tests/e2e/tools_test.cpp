// Other people's programs, as Debian ships them.
#include "tests/support/lab.hpp"

namespace gb::test {
namespace {

class Tools : public Lab {
 protected:
  Tools() {
    start_daemon({"--budget", "1G"});
    for (const char* home : {"HOME", "XDG_DATA_HOME", "XDG_CACHE_HOME"}) launch.environment[home] = path("");
  }
  bool works(const Words& command) { return start(command).finish().code == 0; }
  Outcome limited(const Words& command) {
    return start(under({"--limit", "256M", "--device", "auto", "--summary=" + path("summary.json")}, command))
        .finish();
  }
};

TEST_F(Tools, ClinfoSeesItsLimit) {
  if (!works({"clinfo", "-l"})) GTEST_SKIP() << "clinfo is not installed";
  EXPECT_THAT(limited({"clinfo", "--raw"}).out,
              AllOf(testing::ContainsRegex("CL_DEVICE_GLOBAL_MEM_SIZE +268435456\n"),
                    testing::ContainsRegex("CL_DEVICE_MAX_MEM_ALLOC_SIZE +268435456\n")));
}

TEST_F(Tools, HashcatSeesItsLimit) {
  if (!works({"hashcat", "--version"})) GTEST_SKIP() << "hashcat is not installed";
  EXPECT_THAT(limited({"hashcat", "-I"}).out, testing::ContainsRegex("Memory.Total\\.+: 256 MB"));
}

TEST_F(Tools, PyopenclGetsAMemoryErrorAtItsLimitAndGoesOn) {
  if (!works({"/usr/bin/python3", "-c", "import pyopencl"}))
    GTEST_SKIP() << "python3-pyopencl is not installed";
  const Outcome outcome = limited({"/usr/bin/python3", "-c", R"(
import pyopencl as cl
context = cl.Context(cl.get_platforms()[0].get_devices())
buffers = []
try:
    while True:
        buffers.append(cl.Buffer(context, cl.mem_flags.READ_WRITE, 32 << 20))
except cl.MemoryError:
    print(context.devices[0].global_mem_size >> 20, len(buffers))
buffers.clear()
print(cl.Buffer(context, cl.mem_flags.READ_WRITE, 256 << 20).size >> 20)
)"});
  EXPECT_EQ(outcome.out, "256 8\n256\n") << outcome;
  EXPECT_EQ(parse<pb::Summary>(read("summary.json")).peak_bytes(), 256 * mib);
}

}  // namespace
}  // namespace gb::test
