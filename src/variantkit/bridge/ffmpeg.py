"""How ffmpeg is kept to one file. `variantkit run` uses this too."""

from pathlib import Path

# ffmpeg's readers that open no file but their own. Others, such as hls, dash and concat, follow the names that a
# file holds. mov would too, but only with its option enable_drefs.
_FORMATS = (
    "aac,ac3,act,aiff,alaw,amr,amrnb,amrwb,ape,asf,au,avi,caf,codec2,dsf,dss,dts,dtshd,dv,eac3,flac,flv,g722,g723_1,"
    "g729,gsm,iff,ilbc,ircam,live_flv,loas,matroska,mlp,mov,mp3,mpc,mpc8,mpeg,mpegts,mulaw,mxf,nistsphere,nut,ogg,oma,"
    "qcp,rm,sbc,shn,sln,sox,tak,truehd,tta,voc,w64,wav,wtv,wv,xwma"
)
REFUSED_FORMAT = "Format not on whitelist"
"""What ffmpeg says of any other."""


def reading_sound_of(path: Path) -> list[str]:
    """The arguments up to those that describe the output."""
    source = ["-format_whitelist", _FORMATS, "-protocol_whitelist", "file", "-i", f"file:{path}"]
    return ["-nostdin", "-v", "error", *source, "-vn", "-sn", "-dn"]
