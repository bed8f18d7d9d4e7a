// Keeps a store in each place where a program might, saves through it, and returns from main.
#include <neograph/graph/postgres_checkpoint.h>

#include <openssl/ssl.h>
#include <sys/wait.h>
#include <unistd.h>
#include <cstdio>
#include <cstdlib>
#include <string>
#include <thread>

namespace {

using neograph::graph::Checkpoint;
using Store = neograph::graph::PostgresCheckpointStore;

const char* url() { return std::getenv("DATABASE_URL"); }

/// Saves a checkpoint of `thread_id`, and exits unless it is the one that loads.
void use(Store& store, const std::string& thread_id, int step = 0) {
    Checkpoint saved{};
    saved.id = thread_id + "-" + std::to_string(step);
    saved.thread_id = thread_id;
    saved.step = step;
    store.save(saved);
    if (store.load_latest(thread_id).value().id != saved.id) std::_Exit(3);
}

std::shared_ptr<Store> global;

Store& function_static() {
    static Store store(url(), 2);
    return store;
}

Store& one_for_each_thread() {
    thread_local Store store(url(), 2);
    return store;
}

struct Farewell {
    ~Farewell() {
        try {
            if (store) use(*store, "farewell");
        } catch (const neograph::graph::PostgresCheckpointError& error) {
            std::puts(error.what());
        }
    }

    std::shared_ptr<Store> store;
} farewell;

/// Returns the exit status of the parent, and of each worker.
int serve_with_workers() {
    global = std::make_shared<Store>(url(), 2);
    use(*global, "parent");
    for (int worker = 0; worker < 4; ++worker) {
        if (fork() != 0) continue;
        for (int step = 0; step < 20; ++step) use(*global, "worker" + std::to_string(worker), step);
        return 0;
    }
    for (int status = 0; wait(&status) > 0;) {
        if (status != 0) return 4;
    }
    use(*global, "parent", 1);
    return global->reconnect_count() == 0 ? 0 : 5;
}

}  // namespace

int main(int, char** argv) {
    const std::string place = argv[1];
    if (place == "global") {
        global = std::make_shared<Store>(url(), 2);
        use(*global, place);
    } else if (place == "static") {
        use(function_static(), place);
    } else if (place == "thread_local") {
        std::thread([] { use(one_for_each_thread(), "other"); }).join();
        use(one_for_each_thread(), place);
    } else if (place == "destructor") {
        farewell.store = std::make_shared<Store>(url(), 2);
        use(*farewell.store, place);
    } else if (place == "destructor_after_openssl") {
        // As libcurl does. OpenSSL's exit handler then runs before the destructor.
        OPENSSL_init_ssl(0, nullptr);
        farewell.store =
            std::make_shared<Store>(url(), Store::Options{.keys = {std::string(32, 'k')}});
        use(*farewell.store, "keys");
    } else if (place == "fork") {
        return serve_with_workers();
    }
}
