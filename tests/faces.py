"""Faces and performances for tests."""

import functools
from fractions import Fraction

import torch
from click.testing import CliRunner

from animator import media
from animator.cli.main import commands
from animator.core.batches import Frames, Observations
from animator.core.options import RetargetOptions
from animator.core.state import FaceState, GroupState, PosedShape
from animator.core.streams import BatchStream
from animator.face import openness
from animator.face.fit import FaceFit
from animator.face.pose import fit_pose
from animator.models.face import load_face_model
from animator.motion.performance import Performance
from animator.motion.retargeter import REST_FRAMES, Retargeter
from animator.motion.sliders import apply_sliders, slider_table
from animator.rendering.renderer import Renderer
from animator.tracking import Tracker

CPU = torch.device("cpu")


def animate(*arguments):
    return CliRunner().invoke(commands, list(map(str, arguments)), catch_exceptions=False)


@functools.cache
def portrait(path):
    picture = media.read_photo(path)
    return picture, Tracker(CPU).locate(picture)


def head_of(points):
    return fit_pose(points.view(-1, 478, 3))


def acted(points, *, jaw=0.0, lids=(1.0, 1.0), degrees=(0, 0, 0), gaze=(0, 0)):
    """The same face with its jaw dropped, its lids scaled and its head turned."""
    head, model = head_of(points), load_face_model()
    shape = head.shape + jaw * model.basis[0]
    shape = openness.with_lid_gaps(shape, openness.lid_gaps(shape) * torch.tensor(lids)[:, None])
    shape = openness.with_gaze(shape, openness.gaze(shape) + torch.tensor(gaze))
    angles = head.angles + torch.tensor(degrees).deg2rad()
    shape = shape + model.view_offsets(angles) - model.view_offsets(head.angles)
    return PosedShape(shape, angles, head.position, head.scale).points[0]


def clock(count):
    return torch.arange(count, dtype=torch.float64) / 30


def performance(faces):
    """Landmarks at 30 fps; None is a frame without a face."""
    points = torch.stack([torch.zeros(478, 3) if face is None else face for face in faces])
    return Observations(points, torch.tensor([face is not None for face in faces]), clock(len(faces)))


def in_batches(whole, size):
    return [whole[start : start + size] for start in range(0, len(whole), size)]


def retargeted(source, batches, look_ahead=REST_FRAMES, **options):
    """The source's states, for batches of a driver's observations."""
    driver = BatchStream(map(Performance.of_face, batches), Fraction(30))
    retargeter = Retargeter([FaceFit.from_points(source)], RetargetOptions(**options), look_ahead)
    return GroupState.join(list(retargeter(driver))).faces[0]


def followed(source, faces, mode="relative", batch_size=8, **following):
    return retargeted(source, in_batches(performance(faces), batch_size), motion=mode, **following).points


def followed_live(source, driver):
    return retargeted(source, in_batches(driver, 1), look_ahead=0)


def edited(points, sliders, count):
    return apply_sliders(FaceFit.from_points(points), slider_table(sliders, count)).points


def state_of(points):
    return FaceState.of(head_of(points))


def renderer_of(picture, points, networks):
    return Renderer(picture, FaceFit.from_points(points), CPU, networks)


def tracked(pictures, batch_size=8):
    frames = Frames(torch.stack(list(pictures)), clock(len(pictures)))
    return Observations.join(list(Tracker(CPU).track(in_batches(frames, batch_size))))


def read_video(path):
    with media.VideoReader(path) as reader:
        return Frames.join(list(reader.batches(16)))


def write_video(path, pictures):
    height, width = pictures[0].shape[:2]
    with media.VideoWriter(path, width=width, height=height, frame_rate=Fraction(30)) as writer:
        writer.write(Frames(torch.stack(list(pictures)), clock(len(pictures))))
    return path


def psnr(first, second):
    return -10 * ((first.double() - second.double()) / 255).square().mean().log10()
