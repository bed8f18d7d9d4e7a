#include "data.h"

#include <cctype>
#include <cmath>
#include <sstream>
#include <utility>
#include <vector>

namespace bench {
namespace {

// Common English words come first, and made-up ones stand for the long tail.
std::vector<std::string> make_vocabulary() {
    std::istringstream common(
        "the of and to a in is that it for you with as on be this are was not have or by can "
        "from at we which an will but if they your would one all there more when about so what "
        "each has their should other some into than then time may these also use only first new "
        "because how could after most where between order through before result question "
        "customer report data change value number example following different however request");
    std::vector<std::string> words;
    for (std::string word; common >> word;) words.push_back(word);

    const std::vector<std::string> syllables{
        "ac",  "al",  "an",  "ar", "ble", "ca", "com", "con",  "de",  "di", "en",  "er",
        "es",  "ex",  "for", "ge", "i",   "in", "ing", "la",   "li",  "ly", "ma",  "ment",
        "mo",  "na",  "ne",  "o",  "per", "po", "pre", "pro",  "ra",  "re", "ri",  "se",
        "ser", "sta", "ta",  "te", "ter", "ti", "to",  "tion", "tra", "un", "ver", "vi"};
    std::mt19937_64 random(1);
    while (words.size() < 8000) {
        std::string word;
        for (auto count = 2 + random() % 3; count > 0; --count) {
            word += syllables[random() % syllables.size()];
        }
        words.push_back(word);
    }
    return words;
}

// Multiplying by 2^64 over the golden ratio spreads small numbers over all 64 bits.
constexpr std::uint64_t golden_ratio = 0x9E3779B97F4A7C15;

/// Turns uniform `bits` into an index below `size` whose frequency is 1 over its rank.
std::size_t zipf(std::uint64_t bits, std::size_t size) {
    const double uniform = static_cast<double>(bits >> 11) * 0x1p-53;
    return static_cast<std::size_t>(std::pow(static_cast<double>(size), uniform)) - 1;
}

json conversation(Thread& thread, int length) {
    json messages = json::array();
    for (int turn = 0; turn < length; ++turn) messages.push_back(thread.prose().message(turn));
    return messages;
}

/// A list of messages that starts at `length` and is then changed by `change` at each step.
Shape message_list(int length, std::function<void(Thread&, json messages)> change) {
    return [=](Thread& thread) {
        if (thread.step() == 0) {
            thread.write("messages") = conversation(thread, length);
        } else {
            change(thread, thread.write("messages"));
        }
    };
}

/// A chat that is kept to `length` by dropping the message at `place(step)`.
Shape bounded_chat(int history, int length, std::function<std::size_t(std::size_t step)> place) {
    return message_list(history, [=](Thread& thread, json messages) {
        messages.push_back(thread.prose().message(thread.step()));
        if (std::cmp_less_equal(messages.size(), length)) return;
        const std::size_t dropped = place(thread.step());
        json kept = json::array();
        for (std::size_t i = 0; i < messages.size(); ++i) {
            if (i != dropped) kept.push_back(messages[i]);
        }
        messages = kept;
    });
}

}  // namespace

Prose::Prose(const std::string& seed) {
    std::seed_seq sequence(seed.begin(), seed.end());
    random_.seed(sequence);
}

std::string Prose::text(std::size_t bytes) {
    static const auto words = make_vocabulary();
    std::string text;
    while (text.size() < bytes) {
        const std::size_t start = text.size();
        std::size_t word = 0;
        for (auto count = 6 + random_() % 18; count > 0; --count) {
            // Words often keep the same company, and compressors live on such phrases.
            const bool in_phrase = text.size() > start && random_() % 2 == 0;
            word = zipf(in_phrase ? (word + 1) * golden_ratio : random_(), words.size());
            text += words[word];
            if (count > 1) text += random_() % 12 == 0 ? ", " : " ";
        }
        text[start] = static_cast<char>(std::toupper(text[start]));
        text += random_() % 5 == 0 ? ".\n\n" : ". ";
    }
    text.resize(bytes);
    bytes_made_ += bytes;
    return text;
}

json Prose::message(std::int64_t turn) {
    // The keys are in JSONB's order, so that the original store returns the same text.
    json message{{"role", turn % 2 == 0 ? "user" : "assistant"}, {"content", ""}};
    bytes_made_ += message.dump().size();
    message["content"] = json(text(1470));
    return message;
}

Shape rotating(int channels, std::size_t bytes, int changing) {
    return [=](Thread& thread) {
        for (int i = 0; i < (thread.step() == 0 ? channels : changing); ++i) {
            const auto channel = (thread.step() * changing + i) % channels;
            thread.write("channel_" + std::to_string(channel)) = json(thread.prose().text(bytes));
        }
    };
}

Shape chat(int history) {
    return message_list(history, [](Thread& thread, json messages) {
        messages.push_back(thread.prose().message(thread.step()));
    });
}

Shape sliding_window(int length, int history) {
    return bounded_chat(history, length, [](std::size_t) { return 0; });
}

Shape thinned_list(int length) {
    return bounded_chat(1, length, [=](std::size_t step) {
        return length / 4 + (step * golden_ratio >> 32) % (length / 2);
    });
}

Shape nested_chat() {
    return [](Thread& thread) {
        if (thread.step() == 0) {
            // The keys are in JSONB's order, as a message's are.
            thread.write("session") =
                json::parse(R"({"turn": 0, "history": [], "language": "en"})");
        }
        json session = thread.write("session");
        session["turn"] = json(thread.step());
        session["history"].push_back(thread.prose().message(thread.step()));
    };
}

Shape edited_files(int files) {
    return [=](Thread& thread) {
        // Names of one length are in JSONB's order.
        const auto name = [](std::int64_t file) { return "file_" + std::to_string(1000 + file); };
        if (thread.step() == 0) {
            json all = json::object();
            for (int i = 0; i < files; ++i) all[name(i)] = json(thread.prose().text(6000));
            thread.write("files") = all;
        }
        json all = thread.write("files");
        const std::string edited = name((thread.step() * golden_ratio >> 32) % files);
        auto text = all[edited].get<std::string>();
        all[edited] = json(text.insert(text.size() / 2, thread.prose().text(400)));
    };
}

Shape edited_list(int length) {
    return message_list(length, [=](Thread& thread, json messages) {
        const auto turn = static_cast<int>(length / 2 + thread.step() % 10);
        messages[turn] = thread.prose().message(turn);
    });
}

Thread::Thread(const std::string& id, Shape shape) : shape_(std::move(shape)), prose_(id) {
    checkpoint_.thread_id = id;
    checkpoint_.channel_values = json::parse(R"({"channels": {}, "global_version": 0})");
    checkpoint_.current_node = "agent";
    checkpoint_.next_nodes = {"agent"};
    checkpoint_.metadata = json::object();
    checkpoint_.step = -1;
    checkpoint_.timestamp = 1'800'000'000'000;
}

const Checkpoint& Thread::next() {
    checkpoint_.parent_id = checkpoint_.id;
    checkpoint_.id = Checkpoint::generate_id();
    ++checkpoint_.step;
    ++checkpoint_.timestamp;
    shape_(*this);
    checkpoint_.channel_values["global_version"] = json(version_);
    return checkpoint_;
}

json Thread::write(const std::string& channel) {
    json channels = checkpoint_.channel_values["channels"];
    if (!channels.contains(channel)) channels[channel] = json::parse(R"({"value": null})");
    channels[channel]["version"] = json(++version_);
    return channels[channel]["value"];
}

json export_steps(const std::string& thread_id, const Shape& shape, int steps) {
    Thread thread(thread_id, shape);
    json exported = json::array();
    for (std::uint64_t seen = 0; steps > 0; --steps) {
        const json& state = thread.next().channel_values;
        const json channels = state["channels"];
        json changed = json::object();
        for (auto channel = channels.begin(); channel != channels.end(); ++channel) {
            const json entry = channel.value();
            if (entry["version"].get<std::uint64_t>() > seen) changed[channel.key()] = entry;
        }
        exported.push_back(changed);
        seen = state["global_version"].get<std::uint64_t>();
    }
    return exported;
}

std::size_t fingerprint(const Checkpoint& checkpoint) {
    const std::hash<std::string> hash;
    std::size_t sum = hash(checkpoint.id);
    const json channels = checkpoint.channel_values["channels"];
    for (auto channel = channels.begin(); channel != channels.end(); ++channel) {
        const json entry = channel.value();
        sum += hash(channel.key() + entry["version"].dump() + entry["value"].dump());
    }
    return sum;
}

}  // namespace bench
