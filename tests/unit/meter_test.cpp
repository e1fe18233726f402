#include "daemon/monitor/meter.hpp"

#include "daemon/core/unmanaged.hpp"
#include "tests/support/lab.hpp"

namespace gb::test {
namespace {

TEST(Unmanaged, IsSubtractedProcessByProcessSoUntouchedBuffersHideNobody) {
  const Unmanaged found =
      subtract({.total = 135, .processes = {{1, 5}, {2, 100}, {3, 25}}}, {{1, 500}, {3, 20}}, true);
  EXPECT_EQ(found.processes, (BytesByPid{{0, 5}, {1, 0}, {2, 100}, {3, 5}}));
  EXPECT_EQ(found.total, 110);
  EXPECT_FALSE(found.is_lower_bound);
}

TEST(Unmanaged, IsALowerBoundWherePidsDoNotMatch) {
  const Unmanaged found = subtract({.total = 130, .processes = {{9001, 30}, {9002, 100}}}, {{1, 40}}, false);
  EXPECT_EQ(found.processes, (BytesByPid{{0, 90}}));
  EXPECT_TRUE(found.is_lower_bound);
}

using DrmMeter = Lab;

TEST_F(DrmMeter, ReadsAmdgpusTotalAndCountsEachClientOnce) {
  const DeviceInfo card{.pci_address = "0000:03:00.0"};
  EXPECT_EQ(open_drm_meter(card, path("")), nullptr);
  const auto client = [&](const std::string& pid, const std::string& fd, const std::string& fdinfo) {
    write("proc/" + pid + "/fdinfo/" + fd, "pos:\t0\ndrm-driver:\tamdgpu\n" + fdinfo);
    std::filesystem::create_directories(path("proc/" + pid + "/fd"));
    std::filesystem::create_symlink("/dev/dri/renderD128", path("proc/" + pid + "/fd/" + fd));
  };
  write("sys/bus/pci/devices/0000:03:00.0/mem_info_vram_used", "104857600\n");
  client("10", "3",
         "drm-pdev:\t0000:03:00.0\ndrm-client-id:\t1\ndrm-memory-vram:\t2048 KiB\ndrm-memory-gtt:\t9 KiB\n");
  client("10", "4", "drm-pdev:\t0000:03:00.0\ndrm-client-id:\t1\ndrm-memory-vram:\t2048 KiB\n");
  client(
      "11", "3",
      "drm-pdev:\t0000:03:00.0\ndrm-client-id:\t2\ndrm-resident-vram:\t5 MiB\ndrm-memory-vram:\t5120 KiB\n");
  client("12", "3", "drm-pdev:\t0000:04:00.0\ndrm-client-id:\t3\ndrm-memory-vram:\t1 KiB\n");
  const Reading reading = open_drm_meter(card, path(""))->read().value_or(Reading{});
  EXPECT_EQ(reading.total, 100 * mib);
  EXPECT_EQ(reading.processes, (BytesByPid{{10, 2 * mib}, {11, 5 * mib}}));
}

}  // namespace
}  // namespace gb::test
