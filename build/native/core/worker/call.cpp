#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <climits>
#include <cmath>
#include <cstdint>
#include <cstdlib>

#include "worker.h"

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
    for (size_t sent = 0; sent < frame.size();) {
        const ssize_t written = write(connection, frame.data() + sent, frame.size() - sent);
        if (written < 0 && errno != EINTR) return;  // the call is cancelled, and the engine will find out
        sent += std::max<ssize_t>(written, 0);
    }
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

// The whole request has been read, so anything more is the connection's end.
bool Call::is_cancelled() const {
    pollfd watched = {connection, POLLIN, 0};
    return poll(&watched, 1, 0) > 0;
}

bool is_cancelled(void *call) { return static_cast<const Call *>(call)->is_cancelled(); }

}  // namespace worker
