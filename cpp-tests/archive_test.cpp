// sweep_archive, through the class. The Python tests sweep the archives of real chats.
#include <filesystem>
#include <fstream>

#include "tasks.h"

namespace tests {

class Archive : public StoreTest {
protected:
    void SetUp() override {
        folder = testing::TempDir() + "archive-XXXXXX";
        ASSERT_TRUE(mkdtemp(folder.data()));
    }
    void TearDown() override { std::filesystem::remove_all(folder); }

    /// Writes a file with as much of a record's header as a sweep looks at, and gives its name.
    std::string add_record(char digit) {
        const std::string name(64, digit);
        std::ofstream(folder + "/" + name)
            << std::string(8, '\0') << "sp.native.local-custody.archive.v3" << std::string(24, '\0')
            << "graph-";
        return name;
    }
    bool has(const std::string& name) { return std::filesystem::exists(folder + "/" + name); }

    std::string folder;
};

TEST_F(Archive, ASweepRemovesTheRecordsThatNothingNames) {
    using namespace std::chrono_literals;
    const auto store = open({.pool_size = 1, .timeout = 2s});
    const std::string named = add_record('a'), unnamed = add_record('b');
    EXPECT_TRUE(fails_with(Kind::InvalidInput, "names none",
                           [&] { store->sweep_archive({.folder = folder, .dry_run = true}); }));

    store->save(checkpoint("chat", {{"reference", {1, json("spna3:" + named)}}}));
    const auto young = store->sweep_archive({.folder = folder, .dry_run = true});
    EXPECT_EQ(std::tuple(young.removed, young.named, young.recent), std::tuple(0u, 1u, 1u));

    const auto swept = finish(store->sweep_archive_async({.folder = folder, .older_than = 0s}));
    EXPECT_EQ(std::tuple(swept.removed, swept.bytes, swept.named), std::tuple(1u, 72u, 1u));
    EXPECT_TRUE(has(named));
    EXPECT_FALSE(has(unnamed));
}

}  // namespace tests
