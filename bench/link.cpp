// `link SOCKET MICROSECONDS` runs the delaying proxy for python_stores.py. SOCKET is an inherited
// descriptor that is connected to the server. It prints its port, and ends when its input does.
#include <cstdlib>
#include <iostream>
#include <string>

#include "delay_proxy.h"

int main(int, char** argv) {
    const bench::DelayProxy proxy(std::stoi(argv[1]),
                                  std::chrono::microseconds(std::stoi(argv[2])));
    std::cout << proxy.port() << std::endl;
    std::cin.get();
    std::_Exit(0);
}
