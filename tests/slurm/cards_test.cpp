#include "client/slurm/cards.hpp"

#include <gmock/gmock.h>

#include <filesystem>
#include <fstream>

#include "proto/model/error.hpp"

namespace gb::slurm {
namespace {

namespace fs = std::filesystem;

auto fails_with(const std::string& text) {
  return testing::ThrowsMessage<Error>(testing::HasSubstr(text));
}

// A machine whose /proc and /sys are in a scratch folder. Device N offers N + 1 GiB.
class SlurmCards : public testing::Test {
 protected:
  void SetUp() override { ASSERT_NE(mkdtemp(root.data()), nullptr); }
  void TearDown() override { fs::remove_all(root); }

  DeviceInfo& add(std::uint32_t vendor_id) {
    const auto index = static_cast<DeviceIndex>(devices.size());
    offer.push_back({index, (index + 1) * gib});
    return devices.emplace_back(DeviceInfo{.index = index,
                                           .name = "Card",
                                           .pci_address = "0000:0" + std::to_string(index) + ":00.0",
                                           .vendor_id = vendor_id});
  }
  void add_nvidia(int minor) {
    const std::string folder = root + "/proc/driver/nvidia/gpus/" + add(nvidia_vendor_id).pci_address;
    fs::create_directories(folder);
    std::ofstream(folder + "/information") << "Model: \t Card\nDevice Minor: \t " << minor << "\n";
  }
  void add_amd(int minor) {
    const std::string folder = root + "/sys/bus/pci/devices/" + add(amd_vendor_id).pci_address + "/drm/";
    fs::create_directories(folder + "card0");
    fs::create_directories(folder + "renderD" + std::to_string(minor));
  }
  [[nodiscard]] std::vector<Card> cards() const { return slurm_cards(devices, offer, root); }

  std::string root = "/tmp/gpubudget-test-XXXXXX";
  std::vector<DeviceInfo> devices;
  std::vector<message::Offer::Device> offer;
};

TEST_F(SlurmCards, AreListedInTheOrderOfTheirDeviceFilesWithoutTheCpu) {
  add_nvidia(10);
  add_nvidia(9);
  add_amd(128);
  add(0).type = DeviceType::cpu;
  EXPECT_EQ(gres_conf("gpu[01-02]", cards()),
            "# In slurm.conf: NodeName=gpu[01-02] Gres=gpu:3,shard:6144M\n"
            "NodeName=gpu[01-02] AutoDetect=off Name=gpu File=/dev/dri/renderD128\n"
            "NodeName=gpu[01-02] AutoDetect=off Name=gpu File=/dev/nvidia9\n"
            "NodeName=gpu[01-02] AutoDetect=off Name=gpu File=/dev/nvidia10\n"
            "NodeName=gpu[01-02] AutoDetect=off Name=shard File=/dev/dri/renderD128 Count=3072M\n"
            "NodeName=gpu[01-02] AutoDetect=off Name=shard File=/dev/nvidia9 Count=2048M\n"
            "NodeName=gpu[01-02] AutoDetect=off Name=shard File=/dev/nvidia10 Count=1024M\n");
}

TEST_F(SlurmCards, ADeviceWithNoFileOfItsOwnIsAnError) {
  const auto list = [&] { (void)cards(); };
  add_nvidia(0);
  DeviceInfo& second = add(nvidia_vendor_id);
  EXPECT_THAT(list, fails_with("device 1 (Card): the kernel lists no device file for 0000:01:00.0"));
  second.pci_address = "";
  EXPECT_THAT(list, fails_with("no PCI address"));
  second.pci_address = devices[0].pci_address;
  EXPECT_THAT(list, fails_with("/dev/nvidia0 through two drivers"));
  second.name = "Card MIG 1g.10gb";
  EXPECT_THAT(list, fails_with("it is a MIG device"));
}

TEST_F(SlurmCards, NoLinesArePrintedThatSlurmWouldMisread) {
  EXPECT_THAT([&] { gres_conf("node", cards()); }, fails_with("manages no GPU"));
  add_nvidia(0);
  for (const char* name : {"", "two words", "node\nName=gpu", "node#"})
    EXPECT_THAT([&] { gres_conf(name, cards()); }, fails_with("is not a node's name"));
  offer[0].bytes = 0;
  EXPECT_THAT([&] { gres_conf("node", cards()); }, fails_with("nothing to allot on /dev/nvidia0"));
}

TEST_F(SlurmCards, AShareIsAllottedOnTheDeviceThatSlurmsIndexMeans) {
  add_nvidia(1);
  add_nvidia(0);
  EXPECT_EQ(allotments_for({{0, 100 * mib}, {1, whole_card}}, cards()),
            (std::vector<Allotment>{{1, 100 * mib, 100 * mib}, {0, gib, gib}}));
  const auto allot = [&](std::size_t card, Bytes share) {
    return [=, this] { allotments_for({{card, share}}, cards()); };
  };
  EXPECT_THAT(allot(2, gib), fails_with("Slurm chose card 2, and the daemon manages 2 in all"));
  EXPECT_THAT(allot(1, 2 * gib),
              fails_with("2.0 GiB of /dev/nvidia1, of which the daemon can allot 1.0 GiB"));
  EXPECT_THAT(allot(0, 4), fails_with("A shard is one byte"));
}

TEST_F(SlurmCards, VisibleDevicesCountTheCardsThatATaskMayOpen) {
  add_nvidia(2);
  add_nvidia(0);
  add_nvidia(1);
  const std::vector<Card> all = cards();
  EXPECT_EQ(devices_meant_by("0,2", all), DeviceSet::only(1) | DeviceSet::only(0));
  EXPECT_EQ(devices_meant_by("0", std::span(all).subspan(1, 1)), DeviceSet::only(2));
  for (const char* other : {"", "NoDevFiles", "0,3", "-1", "GPU-a0a0"})
    EXPECT_TRUE(devices_meant_by(other, all).empty()) << other;
}

}  // namespace
}  // namespace gb::slurm
