// For a server that passes uploads through ffmpeg.
#ifndef VARIANTKIT_UPLOADS_H
#define VARIANTKIT_UPLOADS_H

#include <cstdio>
#include <string>

#include "../../os/os.h"

namespace variantkit {

// Only formats that hold their own audio. A playlist or a concat script would make ffmpeg read other files.
// bridge/ffmpeg.py has the same list.
constexpr char FFMPEG_INPUT_OPTIONS[] =
    " -nostdin -protocol_whitelist file -format_whitelist "
    "aac,ac3,act,aiff,alaw,amr,amrnb,amrwb,ape,asf,au,avi,caf,codec2,dsf,dss,dts,dtshd,dv,eac3,flac,flv,g722,g723_1,"
    "g729,gsm,iff,ilbc,ircam,live_flv,loas,matroska,mlp,mov,mp3,mpc,mpc8,mpeg,mpegts,mulaw,mxf,nistsphere,nut,ogg,oma,"
    "qcp,rm,sbc,shn,sln,sox,tak,truehd,tta,voc,w64,wav,wtv,wv,xwma";

// Makes a file that only its owner can read, before the engine writes to it, and removes it however the request ends.
class PrivateFile {
public:
    explicit PrivateFile(const std::string &name) : path(name), is_made(os_create_private_file(name.c_str())) {}
    PrivateFile(const PrivateFile &) = delete;
    ~PrivateFile() {
        if (is_made) std::remove(path.c_str());
    }

private:
    std::string path;
    bool is_made;
};

} // namespace variantkit
#endif
