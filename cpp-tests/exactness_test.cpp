// What was saved loads byte for byte, or the call throws.
#include <limits>
#include <random>

#include "fixture.h"

namespace tests {

FOR_EACH_STORAGE(Exactness);
FOR_EACH_STORAGE(Size);

TEST_P(Exactness, AwkwardJsonKeepsItsBytesEverywhere) {
    for (const char* text : {R"({"zebra":1,"a":2})", R"("a\u0000b")", R"({"k\u0000":["\u0000"]})",
                             R"("\\u0000")", R"("[^\\ud800-\\udfff]")", "-0.0", "1.0", "1e300",
                             "18446744073709551615", "-9223372036854775808", R"({"a":1,"a":2})",
                             R"("é 😀 \" \\ \n '; --")", "null", "[]", "{}", R"("")"}) {
        SCOPED_TRACE(text);
        const json value = json::parse(text);
        Checkpoint saved = checkpoint("thread", {{"notes", {1, value}}});
        saved.metadata = value;
        writer->save(saved);
        EXPECT_EQ(describe(reader->load_latest("thread")), describe(saved));

        PendingWrite write = pending_write("task", value);
        write.command = value;
        write.sends.push_back(value);
        writer->put_writes("thread", saved.id, write);
        EXPECT_EQ(describe(reader->get_writes("thread", saved.id)), std::vector{describe(write)});
    }
}

TEST_P(Exactness, EveryFieldComesBackFromEveryRead) {
    Checkpoint saved = start_chat("it's a \"thread\" \\ é");
    saved.channel_versions = json::parse(R"({"topic":7,"messages":"anything"})");
    saved.next_nodes = {"b", "a", "b", ""};
    saved.interrupt_phase = CheckpointPhase::NodeInterrupt;
    saved.barrier_state = {{"join", {"left", "right"}}, {"empty", {}}};
    saved.step = std::numeric_limits<std::int64_t>::max();
    saved.timestamp = std::numeric_limits<std::int64_t>::min();
    saved.schema_version = 3;
    writer->save(saved);

    EXPECT_EQ(describe(reader->load_latest(saved.thread_id)), describe(saved));
    EXPECT_EQ(describe(reader->load_by_id(saved.id)), describe(saved));
    EXPECT_EQ(describe(reader->list(saved.thread_id)), std::vector{describe(saved)});
}

TEST_P(Exactness, StatesThatTheEngineWouldNotMakeComeBack) {
    for (
        const char* text :
        {R"({"extra":[1],"channels":{"z":{"version":2,"value":1,"more":true},"a":{"value":2,"version":1}}})",
         R"({"channels":{"unversioned":{"value":1},"valueless":{"version":3},"bare":4}})",
         R"({"channels":{"top":{"value":1,"version":18446744073709551615}},"global_version":-1})",
         R"({"channels":{"a\u0000b":{"value":1,"version":1},"a":{"value":2,"version":1}}})",
         R"({"channels":[1,2]})", R"({"plain":"object"})", "[1,2]", "null"}) {
        Checkpoint saved = checkpoint("thread", {});
        saved.channel_values = json::parse(text);
        writer->save(saved);
        EXPECT_EQ(describe(reader->load_latest("thread")), describe(saved));
    }
}

TEST_P(Exactness, JsonThatCannotBeWrittenIsRefusedByName) {
    for (const json& value : {json(std::numeric_limits<double>::quiet_NaN()),
                              json(std::numeric_limits<double>::infinity()), json("caf\xC3")}) {
        const Checkpoint in_channel =
            checkpoint("thread", {{"fine", {1, 1}}, {"score", {2, value}}});
        EXPECT_TRUE(fails_with(Kind::InvalidInput, "score", [&] { writer->save(in_channel); }));

        Checkpoint in_metadata = start_chat("thread");
        in_metadata.metadata["note"] = value;
        EXPECT_TRUE(fails_with(Kind::InvalidInput, "metadata", [&] { writer->save(in_metadata); }));

        EXPECT_TRUE(fails_with(Kind::InvalidInput, "writes", [&] {
            writer->put_writes("thread", "parent", pending_write("task", value));
        }));
    }
    EXPECT_FALSE(reader->load_latest("thread"));
    EXPECT_TRUE(reader->get_writes("thread", "parent").empty());
    EXPECT_EQ(reader->blob_count(), 0u);
}

TEST_P(Exactness, LatestMeansLastSaved) {
    const Checkpoint first = start_chat("thread");
    Checkpoint second = add_turn(first);
    second.timestamp = first.timestamp - 60'000;
    second.step = 0;
    writer->save(first);
    writer->save(second);

    EXPECT_EQ(describe(reader->load_latest("thread")), describe(second));
    EXPECT_EQ(describe(reader->list("thread")), describe(std::vector{second, first}));
}

TEST_P(Exactness, AMissingValueRowIsAnErrorThatNamesIt) {
    const Checkpoint saved = start_chat("thread");
    writer->save(saved);
    // Compact storage keeps the whole state in one row, which has no channel.
    sql.run("DELETE FROM neograph_checkpoint_blobs WHERE channel IN ('topic', '')");
    const std::string name = GetParam() == Storage::Compact ? saved.id : "topic";

    EXPECT_TRUE(fails_with(Kind::Corrupt, name, [&] { reader->load_latest("thread"); }));
    EXPECT_TRUE(fails_with(Kind::Corrupt, name, [&] { reader->load_by_id(saved.id); }));
    EXPECT_TRUE(fails_with(Kind::Corrupt, name, [&] { writer->list("thread"); }));
}

TEST_P(Exactness, ALongThreadIdWorksOrIsRefusedWithTheLimit) {
    std::mt19937 random(1);
    std::string id;
    while (id.size() < 4096) id += static_cast<char>('!' + random() % 90);
    EXPECT_TRUE(fails_with(Kind::InvalidInput, "limit", [&] { writer->save(start_chat(id)); }));
    EXPECT_EQ(reader->blob_count(), 0u);

    const Checkpoint saved = start_chat(id.substr(0, 2048));
    writer->save(saved);
    EXPECT_EQ(describe(reader->load_latest(saved.thread_id)), describe(saved));
}

TEST_P(Size, TheTenthAndLastOf1500AppendsAreExact) {
    json numbers = json::array();
    Checkpoint last = checkpoint("thread", {});
    Checkpoint tenth{};
    for (int save = 1; save <= 1500; ++save) {
        numbers.push_back(json("item " + std::to_string(save)));
        last = child_of(last, "numbers", numbers);
        writer->save(last);
        if (save == 10) tenth = last;
    }
    EXPECT_EQ(describe(reader->load_by_id(tenth.id)), describe(tenth));
    EXPECT_EQ(describe(reader->load_latest("thread")), describe(last));
}

TEST_P(Size, AValueOf100MegabytesIsExact) {
    std::string text;
    while (text.size() < 100'000'000) text += "line " + std::to_string(text.size()) + "\n";
    writer->save(checkpoint("thread", {{"document", {1, text}}}));

    const auto loaded = reader->load_latest("thread");
    ASSERT_TRUE(loaded);
    EXPECT_TRUE(loaded->channel_values["channels"]["document"]["value"].get<std::string>() == text);
}

}  // namespace tests
