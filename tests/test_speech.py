"""A voice as the driver: sound files, the lips and the head, dubbing, the microphone and training."""

import json
import wave
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
import torch
from conftest import ROOT
from faces import animate, read_video

import animator
from animator import media
from animator.core.batches import Frames, Observations
from animator.core.limits import SAMPLE_RATE
from animator.core.options import TimeRange
from animator.drivers.microphone import DELAY_SECONDS, HEARD_SAMPLES, MicrophoneDriver
from animator.drivers.opening import open_driver
from animator.face import openness
from animator.face.fit import FaceFit
from animator.face.rest import estimate_rest
from animator.formats.motion import MotionFile
from animator.media import microphones
from animator.media.sound_reader import SoundReader
from animator.models import whisper
from animator.motion.articulation import Articulation, Listener
from animator.motion.dubbing import Dubber
from animator.motion.sliders import apply_sliders, slider_table
from animator.motion.speaker import Speaker, still_speaker
from animator.runtime.devices import choose_compute
from animator.runtime.pipeline import Pipeline
from animator.tracking.setup import TrackerSetup
from animator.training.data import sound_effects, speech_sync
from animator.training.data.speech_data import LipLabels, Utterance

pytestmark = pytest.mark.usefixtures("in_tmp_path")
VOICE = ROOT / "tools" / "voice.ogg"  # it starts with half a second of silence, and ends with one
SMALL = "--size", 128, "--renderer", "warp"


def samples_of(path):
    with SoundReader(path) as reader:
        return torch.cat([torch.zeros(max(round(reader.start * SAMPLE_RATE), 0)), *reader.pieces()])


def write_wave(name, samples):
    with wave.open(name, "wb") as file:
        file.setparams((1, 2, SAMPLE_RATE, 0, "NONE", ""))
        file.writeframes((samples * 32767).short().numpy().tobytes())
    return Path(name)


def performance(path, end=None, start=0, seed=0):
    with Pipeline() as pipeline:
        driver = open_driver(path, TrackerSetup(choose_compute("cpu")), TimeRange(start, end), seed)
        batches = list(driver.start(pipeline).batches)
    return batches[0].join(batches)


def correlation(first, second):
    return float(np.corrcoef(first, second)[0, 1])


@pytest.fixture(scope="module")
def voice():
    return samples_of(VOICE)


@pytest.fixture(scope="module")
def spoken(voice):
    return Articulation.join(list(Listener().follow(voice.split(1000))))


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("voice.wav", {"ar": 8000, "acodec": "pcm_u8"}),
        ("voice.flac", {"ar": 96000, "ac": 2}),
        ("voice.mp3", {"ar": 44100, "ac": 2}),
        ("voice.m4a", {"ar": 22050}),
        ("voice.ogg", {"ar": 48000, "ac": 6}),
        ("no suffix", {"format": "wav"}),
    ],
)
def test_every_kind_of_sound_file_gives_the_same_samples_in_step(system_ffmpeg, voice, name, options):
    path = system_ffmpeg.make(name, VOICE, t=2, **options)
    assert open_driver(path, None).sound == path and open_driver(path, None).dubs is False
    with SoundReader(path) as reader:
        read = torch.cat(list(reader.pieces()))
    assert len(read) == pytest.approx(2 * SAMPLE_RATE, abs=1000)
    assert correlation(read[:30000], voice[:30000]) > 0.9


