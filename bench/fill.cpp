// `fill STORAGE SHAPE SIZE` saves one thread through the store, for bench/maintenance. It prints
// how many megabytes of state it saved. NEOGRAPH_TEST_POSTGRES_URL names the database.
#include <neograph/graph/postgres_checkpoint.h>

#include <cstdlib>
#include <iostream>

#include "data.h"

namespace bench {
namespace {

using neograph::graph::PostgresCheckpointStore;

constexpr int small_steps = 70;

/// A chat that gains 10 MB at once, after `small_steps` that would let a batch grow.
void sudden_growth(Thread& thread) {
    chat()(thread);
    if (thread.step() != small_steps) return;
    thread.write("messages").push_back(json(thread.prose().text(10'000'000)));
}

std::pair<Shape, int> shape_and_steps(const std::string& name, int size) {
    if (name == "turns") return {chat(), size};
    if (name == "channels") return {rotating(size, 256), 100};
    if (name == "large") return {sudden_growth, small_steps + size};
    throw std::invalid_argument("no shape is named '" + name + "'");
}

void fill(const char* url, const std::string& storage, const std::string& name, int size) {
    PostgresCheckpointStore::Options options;
    if (storage == "compact") options.storage = PostgresCheckpointStore::Storage::Compact;
    PostgresCheckpointStore store(url, options);
    const auto [shape, steps] = shape_and_steps(name, size);
    Thread thread("thread", shape);
    std::size_t bytes = 0;
    for (int step = 0; step < steps; ++step) {
        const Checkpoint& checkpoint = thread.next();
        store.save(checkpoint);
        bytes += checkpoint.channel_values.dump().size();
    }
    std::cout << bytes / 1'000'000 << '\n';
}

}  // namespace
}  // namespace bench

int main(int argc, char** argv) {
    try {
        const char* url = std::getenv("NEOGRAPH_TEST_POSTGRES_URL");
        if (argc != 4 || !url) throw std::invalid_argument("run bench/maintenance --patched");
        bench::fill(url, argv[1], argv[2], std::stoi(argv[3]));
    } catch (const std::exception& error) {
        std::cerr << "fill: " << error.what() << '\n';
        return 1;
    }
}
