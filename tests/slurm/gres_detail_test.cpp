#include "client/slurm/gres_detail.hpp"

#include <gmock/gmock.h>

#include "client/slurm/job_cgroup.hpp"
#include "proto/model/error.hpp"

namespace gb::slurm {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::ThrowsMessage;

TEST(GresDetail, ShardsAreBytesOfTheCardThatIsNamed) {
  EXPECT_EQ(parse_gres_detail("shard:10737418240(IDX:1)"), (CardShares{{1, 10 * gib}}));
  EXPECT_EQ(parse_gres_detail("shard:a100:4096(IDX:12)"), (CardShares{{12, 4096}}));
}

TEST(GresDetail, NewerReleasesListTheShardsOfEveryCard) {
  EXPECT_EQ(parse_gres_detail("shard:30(0/100,30/100)"), (CardShares{{1, 30}}));
  EXPECT_EQ(parse_gres_detail("shard:a100:130(100/100,0/0,30/100)"), (CardShares{{0, 100}, {2, 30}}));
}

TEST(GresDetail, GpusAreWholeCardsWhateverShardsComeWithThem) {
  EXPECT_EQ(parse_gres_detail("gpu:a100:3(IDX:0-1,3)"),
            (CardShares{{0, whole_card}, {1, whole_card}, {3, whole_card}}));
  EXPECT_EQ(parse_gres_detail("gpu:1(IDX:1),shard:12(5/9,7/9)"), (CardShares{{0, 5}, {1, whole_card}}));
  EXPECT_EQ(parse_gres_detail("shard:7(IDX:1),gpu:1(IDX:1)"), (CardShares{{1, whole_card}}));
}

TEST(GresDetail, OtherResourcesAndEmptySharesGiveNothing) {
  for (const char* text :
       {"", "nic:2(IDX:0,1)", "gpudirect(CNT:1),sharding:4(IDX:0)", "gpu:0(IDX:)", "shard:0(IDX:)"})
    EXPECT_EQ(parse_gres_detail(text), CardShares()) << text;
  EXPECT_EQ(parse_gres_detail("nic:2(IDX:0,1),shard:8(IDX:0),scratch(CNT:9)"), (CardShares{{0, 8}}));
}

TEST(GresDetail, ANodesGpusAreCountedOverAllTheirTypes) {
  EXPECT_EQ(count_gpus("gpu:2,shard:1024M"), 2U);
  EXPECT_EQ(count_gpus("gpu:a100:2(S:0,1),gpu:t4:3(S:0-1),gpudirect:4"), 5U);
  EXPECT_EQ(count_gpus("gpu,gpu:t4"), 2U);
  EXPECT_EQ(count_gpus(""), 0U);
}

TEST(GresDetail, TextThatCannotBeReadIsAnErrorAndNeverAGuess) {
  for (const auto& [text, cause] :
       std::map<std::string, std::string>{{"gpu(CNT:2)", "needs a File"},
                                          {"shard:8", "names no card"},
                                          {"shard:8(IDX:0", "names no card"},
                                          {"shard(IDX:0)", "'shard' is not a number"},
                                          {"shard:8G(IDX:0)", "'8G' is not a number"},
                                          {"shard:99999999999999999999(IDX:0)", "is not a number"},
                                          {"shard:8(IDX:0-1)", "how many shards are on which card"},
                                          {"shard:8(IDX:)", "how many shards are on which card"},
                                          {"shard:8(3/9,4/9)", "do not add up"},
                                          {"shard:8(x/9)", "is not a number"},
                                          {"gpu:1(1/1)", "no list of cards"},
                                          {"gpu:1(IDX:3-1)", "not a range of cards"},
                                          {"gpu:1(IDX:0-4000000000)", "not a range of cards"}}) {
    EXPECT_THAT([&given = text] { parse_gres_detail(given); },
                ThrowsMessage<Error>(AllOf(HasSubstr(text), HasSubstr(cause))));
  }
}

TEST(JobCgroup, IsTheOneAboveAllStepsInEitherVersion) {
  using Paths = std::vector<std::string>;
  EXPECT_EQ(job_cgroup(Paths{"/sys/fs/cgroup/system.slice/slurmstepd.scope/job_42/step_0/slurm"}, 42),
            "/sys/fs/cgroup/system.slice/slurmstepd.scope/job_42");
  EXPECT_EQ(job_cgroup(Paths{"/cg/cpuset/slurm/uid_7/job_42", "/cg/freezer/slurm/uid_7/job_42/step_batch",
                             "/cg/devices/slurm/uid_7/job_42"},
                       42),
            "/cg/freezer/slurm/uid_7/job_42");
  EXPECT_EQ(job_cgroup(Paths{"/cg/system.slice/slurmd.service", "/cg/slurm/job_421/step_0"}, 42), "");
}

}  // namespace
}  // namespace gb::slurm
