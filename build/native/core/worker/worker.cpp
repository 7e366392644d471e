// The part of variantkit-worker that all engines share. worker.h describes it.
#include "worker.h"

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <climits>
#include <cmath>
#include <condition_variable>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <mutex>
#include <thread>

#include "../../os/os.h"
#include "ggml-backend.h"

namespace worker {

const char *Values::text(const std::string &name) const {
    const auto found = by_name.find(name);
    return found == by_name.end() ? nullptr : found->second.c_str();
}

double Values::number(const std::string &name, double fallback) const {
    const char *written = text(name);
    if (!written) return fallback;
    char *end;
    const double value = strtod(written, &end);
    if (end == written || *end || !std::isfinite(value)) throw Refusal(name + " must be a number, not '" + written + "'");
    return value;
}

int Values::count(const std::string &name, int fallback) const {
    const double value = number(name, fallback);
    if (value < 0 || value > INT_MAX) throw Refusal(name + " is out of range");
    return static_cast<int>(value);
}

void Call::send(const std::string &name, const std::string &content) const {
    const std::string frame = name + " " + std::to_string(content.size()) + "\n" + content;
    os_send(connection, frame.data(), frame.size());  // if it fails, the engine will find the call cancelled
}

void Call::send_audio(const float *samples, size_t count) const {
    const size_t piece = 1 << 16;
    for (size_t first = 0; first < count; first += piece) {
        std::vector<int16_t> converted(std::min(piece, count - first));
        for (size_t i = 0; i < converted.size(); i++) {
            converted[i] = static_cast<int16_t>(std::lrint(std::fmin(std::fmax(samples[first + i], -1.0f), 1.0f) * INT16_MAX));
        }
        send("audio", std::string(reinterpret_cast<const char *>(converted.data()), converted.size() * sizeof(int16_t)));
    }
}

// The whole request has been read, so the socket is readable only if the bridge has closed it.
bool Call::is_cancelled() const { return os_is_readable(connection); }

bool is_cancelled(void *call) { return static_cast<const Call *>(call)->is_cancelled(); }

namespace {

const size_t LONGEST_HEADER = 95, LONGEST_FRAME = 64 << 20;
const int MOST_SLOTS = 256;

class Slots {
public:
    explicit Slots(int count) : is_taken(count) {}

    // Takes the lowest free slot, so that an engine prepares only as many as it uses. False if the call is cancelled first.
    bool take(Call &call) {
        std::unique_lock<std::mutex> guard(lock);
        while (!call.is_cancelled()) {
            const auto found = std::find(is_taken.begin(), is_taken.end(), false);
            if (found != is_taken.end()) {
                *found = true;
                call.slot = static_cast<int>(found - is_taken.begin());
                return true;
            }
            freed.wait_for(guard, std::chrono::milliseconds(200));
        }
        return false;
    }

    void give_back(const Call &call) {
        const std::lock_guard<std::mutex> guard(lock);
        is_taken[call.slot] = false;
        freed.notify_one();
    }

private:
    std::vector<bool> is_taken;
    std::mutex lock;
    std::condition_variable freed;
};

void add_audio(const std::string &bytes, std::vector<float> &audio) {
    for (size_t at = 0; at + sizeof(int16_t) <= bytes.size(); at += sizeof(int16_t)) {
        int16_t sample;
        memcpy(&sample, &bytes[at], sizeof sample);
        audio.push_back(sample / 32768.0f);
    }
}

// False if the connection ends first, or if the line is too long.
bool read_header(os_socket connection, std::string &header) {
    header.clear();
    for (char next; header.size() < LONGEST_HEADER && os_receive(connection, &next, 1); header += next) {
        if (next == '\n') return true;
    }
    return false;
}

// False if the connection ends first.
bool read_request(Call &call) {
    std::string header;
    char name[64];
    size_t length;
    while (read_header(call.connection, header) && sscanf(header.c_str(), "%63s %zu", name, &length) == 2) {
        if (strcmp(name, "end") == 0) return true;
        if (length > LONGEST_FRAME) return false;
        std::string content(length, '\0');
        if (!os_receive(call.connection, &content[0], length)) return false;
        if (strcmp(name, "audio") == 0) {
            add_audio(content, call.audio);
        } else {
            call.values.by_name[name] = content;
        }
    }
    return false;
}

void serve(os_socket connection, const Engine &engine, Slots &slots) {
    Call call;
    call.connection = connection;
    bool has_slot = false;
    try {
        has_slot = read_request(call) && slots.take(call);
        if (has_slot) {
            engine.answer(call);
            call.send("end", "");
        }
    } catch (const Refusal &refusal) {
        call.send("refused", refusal.what());
    } catch (const std::exception &failure) {
        call.send("failed", failure.what());
    }
    if (has_slot) slots.give_back(call);
    os_close_socket(connection);
}

os_socket listen_at(const char *path) {
    const os_socket listener = os_listen(path);
    if (listener != OS_NO_SOCKET) return listener;
    const int error = errno;
    if (error == ENAMETOOLONG) throw std::runtime_error("the socket's path is too long");
    throw std::runtime_error(std::string("cannot listen at ") + path + ": " + strerror(error));
}

[[noreturn]] void run(const Values &arguments) {
    ggml_backend_load_all();  // first, so that the loader reports a missing GPU and sets the exit status
    static const Engine engine = load(arguments);
    if (engine.slots < 1 || engine.slots > MOST_SLOTS) throw Refusal("parallel must be from 1 to " + std::to_string(MOST_SLOTS));
    static Slots slots(engine.slots);
    const os_socket listener = listen_at(arguments.text("socket"));
    for (;;) {
        const os_socket connection = os_accept(listener);
        if (connection != OS_NO_SOCKET) {
            std::thread(serve, connection, std::cref(engine), std::ref(slots)).detach();
        } else {
            std::this_thread::sleep_for(std::chrono::milliseconds(50));  // out of descriptors, until a call ends
        }
    }
}

}  // namespace
}  // namespace worker

int main(int argc, char **argv) {
    worker::Values arguments;
    for (int i = 1; i + 1 < argc && strncmp(argv[i], "--", 2) == 0; i += 2) arguments.by_name[argv[i] + 2] = argv[i + 1];
    if (!arguments.text("socket") || !arguments.text("model")) {
        fputs("Usage: variantkit-worker --model FILE --socket PATH [--NAME VALUE]...\n"
              "A backend from `variantkit export --format localai` starts it.\n", stderr);
        return 2;
    }
    os_ignore_broken_pipes();
    try {
        worker::run(arguments);
    } catch (const std::exception &failure) {
        fprintf(stderr, "%s\n", failure.what());
        std::_Exit(1);
    }
}
