// Keeps other web sites away from a server. A browser sends a form's POST without asking first, so CORS headers would
// only hide the answer: the request itself has to be refused.
#ifndef VARIANTKIT_ORIGINS_H
#define VARIANTKIT_ORIGINS_H

#include <cstdlib>
#include <string>

#include "../../os/os.h"

namespace variantkit {

constexpr char ORIGINS[] = "VARIANTKIT_ORIGINS";

// For an engine whose user has given it a list of its own.
inline void leave_origins_to_the_engine() { os_set_variable(ORIGINS, "*", true); }

// The scheme and the authority of a URL or of a Host header, in lower case.
struct Origin {
    std::string scheme, authority;

    explicit Origin(std::string text) {
        for (char &each : text) {
            if (each >= 'A' && each <= 'Z') each += 'a' - 'A';
        }
        const size_t mark = text.find("://"), start = mark == text.npos ? 0 : mark + 3;
        scheme = text.substr(0, start);
        authority = text.substr(start, text.find('/', start) - start);
    }

    std::string host() const { return authority.substr(0, authority.find(':', authority.rfind(']') + 1)); }

    bool is_local() const {
        const std::string name = host();
        return os_is_ipv4_loopback(name.c_str()) || name == "[::1]" || name.substr(name.rfind('.') + 1) == "localhost";
    }

    // A proxy may leave the port out.
    bool is_at(const std::string &host_header) const {
        const std::string server = Origin(host_header).authority;
        return !server.empty() && (server == authority || server == host());
    }

    bool is_listed() const {
        const char *variable = std::getenv(ORIGINS);
        const std::string list = variable ? variable : "";
        for (size_t end = 0, start; (start = list.find_first_not_of(", ", end)) != list.npos;) {
            end = list.find_first_of(", ", start);
            const Origin entry(list.substr(start, end - start));
            if (entry.scheme.empty() && entry.authority == "*") return true;
            if (entry.authority == authority && (entry.scheme.empty() || entry.scheme == scheme)) return true;
        }
        return false;
    }
};

// A web page cannot forge these headers. To set X-Forwarded-Host it would need a preflight request, which is refused.
template <class Request> bool is_allowed(const Request &request) {
    const std::string site = request.get_header_value("Sec-Fetch-Site");
    if (site == "same-origin" || site == "none") return true;
    const bool has_origin = request.has_header("Origin");
    // A request with no Origin is allowed if it is not from a browser, or if the user followed a link.
    // Otherwise it is for something that a page embeds, and its Referer names that page.
    if (!has_origin && (site.empty() || request.get_header_value("Sec-Fetch-Mode") == "navigate")) return true;
    const Origin page(request.get_header_value(has_origin ? "Origin" : "Referer"));
    return page.is_local() || page.is_listed() || page.is_at(request.get_header_value("Host")) ||
           page.is_at(request.get_header_value("X-Forwarded-Host"));
}

// Lives as long as one request, and closes the connection unless the request was admitted. That includes a request that
// was too malformed to check. Its unread body would be read as the next request, and a page could hide one there.
class OriginCheck {
public:
    explicit OriginCheck(bool &connection_closed) : closed(connection_closed) {}
    ~OriginCheck() { closed = closed || !is_admitted; }

    template <class Request, class Stream> bool admits(const Request &request, Stream &stream) {
        is_admitted = is_allowed(request);
        if (!is_admitted) stream.write(refusal());
        return is_admitted;
    }

private:
    static std::string refusal() {
        const std::string body =
            std::string("This server refuses other web sites. To allow one, add its origin to ") + ORIGINS + ".\n";
        return "HTTP/1.1 403 Forbidden\r\nConnection: close\r\nContent-Type: text/plain\r\nContent-Length: " +
               std::to_string(body.size()) + "\r\n\r\n" + body;
    }

    bool &closed;
    bool is_admitted = false;
};

} // namespace variantkit
#endif