def test_mp3_files_joined_end_to_end_are_read_and_carried_whole(system_ffmpeg):
    parts = (system_ffmpeg.make(f"{rate}.mp3", VOICE, ss=2, t=1, ar=rate, ac=rate // 22050) for rate in (44100, 22050))
    (joined := Path("joined.mp3")).write_bytes(b"".join(part.read_bytes() for part in parts))
    frames = Frames(torch.zeros(55, 16, 16, 3).byte(), torch.arange(55).double() / 25)
    media.Destination(Path("out.mkv")).write([frames], Fraction(25), sound=joined)
    read, carried = samples_of(joined), samples_of(Path("out.mkv"))
    assert len(read) == pytest.approx(2 * SAMPLE_RATE, abs=2000) and len(carried) == pytest.approx(len(read), abs=800)


def test_a_lost_stretch_of_sound_is_read_as_silence(system_ffmpeg, voice):
    read = samples_of(
        system_ffmpeg.make("hole.mka", VOICE, t=3, af="aselect='not(between(t,1,2))'", acodec="pcm_s16le")
    )
    assert not read[18000:30000].any() and len(read) == pytest.approx(3 * SAMPLE_RATE, abs=400)


def test_cover_art_does_not_make_a_song_a_video(system_ffmpeg, source_path):
    options = {"t": 1, "vcodec": "copy", "disposition:v": "attached_pic"}
    assert open_driver(system_ffmpeg.make("song.mp3", VOICE, source_path, **options), None).dubs is False


def test_the_lips_move_in_speech_and_are_shut_and_still_in_silence(voice, spoken):
    gap = spoken.gaps[:, 4]
    assert len(spoken) == -(-len(voice) // whisper.STEP)
    for silent in spoken[:8], spoken[-25:]:
        assert (silent.gaps <= 0).all() and not silent.gaps.diff(dim=0).any() and not silent.expression.any()
    assert gap.max() > 0.12 and 0.03 < gap[25:-50].std() < 0.08
    assert gap[spoken.loudness > spoken.loudness.quantile(0.7)].mean() > 0.06


def test_neither_the_level_nor_noise_changes_the_lips_much(voice, spoken):
    start = voice[: 200 * whisper.STEP]
    noise = torch.randn(len(start), generator=torch.Generator().manual_seed(0)) * start.std() * 10 ** (-15 / 20)
    for changed in start / 50, start + noise:
        assert correlation(Listener()(changed).gaps[:, 4], spoken.gaps[:200, 4]) > 0.85


def test_a_long_sound_is_read_only_as_far_as_needed():
    pieces = iter(torch.zeros(1, SAMPLE_RATE).expand(3600, -1))
    next(Listener().follow(pieces))
    assert len(list(pieces)) > 3590


@pytest.mark.parametrize("sound", [torch.zeros, sound_effects.noise, sound_effects.music])
def test_silence_noise_and_music_leave_the_lips_shut_and_say_so(sound, caplog):
    torch.manual_seed(12345)
    faces = FaceFit.from_points(performance(write_wave("quiet.wav", sound(2 * SAMPLE_RATE) / 10)).points)
    assert len(faces.head) == 50 and faces.lip_gaps.max() < 0.002
    assert "No speech was heard in quiet.wav" in caplog.text


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Path("voice.wav").touch(), "voice.wav is empty"),
        (lambda: write_wave("voice.wav", torch.zeros(0)), "voice.wav has no sound in it"),
        (lambda: Path("voice.wav").write_text("Notes.\n" * 99), "voice.wav is not a sound file"),
    ],
)
def test_a_file_with_no_sound_gets_one_message(make, message):
    make()
    with pytest.raises(animator.AnimatorError, match=message):
        performance(Path("voice.wav"))


def test_the_head_nods_and_blinks_as_its_seed_says_whatever_the_batches(spoken):
    mouths = spoken[::2]
    times, in_parts = torch.arange(len(mouths)).double() / 25, Speaker(1)
    whole = Speaker(1)(mouths, times).points
    parts = [in_parts(mouths[first : first + 50], times[first : first + 50]) for first in range(0, len(times), 50)]
    assert torch.allclose(Observations.join(parts).points, whole, atol=1e-2)
    assert not torch.allclose(Speaker(2)(mouths, times).points, whole, atol=1)
    speaking, quiet = (
        FaceFit.from_points(each) for each in (whole, Speaker(1)(mouths.map(torch.zeros_like), times).points)
    )
    assert speaking.head.angles[:, 1].diff().std() > 1.3 * quiet.head.angles[:, 1].diff().std()
    assert speaking.eye_heights.min() < 0.01 and speaking.head.angles.abs().max() < 0.3
    assert torch.allclose(speaking.lip_gaps, mouths.gaps, atol=0.004)


