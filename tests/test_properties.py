"""Seeded properties of our own logic, and our own readers under random damage."""

import json
import random
import zipfile
from contextlib import suppress
from fractions import Fraction
from pathlib import Path

import pytest
import torch
from conftest import ROOT
from faces import CPU, acted, followed, head_of, portrait, read_video

import animator
from animator import media
from animator.analysis.table_reader import read_table
from animator.batching.jobs import read_jobs
from animator.core import parsing
from animator.core.batches import Frames, Observations, batch_in_multiples, rebatch
from animator.core.options import TimeRange
from animator.drivers.keyframes import read_keyframes
from animator.face import openness
from animator.face.action_units import CODES
from animator.face.densify import NAMED, REQUIRED, face_from_file
from animator.formats.landmarks import read_landmarks
from animator.formats.motion import MotionFile, write_motion
from animator.models import store
from animator.models.face import load_face_model
from animator.models.registry import read_model
from animator.ops.affine import invert, square_crop_matrices, transform, transform_pixel_centres
from animator.ops.compositing import Rect
from animator.ops.sampling import crop
from animator.remixing.donors import donor_from_file
from animator.remixing.networks import RemixNetworks

DATA = ROOT / "tests" / "data"
seeded = pytest.mark.parametrize("seed", range(8))


@pytest.fixture(autouse=True)
def chance(request, in_tmp_path):
    seed = getattr(request.node, "callspec", None) and request.node.callspec.params.get("seed", 0)
    torch.manual_seed(seed or 0)
    return random.Random(seed)


@seeded
def test_any_times_are_written_and_read_back_and_spans_divide_them(chance, seed):
    times = chance.uniform(0, 50) + (torch.rand(20, dtype=torch.float64) ** 3 * 0.4 + 0.004).cumsum(0)
    path = Path(f"clip{chance.choice(['.mp4', '.mov', '.mkv', '.webm'])}")
    media.Destination(path).write([Frames(torch.zeros(20, 32, 32, 3, dtype=torch.uint8), times)], Fraction(30))
    read = read_video(path).times
    assert read.tolist() == pytest.approx(
        (times - times[0]).tolist(), abs=1e-3 if path.suffix in (".mkv", ".webm") else 1e-5
    )
    cut, parts = chance.uniform(0.001, float(read[-1] - read[0])), []
    for span in (TimeRange(0, cut), TimeRange(cut)):
        with media.VideoReader(path, span) as reader:
            parts += [batch.times for batch in reader.batches(7)]
    assert torch.equal(torch.cat(parts), read)


@seeded
def test_a_crop_shows_the_places_that_its_matrix_names_and_inverts(seed):
    x, y = torch.meshgrid(torch.arange(250), torch.arange(250), indexing="xy")
    picture, matrix = (
        torch.stack([x, y, x], 2).byte()[None],
        square_crop_matrices(125 + torch.randn(2) * 8, torch.randn(2).tanh() * 100, 24)[None],
    )
    places = transform_pixel_centres(matrix, 24, 24)
    errors = crop(picture, matrix, 24, 24)[0, :2].permute(1, 2, 0) * 255 + 0.5 - places[0]
    assert errors.abs().max() < 1.01  # bytes are rounded twice
    torch.testing.assert_close(
        transform(invert(matrix), places[0]),
        transform_pixel_centres(torch.eye(2, 3)[None], 24, 24)[0],
        atol=0.01,
        rtol=0,
    )


@seeded
def test_a_window_holds_its_points_and_its_strips_tile_it(seed):
    picture, points = torch.zeros(3000, 2000, 1, dtype=torch.uint8), torch.randn(5, 2) * 1500 + 1000
    window = Rect.around(points, picture)
    for strip in window.strips():
        strip.of(picture)[:] += 1
    x, y = points[((points > 0) & (points < torch.tensor([2000, 3000]))).all(1)].long().T
    assert picture.max() == 1 and picture.sum() == window.width * window.height and picture[y, x].all()


@seeded
def test_batching_keeps_every_frame_in_order(chance, seed):
    sizes, size = [chance.randrange(12) for _ in range(9)], chance.randint(1, 10)
    batches = [Frames(each, each) for each in torch.arange(sum(sizes)).split(sizes)]
    for regrouped in (list(rebatch(batches, size)), list(batch_in_multiples(batches, size))):
        assert torch.equal(Frames.join(regrouped).times, torch.arange(sum(sizes)))
        assert all(len(each) and len(each) % size == 0 for each in regrouped[:-1])


@seeded
def test_retargeting_ignores_the_driver_s_size_and_place_and_keeps_lips_apart(chance, source_path, source2_path, seed):
    source, driver = portrait(source2_path)[1], portrait(source_path)[1]
    poses = [
        {"jaw": chance.uniform(-2, 5), "lids": [chance.random()] * 2, "degrees": (torch.randn(3) * 25).tolist()}
        for _ in range(6)
    ]
    faces, zoom, shift = [acted(driver, **pose) for pose in poses], chance.uniform(0.5, 6), torch.rand(3) * 900
    usual, moved = (
        followed(source, faces),
        followed(source, [face * zoom + shift for face in faces], batch_size=chance.randint(1, 6)),
    )
    assert (usual - moved)[..., :2].abs().max() < 0.2
    assert openness.lip_gaps(head_of(usual).shape).min() > -0.02
    assert (head_of(usual).angles - head_of(source).angles).abs().rad2deg().max() < 43


