#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <condition_variable>
#include <csignal>
#include <cstdint>
#include <cstdio>
#include <cstring>
#include <mutex>
#include <thread>

#include "ggml-backend.h"
#include "worker.h"

namespace worker {
namespace {

const size_t LONGEST_FRAME = 64 << 20;
const int MOST_SLOTS = 256;

class Slots {
public:
    explicit Slots(int count) : is_taken(count) {}

    // The lowest that is free, so that an engine need only prepare as many as it ever uses. False if cancelled first.
    bool take(Call &call) {
        std::unique_lock<std::mutex> held(lock);
        while (!call.is_cancelled()) {
            const auto found = std::find(is_taken.begin(), is_taken.end(), false);
            if (found != is_taken.end()) {
                *found = true;
                call.slot = static_cast<int>(found - is_taken.begin());
                return true;
            }
            freed.wait_for(held, std::chrono::milliseconds(200));
        }
        return false;
    }

    void give_back(const Call &call) {
        const std::lock_guard<std::mutex> held(lock);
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

// False if the connection ends first.
bool read_request(FILE *stream, Call &call) {
    char header[96], name[64];
    size_t length;
    while (fgets(header, sizeof header, stream) && sscanf(header, "%63s %zu", name, &length) == 2) {
        if (strcmp(name, "end") == 0) return true;
        if (length > LONGEST_FRAME) return false;
        std::string content(length, '\0');
        if (fread(&content[0], 1, length, stream) != length) return false;
        if (strcmp(name, "audio") == 0) {
            add_audio(content, call.audio);
        } else {
            call.values.by_name[name] = content;
        }
    }
    return false;
}

void serve(int connection, const Engine &engine, Slots &slots) {
    FILE *stream = fdopen(connection, "r");
    if (!stream) return (void)close(connection);
    Call call;
    call.connection = connection;
    bool has_slot = false;
    try {
        has_slot = read_request(stream, call) && slots.take(call);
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
    fclose(stream);
}

int listen_at(const char *path) {
    sockaddr_un address = {};
    address.sun_family = AF_UNIX;
    if (strlen(path) >= sizeof address.sun_path) throw std::runtime_error("the socket's path is too long");
    strcpy(address.sun_path, path);
    const int listener = socket(AF_UNIX, SOCK_STREAM, 0);
    if (bind(listener, reinterpret_cast<sockaddr *>(&address), sizeof address) != 0 || listen(listener, SOMAXCONN) != 0) {
        throw std::runtime_error(std::string("cannot listen at ") + path + ": " + strerror(errno));
    }
    return listener;
}

[[noreturn]] void run(const Values &arguments) {
    ggml_backend_load_all();  // first, so that a lost GPU ends the program with the loader's own words and status
    static const Engine engine = load(arguments);
    if (engine.slots < 1 || engine.slots > MOST_SLOTS) throw Refusal("parallel must be from 1 to " + std::to_string(MOST_SLOTS));
    static Slots slots(engine.slots);
    const int listener = listen_at(arguments.text("socket"));
    for (;;) {
        const int connection = accept(listener, nullptr, nullptr);
        if (connection >= 0) {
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
    signal(SIGPIPE, SIG_IGN);
    try {
        worker::run(arguments);
    } catch (const std::exception &failure) {
        fprintf(stderr, "%s\n", failure.what());
        _exit(1);
    }
}