def test_a_photo_speaks_with_the_sound_of_its_excerpt(source_path, system_ffmpeg, voice):
    assert animate(source_path, VOICE, "--start", 2, "--end", 3, *SMALL).exit_code == 0
    with media.VideoReader(Path("source--voice.mp4")) as reader:
        assert (reader.info.frame_rate, reader.info.frame_count_from_header) == (25, 25)
    assert correlation(samples_of(Path("source--voice.mp4"))[:15000], voice[32000:47000]) > 0.9
    with pytest.raises(animator.AnimatorError, match="no frames in the time asked for"):
        performance(VOICE, start=60)


def test_a_voice_is_tracked_into_a_motion_file():
    saved = Observations.join(list(MotionFile(animator.track(VOICE, end=1, seed=3).path).batches(9)))
    assert torch.equal(saved.points, performance(VOICE, end=1, seed=3).points)


def test_a_job_list_takes_a_voice(source_path):
    Path("jobs.csv").write_text(f"source,driver,output,end\n{source_path},{VOICE},said.mp4,0.8\n")
    assert animate("batch", "jobs.csv", "-o", "out", *SMALL).exit_code == 0
    assert len(read_video(Path("out/said.mp4"))) == 20 and samples_of(Path("out/said.mp4")).std() > 0.01


def test_a_dub_replaces_the_old_speech_and_keeps_the_smile_and_the_eyes(spoken):
    mouths, times = spoken[100:200], torch.arange(100).double() / 50
    old = FaceFit.from_points(still_speaker(spoken[300:400], times).points)
    old = FaceFit(apply_sliders(old, slider_table({"AU12": 0.6, "eyes": -times.float() / 2, "yaw": 10}, 100)))
    dubber, said, rest = Dubber(1), still_speaker(mouths, times), estimate_rest(old.head, old.model)
    heads = [dubber(old[n : n + 10], rest, said[n : n + 10], times[n : n + 10]) for n in range(0, 100, 10)]
    new = FaceFit(heads[0].join(heads))
    assert torch.allclose(new.lip_gaps, mouths.gaps, atol=0.007)
    assert torch.allclose(new.eye_heights, old.eye_heights, atol=0.002) and torch.equal(
        new.head.angles, old.head.angles
    )
    assert openness.smile(new.frontal).mean() == pytest.approx(float(openness.smile(old.frontal).mean()), abs=0.03)


@pytest.mark.parametrize(("seconds", "count"), [(0.2, 12), (0.8, 24)])
def test_a_dub_keeps_the_rate_and_cuts_neither_the_video_nor_the_voice(system_ffmpeg, driver_path, seconds, count):
    clip = system_ffmpeg.make("clip.mp4", driver_path, r=30, vframes=12, vf="scale=-2:160", an=None)
    animator.animate(clip, VOICE, "out.mkv", start=2, end=2 + seconds, renderer="warp")
    assert np.allclose(system_ffmpeg.times(Path("out.mkv")), np.arange(count) / 30, atol=0.002)
    before, after = (read_video(each).pixels[:12].float() for each in (clip, Path("out.mkv")))
    assert (before - after)[:, :50].abs().mean() < 2.5 and samples_of(Path("out.mkv")).std() > 0.01


def test_options_that_need_a_face_are_refused(source_path):
    result = animate(source_path, VOICE, "--motion", "absolute", *SMALL)
    assert result.exit_code == 2 and "a voice has none" in result.output


def test_live_lips_follow_those_of_the_file_within_the_delay(voice, spoken, monkeypatch):
    monkeypatch.setattr(microphones.time, "sleep", lambda seconds: None)
    with microphones.open_microphone(str(write_wave("part.wav", voice[:48000])), HEARD_SAMPLES, DELAY_SECONDS) as feed:
        frames = list(feed.frames)[::2]
    assert feed.frame_rate == 25 and torch.allclose(
        frames[9].times - frames[8].times, torch.tensor(0.08).double(), atol=0.006
    )
    faces = MicrophoneDriver(frames, Fraction(25), Listener()).start(None).batches
    live = torch.cat([FaceFit.from_points(each.points).lip_gaps[:, 4] for each in faces])[1:]
    assert DELAY_SECONDS <= 0.12
    assert correlation(live, spoken.gaps[6 - round(DELAY_SECONDS * 50) :: 4, 4][: len(live)]) > 0.75