@seeded
def test_motion_files_and_weights_hold_what_was_written(chance, seed):
    count, rate = chance.randint(1, 70), Fraction(chance.randint(1, 60000), chance.randint(1, 1001))
    take = Observations(torch.randn(count, 478, 3) * 900, torch.rand(count) < 0.8, torch.rand(count).double().cumsum(0))
    write_motion(Path("take.npz"), rebatch([take], chance.randint(1, 20)), rate)
    stored = MotionFile(Path("take.npz"))
    assert stored.frame_rate == rate and all(
        map(torch.equal, Observations.join(list(stored.batches(9))).tensors(), take.tensors())
    )
    tensors = {
        "a": torch.randn(chance.randint(1, 9), 3, 2, 2).to(memory_format=torch.channels_last),
        "b": torch.arange(count),
    }
    Path("w").write_bytes(store.serialise(tensors, {"seed": seed}, torch.float32))
    torch.testing.assert_close(store.read(Path("w")), (tensors, {"seed": seed}), atol=0, rtol=0)


def test_weights_of_version_1_still_open():
    network = read_model(DATA / "v1.safetensors").eval()
    assert network.config.widths == [4, 4] and float(network.posterior.weight.sum().detach()) == pytest.approx(
        0.7287, abs=1e-3
    )


POINTS = {name: (load_face_model().mean[NAMED[name], :2] * 80 + 200).round().tolist() for name in REQUIRED}
TEXTS = {
    "keys.csv": (read_keyframes, "time,smile,yaw\n0,0.1,3\n1.5,0.8,-10\n"),
    "jobs.csv": (
        lambda path: read_jobs(path, None),
        "source,driver,size,start,remix,face,regions\na.jpg,b.mp4,64x64,1:05,hair=c.jpg:0.5,2,eyes\n",
    ),
    "aus.csv": (
        read_table,
        f"frame,timestamp,success,{'_r,'.join(CODES)}_r\n"
        + "".join(f"{n},{n / 25},1{',0.5' * 17}\n" for n in range(9)),
    ),
    "points.csv": (
        lambda path: face_from_file(read_landmarks(path)),
        "name,x,y\n" + "".join(f"{name},{x},{y}\n" for name, (x, y) in POINTS.items()),
    ),
    "points.json": (lambda path: face_from_file(read_landmarks(path)), json.dumps(POINTS)),
    "typed.txt": (lambda path: _typed(path.read_text("latin-1")), "hair=a.jpg:0,5"),
}
PIECES = [
    b"",
    b",",
    b";",
    b"\n",
    b'"',
    b"\x00",
    b"\xff",
    b"-",
    b"nan",
    b"1e999",
    b"9" * 400,
    b"[",
    b"~",
    b"~x/",
    b":",
    b"=",
    b"0",
    b"\t",
    b"null",
]


def _typed(text):
    for read in (
        parsing.seconds,
        parsing.size,
        parsing.face,
        lambda each: parsing.regions([each]),
        lambda each: parsing.donors([each]),
    ):
        with suppress(ValueError):
            read(text)


def damaged(data, chance, reach=None):
    data = bytearray(data)
    for _ in range(chance.randint(1, 3)):
        place = chance.randrange(min(len(data), reach or len(data)) + 1)
        data[place : place + chance.choice([0, 1, 1, 3])] = chance.choice([*PIECES, chance.randbytes(1)])
    return bytes(data)


@pytest.mark.parametrize("name", TEXTS)
def test_a_damaged_text_is_read_or_refused_with_a_message(chance, name):
    (read, text), path = TEXTS[name], Path(name)
    for data in [text.encode(), *(damaged(text.encode(), chance) for _ in range(400))]:
        path.write_bytes(data)
        try:
            read(path)
        except animator.AnimatorError as error:
            assert name in str(error) and data != text.encode()


@pytest.mark.parametrize("name", ["v1.motion.npz", "astronaut-v1.genes.npz", "v1.safetensors"])
def test_a_damaged_stored_file_is_read_or_refused_with_a_message(chance, name):
    networks, path = RemixNetworks(CPU, torch.float32), Path(name)
    read = {"v1.motion.npz": lambda: list(MotionFile(path).batches(8)), "v1.safetensors": lambda: read_model(path)}
    refused = 0
    for attempt in range(200):
        if attempt % 2 and zipfile.is_zipfile(DATA / name):  # inside the archive, where its checksums agree
            with zipfile.ZipFile(DATA / name) as whole, zipfile.ZipFile(path, "w") as archive:
                victim = chance.choice(whole.namelist())
                for member in whole.namelist():
                    archive.writestr(
                        member, damaged(whole.read(member), chance, 150) if member == victim else whole.read(member)
                    )
        else:
            path.write_bytes(damaged((DATA / name).read_bytes(), chance, 600 if attempt % 4 else None))
        try:
            read.get(name, lambda: donor_from_file(path, networks))()
        except animator.AnimatorError as error:
            refused += name in str(error)
    assert refused > 100
