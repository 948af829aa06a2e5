"""A file's sound, carried into an output as its frames are written."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import nullcontext, suppress
from fractions import Fraction
from itertools import chain, groupby
from pathlib import Path

from av import FFmpegError
from av.audio.frame import AudioFrame
from av.audio.resampler import AudioResampler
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
_BARE_FORMATS = "mp3", "aac"  # tags between their packets are common, and look like damage
_LEAD_IN_SECONDS = 0.05  # a decoder needs the packet before the first that is heard
_BITS_PER_CHANNEL_SECOND = 96_000


def main_track(source: InputContainer) -> AudioStream | None:
    """Return the sound track that a player would play, if there is one."""
    # Phones add spatial tracks that FFmpeg cannot decode beside the ordinary one.
    tracks = [track for track in source.streams.audio if track.codec_context and track.codec_context.sample_rate]
    return max(tracks, key=lambda each: bool(each.disposition & Disposition.default), default=None)


def decode_track(source: InputContainer, track: AudioStream, *, is_lossy: bool = False) -> Iterator[AudioFrame]:
    """Yield a track's sound, all in one format. If it `is_lossy`, a lost packet is a moment's silence."""
    first, seconds = None, 0.0
    # Files that were joined may change their rate or their channels, and their timestamps then mean nothing.
    for number, (form, frames) in enumerate(groupby(_decoded(source, track, is_lossy), _form)):
        first = first or form
        for frame in resampled(frames, *first) if number else frames:
            if number:
                frame.pts, frame.time_base = round(seconds * frame.sample_rate), Fraction(1, frame.sample_rate)
            seconds = (frame.time or seconds) + frame.samples / frame.sample_rate
            yield frame


def resampled(frames: Iterable[AudioFrame], sample_format: str, layout: str, rate: int) -> Iterator[AudioFrame]:
    """Yield sound of one format in another."""
    resampler = AudioResampler(sample_format, layout, rate)
    return (each for frame in chain(frames, [None]) for each in resampler.resample(frame))


def _form(frame: AudioFrame) -> tuple[str, str, int]:
    return frame.format.name, frame.layout.name, frame.sample_rate


def _decoded(source: InputContainer, track: AudioStream, is_lossy: bool) -> Iterator[AudioFrame]:
    for packet in _whole_packets(source, track):
        with suppress(FFmpegError) if is_lossy or source.format.name in _BARE_FORMATS else nullcontext():
            yield from track.decode(packet)


def _whole_packets(source: InputContainer, track: AudioStream) -> Iterator[Packet[AudioStream]]:
    return (packet for packet in source.demux(track) if not packet.is_corrupt)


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
        is_intact = not self._is_lossy and source.format.name not in _BARE_FORMATS
        if track.codec_context.codec.canonical_name in _COPIED_CODECS[output.format.name] and is_intact:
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
        for packet in _whole_packets(self._source, track):
            if packet.size:  # The last, empty packet is only there to flush a decoder.
                packet.stream = target
                yield packet

    def _transcode(self, track: AudioStream, target: AudioStream) -> Iterator[Packet[AudioStream]]:
        for frame in decode_track(self._source, track, is_lossy=self._is_lossy):
            # The encoder keeps the frames' time base, and AVI's is too coarse for AAC's shorter packets.
            if frame.time is not None:
                frame.pts = round(frame.time * frame.sample_rate)
            frame.time_base = Fraction(1, frame.sample_rate)
            yield from target.encode(frame)
        yield from target.encode(None)
