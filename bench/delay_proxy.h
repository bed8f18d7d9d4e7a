// A loopback TCP proxy that adds to the round-trip time and does not limit the bandwidth.
#pragma once

#include <sys/socket.h>

#include <chrono>
#include <thread>
#include <vector>

namespace bench {

class DelayProxy {
public:
    /// Forwards to whatever `connected_socket` is connected to.
    DelayProxy(int connected_socket, std::chrono::microseconds delay);
    /// Waits for the clients to disconnect.
    ~DelayProxy();

    int port() const { return port_; }

private:
    void accept_clients();
    void serve(int client) const;

    sockaddr_storage server_{};
    socklen_t server_size_ = sizeof server_;
    std::chrono::microseconds delay_;
    int listener_ = -1;
    int port_ = 0;
    std::thread acceptor_;
};

}  // namespace bench
