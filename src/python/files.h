// Python's files as C++ streams.
#pragma once

#include <streambuf>
#include <string>

#include "gil.h"

namespace neograph_pg_python {

/// Calls `write(bytes)` or `read() -> bytes` on any thread. The callable must outlive it.
class FileBuffer final : public std::streambuf {
public:
    explicit FileBuffer(pybind11::handle callable) : callable_(callable) {}

private:
    std::streamsize xsputn(const char* text, std::streamsize size) override {
        const WithGil gil;
        if (!gil) return 0;
        callable_(pybind11::bytes(text, size));
        return size;
    }

    int_type underflow() override {
        const WithGil gil;
        if (!gil) throw std::runtime_error("the interpreter is exiting");
        chunk_ = callable_().cast<std::string>();
        setg(chunk_.data(), chunk_.data(), chunk_.data() + chunk_.size());
        return chunk_.empty() ? traits_type::eof() : traits_type::to_int_type(chunk_[0]);
    }

    pybind11::handle callable_;
    std::string chunk_;
};

}  // namespace neograph_pg_python
