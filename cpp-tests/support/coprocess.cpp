#include "support/coprocess.h"

#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>

namespace support {

Coprocess::Coprocess(std::vector<std::string> command) {
    // A socket, unlike a pipe, can be written to without risking SIGPIPE.
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0) {
        throw std::system_error(errno, std::generic_category(), "socketpair");
    }
    std::vector<char*> arguments;
    for (auto& word : command) arguments.push_back(word.data());
    arguments.push_back(nullptr);

    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDIN_FILENO);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
    const int error =
        posix_spawnp(&child_, arguments[0], &actions, nullptr, arguments.data(), environ);
    posix_spawn_file_actions_destroy(&actions);
    close(ends[1]);
    if (error != 0) {
        close(ends[0]);
        throw std::system_error(error, std::generic_category(), "cannot run " + command[0]);
    }
    socket_ = ends[0];
}

Coprocess::~Coprocess() {
    close(socket_);
    waitpid(child_, nullptr, 0);
}

neograph::json Coprocess::ask(const neograph::json& request) {
    const auto moved = [](ssize_t bytes) {
        if (bytes <= 0) throw std::runtime_error("the child process ended without an answer");
        return static_cast<std::size_t>(bytes);
    };
    const std::string line = request.dump() + "\n";
    for (std::size_t sent = 0; sent < line.size();) {
        sent += moved(send(socket_, line.data() + sent, line.size() - sent, MSG_NOSIGNAL));
    }
    std::string reply;
    while (!reply.ends_with('\n')) {
        char buffer[1 << 16];
        reply.append(buffer, moved(recv(socket_, buffer, sizeof buffer, 0)));
    }
    return neograph::json::parse(reply);
}

}  // namespace support