def test_the_live_command_plays_a_sound_file_as_a_microphone(source_path, voice):
    part = write_wave("part.wav", voice[8000:16000])
    result = animate("live", source_path, "--microphone", part, "--no-window", "--stats", "stats.json", *SMALL)
    stats = json.loads(Path("stats.json").read_text())
    assert result.exit_code == 0 and stats["frames"] + stats["dropped"] == 12
    assert stats["latency_ms"]["p50"] > DELAY_SECONDS * 1000


@pytest.mark.parametrize("wanted", ["default", "0"])
def test_a_microphone_gives_the_sound_that_its_driver_captures(monkeypatch, wanted):
    np.linspace(0, 1, SAMPLE_RATE, dtype=np.float32).tofile("captured.raw")
    monkeypatch.setenv("SDL_AUDIODRIVER", "disk")
    monkeypatch.setenv("SDL_DISKAUDIOFILEIN", "captured.raw")
    with microphones.open_microphone(wanted, 640, 0) as feed:
        first = next(filter(None, feed.frames))
    assert torch.allclose(first.samples[0], torch.linspace(0, 1, SAMPLE_RATE)[:640])


def test_an_unknown_microphone_gets_a_list_of_the_known_ones(monkeypatch):
    monkeypatch.setenv("SDL_AUDIODRIVER", "dummy")
    with pytest.raises(animator.AnimatorError, match=r"7 is neither a microphone nor a file. Choose from 0 \("):
        microphones.open_microphone("7", 640, 0).__enter__()


def test_an_encoder_with_another_checksum_is_refused(tmp_path, monkeypatch):
    (tmp_path / "model").write_bytes(b"other")
    monkeypatch.setenv("ANIMATOR_MODELS", str(tmp_path))
    monkeypatch.setattr(whisper, "hub_file", lambda *named: tmp_path / "model")
    with pytest.raises(animator.AnimatorError, match="SHA-256 differs"):
        whisper.load_speech_encoder.__wrapped__()


def test_late_clips_are_moved_and_those_with_another_voice_are_left_out(monkeypatch):
    torch.manual_seed(0)
    monkeypatch.setattr(speech_sync, "encoded", lambda samples: samples[:, None] + torch.randn(len(samples), 8) / 4)
    sounds = torch.nn.functional.avg_pool1d(torch.randn(31, 403), 4, 1)
    lips = [sounds[0].roll(6), sounds[30], *sounds[2:30]]
    clips = [Utterance(str(n), str(n), sounds[n], LipLabels.unknown(400)) for n in range(30)]
    for clip, gap in zip(clips, lips, strict=True):
        clip.labels.gaps[:, 4] = gap
    kept = speech_sync.synchronised(clips)
    assert [each.name for each in kept[:2]] == ["0", "2"] and len(kept) == 29
    assert correlation(kept[0].labels.gaps[:390, 4], sounds[0, :390]) > 0.99


@pytest.mark.slow
def test_a_model_is_trained_on_a_dubbed_clip_and_then_used(source_path):
    Path("data").mkdir()
    animator.animate(source_path, VOICE, "data/me_1.mp4", end=4, size=256, crop=True, renderer="warp")
    assert animate("train", "speech", "data", "-o", "run", "--steps", 60).exit_code == 0
    assert json.loads(Path("run/log.jsonl").read_text())["correlation"] > 0.6
    for name, weights in ("own", ["--weights", "run/weights.safetensors"]), ("shipped", []):
        assert animate(source_path, VOICE, "-o", f"{name}.mp4", "--end", 1.2, *weights, *SMALL).exit_code == 0
    assert not torch.equal(*(read_video(Path(f"{name}.mp4")).pixels for name in ("own", "shipped")))
