// Seeded states that change as users' states do.
#pragma once

#include <neograph/graph/checkpoint.h>

#include <cstdint>
#include <functional>
#include <random>
#include <string>

namespace bench {

using neograph::json;
using neograph::graph::Checkpoint;

/// Sentences of words drawn by Zipf's law, which compress about as well as English.
class Prose {
public:
    explicit Prose(const std::string& seed);

    std::string text(std::size_t bytes);
    /// One chat turn of about 1.5 kB.
    json message(std::int64_t turn);
    /// The size of all the texts and messages so far, each counted once.
    std::size_t bytes_made() const { return bytes_made_; }

private:
    std::mt19937_64 random_;
    std::size_t bytes_made_ = 0;
};

class Thread;

/// Writes the channels that change at `thread.step()`.
using Shape = std::function<void(Thread& thread)>;

/// `changing` of the `channels` get new text at each step, in rotation.
Shape rotating(int channels, std::size_t bytes, int changing = 1);
/// A list that starts with `history` messages and gains one at each step.
Shape chat(int history = 1);
/// A chat that loses its oldest message whenever it has more than `length`.
Shape sliding_window(int length, int history = 1);
/// A chat that loses a message from its middle half whenever it has more than `length`.
Shape thinned_list(int length);
/// A chat that lies between other fields of an object.
Shape nested_chat();
/// An object of `files` texts of 6 kB, of which one gains 400 bytes in its middle at each step.
Shape edited_files(int files);
/// A list of `length` messages, of which one near the middle is rewritten at each step.
Shape edited_list(int length);

/// The checkpoints of one thread, made one at a time. The id seeds the text.
class Thread {
public:
    Thread(const std::string& id, Shape shape);

    /// Moves on one step. The result is valid until the next call.
    const Checkpoint& next();
    /// Goes on from what a store loaded.
    void continue_from(Checkpoint loaded) { checkpoint_ = std::move(loaded); }

    std::int64_t step() const { return checkpoint_.step; }
    Prose& prose() { return prose_; }
    /// Gives a channel a new version, and returns a view through which to change its value.
    json write(const std::string& channel);

private:
    Shape shape_;
    Prose prose_;
    Checkpoint checkpoint_{};
    std::uint64_t version_ = 0;
};

/// For each of a thread's first `steps`, the channels that change, as peers.py takes them.
json export_steps(const std::string& thread_id, const Shape& shape, int steps);

/// A hash of the id and each channel's name, version and value. It ignores the channels' order,
/// which the original store does not keep.
std::size_t fingerprint(const Checkpoint& checkpoint);

}  // namespace bench
