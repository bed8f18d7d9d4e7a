#include "delay_proxy.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <cerrno>
#include <deque>
#include <string>
#include <system_error>

namespace bench {
namespace {

using Clock = std::chrono::steady_clock;

int checked(int result) {
    if (result < 0) throw std::system_error(errno, std::generic_category(), "delay proxy");
    return result;
}

/// Passes each chunk on `delay` after it arrived, and goes on reading meanwhile.
void relay(int from, int to, Clock::duration delay) {
    const int on = 1;
    setsockopt(to, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
    // By default Linux lets a sleep run 50 microseconds over.
    prctl(PR_SET_TIMERSLACK, 1);

    std::deque<std::pair<Clock::time_point, std::string>> held;
    std::vector<char> buffer(1 << 18);
    for (pollfd source{from, POLLIN, 0}; source.fd >= 0 || !held.empty();) {
        if (!held.empty()) {
            const auto& [due, bytes] = held.front();
            const timespec wait{0, std::chrono::nanoseconds(due - Clock::now()).count()};
            if (wait.tv_nsec <= 0) {
                if (send(to, bytes.data(), bytes.size(), MSG_NOSIGNAL) < 0) break;
                held.pop_front();
                continue;
            }
            if (ppoll(&source, 1, &wait, nullptr) <= 0) continue;
        }
        const auto size = recv(from, buffer.data(), buffer.size(), 0);
        if (size > 0) {
            held.emplace_back(Clock::now() + delay, std::string(buffer.data(), size));
        } else {
            source.fd = -1;
        }
    }
    shutdown(to, SHUT_RDWR);
}

}  // namespace

DelayProxy::DelayProxy(int connected_socket, std::chrono::microseconds delay) : delay_(delay) {
    checked(getpeername(connected_socket, reinterpret_cast<sockaddr*>(&server_), &server_size_));
    sockaddr_in address{};
    address.sin_family = AF_INET;
    address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    socklen_t size = sizeof address;
    listener_ = checked(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
    checked(bind(listener_, reinterpret_cast<sockaddr*>(&address), size));
    checked(listen(listener_, SOMAXCONN));
    checked(getsockname(listener_, reinterpret_cast<sockaddr*>(&address), &size));
    port_ = ntohs(address.sin_port);
    acceptor_ = std::thread([this] { accept_clients(); });
}

DelayProxy::~DelayProxy() {
    shutdown(listener_, SHUT_RDWR);
    acceptor_.join();
    close(listener_);
}

void DelayProxy::accept_clients() {
    std::vector<std::jthread> sessions;
    for (int client; (client = accept4(listener_, nullptr, nullptr, SOCK_CLOEXEC)) >= 0;) {
        sessions.emplace_back([this, client] { serve(client); });
    }
}

void DelayProxy::serve(int client) const {
    const int server = socket(server_.ss_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (connect(server, reinterpret_cast<const sockaddr*>(&server_), server_size_) == 0) {
        // Requests take the whole delay, so that a round trip pays for one timer and not two.
        std::jthread replies(relay, server, client, Clock::duration::zero());
        relay(client, server, delay_);
    }
    close(server);
    close(client);
}

}  // namespace bench
