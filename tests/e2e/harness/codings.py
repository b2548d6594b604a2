"""Content codings, as streams that can be flushed and read in part."""

import zlib

import brotli
import zstandard

CODINGS = ["gzip", "deflate", "br", "zstd"]
WINDOW_BITS = {"gzip": 31, "deflate": 15}


class Packer:
    """`flush(data)` gives bytes from which all data so far can be read. `finish(data)` ends the stream."""

    def __init__(self, coding):
        if coding == "br":
            stream = brotli.Compressor(quality=4)
            self.add, self._flush, self._finish = stream.process, stream.flush, stream.finish
        else:
            zstd = coding == "zstd"
            stream = zstandard.ZstdCompressor().compressobj() if zstd else zlib.compressobj(
                wbits=WINDOW_BITS[coding])
            mode = zstandard.COMPRESSOBJ_FLUSH_BLOCK if zstd else zlib.Z_SYNC_FLUSH
            self.add, self._flush, self._finish = stream.compress, lambda: stream.flush(mode), stream.flush

    def flush(self, data):
        return self.add(data) + self._flush()

    def finish(self, data=b""):
        return self.add(data) + self._finish()


def pack(coding, data):
    return Packer(coding).finish(data)


def unpacker(coding):
    """A function that takes the next bytes of a stream and returns what they decode to."""
    if coding == "br":
        return brotli.Decompressor().process
    if coding == "zstd":
        return zstandard.ZstdDecompressor().decompressobj().decompress
    return zlib.decompressobj(WINDOW_BITS[coding]).decompress
