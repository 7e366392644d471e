// A worker keeps an engine's model loaded, and answers the LocalAI bridge on a Unix socket. A recipe's `localai.worker`
// defines worker::load; worker.cpp does the rest.
//
// A connection carries one call. Each side sends frames, which are "NAME LENGTH\n" and that many bytes, and last of all
// one named `end`. Frames named `audio` hold 16-bit mono samples. An answer that goes wrong ends with `refused` (the
// request is at fault) or `failed`, which holds the reason. The bridge cancels a call by closing its connection.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <stdexcept>
#include <string>
#include <vector>

namespace worker {

// Throw it for a bad request. Any other exception is reported as a failure.
struct Refusal : std::runtime_error {
    using std::runtime_error::runtime_error;
};

// A request's frames, or the program's `--NAME VALUE` arguments.
struct Values {
    std::map<std::string, std::string> by_name;

    // Null if there is none.
    const char *text(const std::string &name) const;
    double number(const std::string &name, double fallback) const;
    int count(const std::string &name, int fallback) const;
};

struct Call {
    std::intptr_t connection = -1;
    // A number below Engine::slots. No two running calls have the same one.
    int slot = 0;
    Values values;
    std::vector<float> audio;

    void send(const std::string &name, const std::string &content) const;
    void send_audio(const float *samples, size_t count) const;
    bool is_cancelled() const;
};

// For a C library's callback, whose data is the Call.
bool is_cancelled(void *call);

struct Engine {
    // How many calls may run at once. Others wait.
    int slots;
    // Each call runs in a thread of its own.
    std::function<void(Call &)> answer;
};

// Loads the model, or throws.
Engine load(const Values &arguments);

}  // namespace worker
