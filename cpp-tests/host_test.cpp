// NeoGraph's own tests of its store, run on this one. HostCases.cmake cuts them from the pinned
// release. Only the fixture is ours: it gives each case a database, where theirs could skip.
#include "fixture.h"
#include "host_includes.inc"

namespace {

std::string current_conninfo;

const char* pg_url() { return current_conninfo.c_str(); }

#include "host_helpers.inc"

class PostgresCheckpointTest : public testing::Test {
protected:
    PostgresCheckpointTest() {
        current_conninfo = database_.conninfo();
        store = std::make_unique<PostgresCheckpointStore>(pg_url());
    }

    void TearDown() override { EXPECT_FALSE(IsSkipped()); }

private:
    support::ScratchDatabase database_{tests::setting("NEOGRAPH_TEST_POSTGRES_URL")};

protected:
    std::unique_ptr<PostgresCheckpointStore> store;
};

}  // namespace

#include "host_cases.inc"

TEST(HostCases, AllThirtyOneAreBuilt) {
    const auto& all = *testing::UnitTest::GetInstance();
    int cases = 0;
    for (int i = 0; i < all.total_test_suite_count(); ++i) {
        const auto& suite = *all.GetTestSuite(i);
        if (suite.name() == std::string("PostgresCheckpointTest")) cases = suite.total_test_count();
    }
    EXPECT_EQ(cases, 31);
}
