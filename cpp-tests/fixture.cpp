#include "fixture.h"

#include <atomic>
#include <thread>

namespace tests {
namespace {

std::int64_t next_timestamp() {
    static std::atomic<std::int64_t> last =
        std::chrono::system_clock::now().time_since_epoch() / 1ms;
    return ++last;
}

void put_channel(Checkpoint& checkpoint, const std::string& name, const Channel& channel) {
    checkpoint.channel_values["channels"][name] =
        json{{"value", channel.value}, {"version", channel.version}};
    if (channel.version > checkpoint.channel_values["global_version"].get<std::uint64_t>()) {
        checkpoint.channel_values["global_version"] = json(channel.version);
    }
}

std::string join(const auto& words) { return json(std::vector(words.begin(), words.end())).dump(); }

}  // namespace

std::string setting(const char* name) {
    const char* value = std::getenv(name);
    if (!value) throw std::runtime_error(std::string(name) + " is not set: run scripts/test");
    return value;
}

std::string StoreTest::run_program(const std::string& command) {
    setenv("DATABASE_URL", database.conninfo().c_str(), 1);
    FILE* pipe = popen((command + " 2>&1").c_str(), "r");
    if (!pipe) throw std::runtime_error("cannot run " + command);
    std::string output;
    for (int byte; (byte = std::fgetc(pipe)) != EOF;) output += static_cast<char>(byte);
    EXPECT_EQ(pclose(pipe), 0) << command << '\n' << output;
    return output;
}

void StoreTest::block() {
    sql.run(
        "BEGIN; LOCK neograph_checkpoints, neograph_checkpoint_blobs, neograph_checkpoint_writes");
}

bool StoreTest::blocked() {
    return database.admin().number(
               "SELECT count(*) FROM pg_stat_activity WHERE wait_event_type = 'Lock' AND datname "
               "= " +
               sql.quote(database.name())) > 0;
}

Checkpoint checkpoint(const std::string& thread_id,
                      const std::map<std::string, Channel>& channels) {
    Checkpoint made{};
    made.id = Checkpoint::generate_id();
    made.thread_id = thread_id;
    made.current_node = "agent";
    made.next_nodes = {"tools"};
    made.metadata = json::object();
    made.timestamp = next_timestamp();
    made.channel_values = json::parse(R"({"channels": {}, "global_version": 0})");
    for (const auto& [name, channel] : channels) put_channel(made, name, channel);
    return made;
}

Checkpoint child_of(const Checkpoint& parent, const std::string& channel, const json& value) {
    Checkpoint child = checkpoint(parent.thread_id, {});
    child.parent_id = parent.id;
    child.step = parent.step + 1;
    child.channel_values = parent.channel_values;
    const auto version = parent.channel_values["global_version"].get<std::uint64_t>() + 1;
    put_channel(child, channel, {version, value});
    return child;
}

Checkpoint start_chat(const std::string& thread_id) {
    return add_turn(
        checkpoint(thread_id, {{"topic", {1, "tides"}}, {"messages", {0, json::array()}}}),
        "hello");
}

Checkpoint add_turn(const Checkpoint& parent, const std::string& text) {
    // A copy, where moving the view would let push_back change the parent.
    const json view = parent.channel_values["channels"]["messages"]["value"];
    json messages = view;
    // Long enough to be worth a delta, with its keys in JSONB's order.
    messages.push_back(json{{"turn", parent.step}, {"content", text + std::string(300, '.')}});
    return child_of(parent, "messages", messages);
}

PendingWrite pending_write(const std::string& task_id, const json& value) {
    PendingWrite write{task_id, "s1:" + task_id, "agent", json::array(),
                       json(),  json::array(),   1,       2};
    write.writes.push_back(json{{"value", value}, {"channel", "notes"}});
    return write;
}

std::string describe(const std::optional<Checkpoint>& cp) {
    if (!cp) return "no checkpoint";
    std::ostringstream text;
    text << "id " << cp->id << "\nthread " << cp->thread_id << "\nparent " << cp->parent_id
         << "\nvalues " << cp->channel_values << "\nversions " << cp->channel_versions << "\nnode "
         << cp->current_node << "\nnext " << join(cp->next_nodes) << "\nphase "
         << to_string(cp->interrupt_phase) << "\nmetadata " << cp->metadata << "\nstep " << cp->step
         << "\ntimestamp " << cp->timestamp << "\nschema " << cp->schema_version;
    for (const auto& [name, arrived] : cp->barrier_state)
        text << "\nbarrier " << name << join(arrived);
    return text.str();
}

std::string describe(const PendingWrite& write) {
    return json::array({write.task_id, write.task_path, write.node_name, write.writes,
                        write.command, write.sends, write.step, write.timestamp})
        .dump();
}

std::map<std::string, std::string> values_of(const std::optional<Checkpoint>& checkpoint) {
    if (!checkpoint) return {};
    std::map<std::string, std::string> values{{"(id)", checkpoint->id}};
    for (const auto& [name, channel] : checkpoint->channel_values["channels"].items()) {
        values[name] = channel["value"].dump();
    }
    return values;
}

testing::AssertionResult fails_with(Kind kind, const std::string& words,
                                    const std::function<void()>& call) {
    try {
        call();
    } catch (const Error& error) {
        if (error.kind() == kind && std::string(error.what()).find(words) != std::string::npos) {
            return testing::AssertionSuccess();
        }
        return testing::AssertionFailure()
               << "it threw kind " << static_cast<int>(error.kind()) << ": " << error.what();
    }
    return testing::AssertionFailure() << "it did not throw";
}

bool eventually(const std::function<bool()>& condition) {
    const auto deadline = std::chrono::steady_clock::now() + 20s;
    while (!condition()) {
        if (std::chrono::steady_clock::now() > deadline) return false;
        std::this_thread::sleep_for(1ms);
    }
    return true;
}

}  // namespace tests
