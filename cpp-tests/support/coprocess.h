// A child process that answers each line of JSON on its input with one on its output.
#pragma once

#include <neograph/json.h>

#include <sys/types.h>
#include <string>
#include <vector>

namespace support {

class Coprocess {
public:
    explicit Coprocess(std::vector<std::string> command);
    ~Coprocess();

    Coprocess(const Coprocess&) = delete;
    Coprocess& operator=(const Coprocess&) = delete;

    /// Throws if the child has ended. Its standard error, which is ours, says why.
    neograph::json ask(const neograph::json& request);

private:
    int socket_ = -1;
    pid_t child_ = -1;
};

}  // namespace support
