"""A file's sound, carried into an output as its frames are written."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import nullcontext, suppress
from fractions import Fraction
from pathlib import Path

from av import FFmpegError
from av.audio.frame import AudioFrame
from av.audio.stream import AudioStream
from av.container import InputContainer, OutputContainer
from av.packet import Packet
from av.stream import Disposition

from animator.media.containers import explain_read_errors
from animator.media.truncation import has_lost_packets

# What browsers and phones play in each container.
_COPIED_CODECS = {
    "mp4": {"aac"},
    "mov": {"aac"},
    "matroska": {"aac", "mp3", "opus", "vorbis", "flac"},
    "webm": {"opus", "vorbis"},
}
_LEAD_IN_SECONDS = 0.05  # a decoder needs the packet before the first that is heard
_BITS_PER_CHANNEL_SECOND = 96_000


def main_track(source: InputContainer) -> AudioStream | None:
    """Return the sound track that a player would play, if there is one."""
    # Phones add spatial tracks that FFmpeg cannot decode beside the ordinary one.
    tracks = [track for track in source.streams.audio if track.codec_context and track.codec_context.sample_rate]
    return max(tracks, key=lambda each: bool(each.disposition & Disposition.default), default=None)


class Soundtrack:
    """Adds the input's main sound track to the output. Without one it does nothing."""

    def __init__(self, path: Path, source: InputContainer, output: OutputContainer) -> None:
        self._path, self._source, self._output = path, source, output
        self._packets: Iterator[Packet[AudioStream]] = iter(())
        self._waiting: Packet[AudioStream] | None = None
        if (track := main_track(source)) is None:
            return
        # Such a track is never copied, as a broken packet can stop a player.
        self._is_lossy = source.format.name == "mpegts" and has_lost_packets(path, track.index)
        if track.codec_context.codec.canonical_name in _COPIED_CODECS[output.format.name] and not self._is_lossy:
            self._packets = self._copy(track, output.add_stream_from_template(track))
        else:
            self._packets = self._transcode(track, self._add_stream(track))

    def write_until(self, time: float, origin: float) -> None:
        """Write the sound that starts before `time` seconds, on a clock that starts at the input's `origin`."""
        while (packet := self._waiting or self._next_packet()) is not None:
            if packet.pts is not None and packet.pts * float(packet.time_base) - origin >= time:
                self._waiting = packet
                return
            self._waiting = None
            if origin and packet.pts is not None:
                packet.pts = packet.dts = packet.pts - round(origin / float(packet.time_base))
                if packet.pts * float(packet.time_base) < -_LEAD_IN_SECONDS:
                    continue
            self._output.mux(packet)

    def _next_packet(self) -> Packet[AudioStream] | None:
        with explain_read_errors(self._path):
            return next(self._packets, None)

    def _add_stream(self, track: AudioStream) -> AudioStream:
        channels, is_webm = min(track.codec_context.channels, 2), self._output.format.name == "webm"
        return self._output.add_stream(
            "libopus" if is_webm else "aac",
            rate=44100 if track.codec_context.sample_rate == 44100 and not is_webm else 48000,
            layout="mono" if channels == 1 else "stereo",
            bit_rate=channels * _BITS_PER_CHANNEL_SECOND,
        )

    def _copy(self, track: AudioStream, target: AudioStream) -> Iterator[Packet[AudioStream]]:
        for packet in self._whole_packets(track):
            if packet.size:  # The last, empty packet is only there to flush a decoder.
                packet.stream = target
                yield packet

    def _whole_packets(self, track: AudioStream) -> Iterator[Packet[AudioStream]]:
        return (packet for packet in self._source.demux(track) if not packet.is_corrupt)

    def _decode(self, track: AudioStream) -> Iterator[AudioFrame]:
        for packet in self._whole_packets(track):
            # A lost packet is a moment's silence, as in a player.
            with suppress(FFmpegError) if self._is_lossy else nullcontext():
                yield from track.decode(packet)

    def _transcode(self, track: AudioStream, target: AudioStream) -> Iterator[Packet[AudioStream]]:
        for frame in self._decode(track):
            # The encoder keeps the frames' time base, and AVI's is too coarse for AAC's shorter packets.
            if frame.time is not None:
                frame.pts = round(frame.time * frame.sample_rate)
            frame.time_base = Fraction(1, frame.sample_rate)
            yield from target.encode(frame)
        yield from target.encode(None)
