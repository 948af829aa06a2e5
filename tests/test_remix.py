import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from conftest import ROOT
from faces import animate, portrait, psnr, read_video, write_video
from PIL import Image, ImageDraw, ImageFilter

import animator
from animator import media
from animator.core import parsing
from animator.models.genes import PRESETS, GeneNetwork
from animator.models.transformer import Transformer
from animator.ops.affine import pixel_centres
from animator.ops.curves import smoothstep
from animator.ops.sampling import remap
from animator.remixing import features, frontal, planes
from animator.remixing.classes import LABELS_OF, PALETTE, PARTS, Label, class_mask
from animator.remixing.composite import Composite, WarpedLayer
from animator.remixing.features import PartOutline, part_outline
from animator.remixing.frontal import FrontalView
from animator.remixing.gene_mix import GeneMix

pytestmark = pytest.mark.usefixtures("in_tmp_path")
ASTRONAUT_SPAN = 62


@pytest.fixture(scope="module")
def parser():
    return animator.Remixer()


def read(path):
    return media.read_photo(Path(path))


def area(labels, part):
    return class_mask(torch.as_tensor(labels), LABELS_OF[part])


def iou(first, second):
    return float((first & second).sum() / (first | second).sum())


def lip_gap(parser, photo):
    head = parser._head(photo)
    return features.lip_gap(PartOutline(head, "mouth", part_outline(head, "mouth", parser._stage.networks)).curves)


def test_parse_writes_a_palette_png_with_each_class_in_its_place(source_path):
    assert animate("parse", source_path).exit_code == 0
    image = Image.open("source.labels.png")
    assert (image.mode, image.size, image.getpalette()[:45]) == ("P", (512, 512), PALETTE.flatten().tolist())
    points = portrait(source_path)[1][:, :2].long().tolist()
    places = {Label.NOSE: points[4], Label.EYES: points[468], Label.SKIN: points[205], Label.HAIR: (225, 45)}
    places |= {Label.CLOTHES: (120, 400), Label.BACKGROUND: (480, 60), Label.TEETH: (224, 145)}
    assert {label: image.getpixel(tuple(place)) for label, place in places.items()} == {each: each for each in places}


@pytest.mark.parametrize("part", PARTS)
def test_only_the_part_and_its_surroundings_change(parser, source_path, source2_path, long_haired_path, part):
    donor = source2_path if part in ("eyes", "mouth", "body") else long_haired_path
    result = animator.Remixer({part: donor}).remix(source_path)
    changed = (torch.from_numpy(result) != read(source_path)).any(2)
    both = area(parser.parse(source_path), part) | area(parser.parse(result), part)
    skin = {"mouth": 0.5, "face": 0.28}.get(part, 0)  # these two move the chin and the skin around them
    far = planes.distance_to(both, ASTRONAUT_SPAN) > 0.2 + skin
    # The result is parsed afresh, which moves the new area's edge by a pixel or two.
    assert changed.sum() > 100 and (changed & far).sum() < 0.02 * changed.sum()
    assert not (changed & (planes.distance_to(both, ASTRONAUT_SPAN) > 0.4 + skin)).any()


def test_hair_takes_the_donor_s_length_and_either_one_s_colour(parser, source_path, long_haired_path):
    results = [
        animator.Remixer({"hair": long_haired_path}, texture=each).remix(source_path) for each in ("receptor", "donor")
    ]
    pictures = [read(source_path).numpy(), *results, read(long_haired_path).numpy()]
    hair = [area(parser.parse(each), "hair") for each in pictures]
    own, kept, taken, donors = (np.median(each[mask], 0) for each, mask in zip(pictures, hair, strict=True))
    assert hair[0][155:175].sum() < 20 and min(hair[1][155:175].sum(), hair[2][155:175].sum()) > 300
    assert (
        np.abs(kept - own).sum() < np.abs(kept - donors).sum()
        and np.abs(taken - donors).sum() < np.abs(taken - own).sum()
    )


@pytest.mark.parametrize("part", PARTS[1:])
def test_a_donor_s_texture_shows_inside_the_part(parser, source_path, source2_path, part):
    kept, taken = (
        animator.Remixer({part: source2_path}, texture=each).remix(source_path).astype(float)
        for each in ("receptor", "donor")
    )
    inside, change = area(parser.parse(source_path), part).numpy(), np.abs(taken - kept).mean(2)
    assert change[inside].mean() > 4 > 20 * change[:, 420:].mean()


def test_shorter_hair_uncovers_the_background(parser, source_path, long_haired_path):
    result, original = animator.Remixer({"hair": source_path}).remix(long_haired_path), read(long_haired_path).numpy()
    before, after = parser.parse(original), parser.parse(result)
    uncovered = (before == Label.HAIR) & (after == Label.BACKGROUND)
    assert uncovered.sum() > 3000 and np.abs(result[uncovered].mean(0) - original[before == 0].mean(0)).max() < 15


@pytest.mark.parametrize(("part", "indices"), [("nose", [64, 294, 2, 4]), ("face", [58, 288, 136, 365, 152])])
def test_a_part_comes_nearer_a_widened_copy_of_itself(source_path, part, indices):
    picture, points = portrait(source_path)
    centre, reach = points[indices, :2].mean(0), 14 if part == "nose" else 40
    offsets = pixel_centres(512, 512) - centre
    swelling = 0.2 * (-((offsets.norm(dim=2, keepdim=True) / reach / 1.5) ** 4)).exp() * torch.tensor([1, 0])
    wider = remap(picture, (centre + offsets * (1 - swelling))[None])[0]
    media.write_photo(Path("wider.png"), wider)
    result = torch.from_numpy(animator.Remixer({part: "wider.png"}).remix(source_path))
    near = (offsets.abs() < torch.tensor([1.3, 0.5]) * reach).all(2) & (offsets[..., 0].abs() > 0.6 * reach)
    assert psnr(result[near], wider[near]) > psnr(picture[near], wider[near]) + 1


def test_trying_a_jaw_and_reading_it_again_finds_more_of_a_known_change(monkeypatch, source_path):
    picture, points = portrait(source_path)
    offsets = pixel_centres(512, 512) - points[17, :2]
    swelling = 0.12 * (-((offsets[..., 1:] / 35) ** 4)).exp() * smoothstep(offsets[..., :1].abs(), 70, 40)
    wider = remap(picture, (points[17, :2] + offsets * (1 - swelling * torch.tensor([1, 0])))[None])[0]
    media.write_photo(Path("wider.png"), wider)
    corrected = torch.from_numpy(animator.Remixer({"face": "wider.png"}).remix(source_path))
    monkeypatch.setattr(GeneMix, "_correct", lambda mix, parts: None)
    plain = torch.from_numpy(animator.Remixer({"face": "wider.png"}).remix(source_path))
    near = ((offsets.abs() - torch.tensor([36, 0])).abs() < 12).all(2)
    assert psnr(corrected[near], wider[near]) > psnr(plain[near], wider[near]) + 0.5


def test_an_iris_stays_round_in_a_taller_eye(parser, source_path):
    head = parser._head(np.array(Image.open(source_path).crop((160, 40, 290, 190)).resize((780, 900))))
    eye, centre = part_outline(head, "eyes", parser._stage.networks), head.points[468, :2]
    dot = (pixel_centres(900, 780) - centre).norm(dim=2) < 9
    picture, middles = dot[..., None].byte().repeat(1, 1, 3) * 255, eye.view(2, -1, 2).mean(1).repeat_interleave(2, 0)
    taller = eye + (eye - middles[:, None]) * torch.tensor([0, 0.5])
    drawn = features.PartWarp(head, "eyes", eye, taller).warp(picture)[0][..., 0] > 127
    assert [drawn.any(axis).sum() for axis in (0, 1)] == pytest.approx([18, 18], abs=2)


def test_the_chin_rises_as_a_mouth_closes(source_path, source2_path):
    media.write_photo(Path("shut.png"), torch.from_numpy(animator.Remixer({"mouth": source2_path}).remix(source_path)))
    rise = (portrait(source_path)[1] - portrait(Path("shut.png").resolve())[1])[:, 1]
    assert rise[152] > 0.025 * ASTRONAUT_SPAN and rise[[33, 263]].abs().max() < 1


def test_an_amount_goes_part_of_the_way(parser, source_path, source2_path):
    results = [animator.Remixer({"mouth": (source2_path, each)}).remix(source_path) for each in (0, 0.5, 1)]
    assert np.array_equal(results[0], read(source_path))
    gaps = [lip_gap(parser, each) for each in results]
    assert gaps[0] - 0.015 > gaps[1] > gaps[2] + 0.015


def test_a_donor_s_tilt_size_and_framing_do_not_matter(source_path, source2_path):
    Image.open(source2_path).rotate(15, Image.BICUBIC).resize((768, 900)).crop((100, 0, 700, 700)).save("tilted.png")
    usual, tilted = (
        torch.from_numpy(animator.Remixer(dict.fromkeys(["mouth", "nose", "face"], each)).remix(source_path))
        for each in (source2_path, "tilted.png")
    )
    assert psnr(usual, tilted) > psnr(usual, read(source_path)) + 8


def test_a_part_from_the_receptor_itself_changes_next_to_nothing(source_path):
    result = animator.Remixer(dict.fromkeys(PARTS, source_path)).remix(source_path)
    assert psnr(torch.from_numpy(result)[:230, 130:320], read(source_path)[:230, 130:320]) > 28


def test_steps_make_a_strip_or_a_video(source_path, source2_path):
    for output in ("strip.png", "morph.mp4"):
        assert (
            animate("remix", source_path, "--part", f"mouth={source2_path}", "--steps", 3, "-o", output).exit_code == 0
        )
    first, middle, last = read("strip.png").chunk(3, 1)
    assert torch.equal(first, read(source_path)) and psnr(first, middle) > psnr(first, last)
    assert np.array_equal(last, animator.Remixer({"mouth": source2_path}).remix(source_path))
    assert len(frames := read_video(Path("morph.mp4"))) == 3 and psnr(frames.pixels[2], last) > 30


def test_a_gene_file_is_a_donor_even_of_teeth(parser, source_path, source2_path):
    assert animate("genes", source_path).exit_code == 0
    from_file, from_photo = (
        animator.Remixer({"nose": each}).remix(source2_path) for each in ("source.genes.npz", source_path)
    )
    assert psnr(torch.from_numpy(from_file), torch.from_numpy(from_photo)) > 50
    smiling = animator.Remixer({"mouth": "source.genes.npz"}).remix(source2_path)
    assert lip_gap(parser, smiling) > lip_gap(parser, source2_path) + 0.03
    assert (
        "no texture" in animate("remix", source2_path, "--part", "nose=source.genes.npz", "--texture", "donor").stderr
    )


def test_a_gene_file_of_version_1_opens_whatever_weights_made_it(monkeypatch, source_path, source2_path):
    # This file was written with even the slightest turn taken out, so the photo is read that way too.
    monkeypatch.setattr(frontal, "_FACING", -1)
    monkeypatch.setattr(frontal, "_TURNED", 0)
    stored = ROOT / "tests" / "data" / "astronaut-v1.genes.npz"
    with np.load(stored) as arrays:
        np.savez("other.npz", **dict(arrays) | {"encoders": "other", "genes": 0 * arrays["genes"]})
    results = [
        torch.from_numpy(animator.Remixer({"nose": each}).remix(source2_path))
        for each in (source_path, stored, "other.npz")
    ]
    assert min(psnr(results[0], each) for each in results[1:]) > psnr(results[0], read(source2_path)) + 6


def test_a_transformer_that_overflows_leaves_the_draft(monkeypatch, source_path, long_haired_path):
    remixer = animator.Remixer({"hair": long_haired_path})
    usual = torch.from_numpy(remixer.remix(source_path))
    monkeypatch.setattr(Transformer, "forward", lambda network, face, *rest: face * torch.inf)
    assert 30 < psnr(torch.from_numpy(remixer.remix(source_path)), usual) < 70


def test_a_cut_out_s_alpha_follows_its_new_hair(source_path, long_haired_path):
    media.write_photo(
        Path("cut.png"), torch.from_numpy(animator.Animator(source_path, background="transparent").edit())
    )
    before, after = (
        read("cut.png")[..., 3],
        torch.from_numpy(animator.Remixer({"hair": long_haired_path}).remix("cut.png"))[..., 3],
    )
    assert ((before < 50) & (after > 200)).sum() > 300 < ((before > 200) & (after < 50)).sum()
    assert torch.equal(before[260:], after[260:])


class TestPaintedMaps:
    @pytest.fixture
    def labels(self, parser, source_path):
        return Image.fromarray(PALETTE.numpy()[parser.parse(source_path)])

    @staticmethod
    def brushed(labels, box, label):
        soft = Image.new("L", labels.size)
        ImageDraw.Draw(soft).ellipse(box, 255)
        return Image.composite(
            Image.new("RGB", labels.size, tuple(PALETTE[label].tolist())),
            labels,
            soft.filter(ImageFilter.GaussianBlur(1.5)),
        )

    @pytest.mark.parametrize("name", ["map.png", "map.jpg", "map.gif"])
    def test_an_unedited_map_gives_the_photo_back(self, labels, source_path, name):
        labels.save(name, quality=90)
        assert animate("remix", source_path, "--labels", name).exit_code == 0
        assert torch.equal(read("source--remixed.png"), read(source_path))

    @pytest.mark.parametrize("mode", ["RGB", "P"])
    def test_soft_strokes_grow_the_hair(self, parser, labels, source_path, mode):
        self.brushed(labels, (262, 70, 320, 160), Label.HAIR).convert(mode, palette=Image.ADAPTIVE).save("map.png")
        result = parser.remix(source_path, "map.png")
        assert area(parser.parse(result), "hair")[100:140, 295:310].float().mean() > 0.8
        assert np.array_equal(result[100:160, 200:250], read(source_path)[100:160, 200:250])

    def test_a_fuller_lip(self, parser, labels, source_path):
        result = parser.remix(source_path, np.array(self.brushed(labels, (208, 149, 240, 162), Label.LOWER_LIP)))
        lip, chin = read(source_path).numpy()[[150, 157], 218:230].mean(1)
        now = result[157, 218:230].mean(0)
        assert np.abs(now - lip).sum() < np.abs(now - chin).sum()

    def test_what_cannot_be_rendered_is_named(self, labels, source_path):
        wrong = {"is 256 x 256 pixels, but the photo is 512 x 512": labels.resize((256, 256))}
        wrong["changes the hat"] = self.brushed(labels, (170, 0, 290, 40), Label.HAT)
        wrong["erases the eyebrows"] = Image.fromarray(
            np.where((np.array(labels) == (128, 0, 255)).all(2, keepdims=True), PALETTE[1], labels)
        )
        ImageDraw.Draw(labels).rectangle((20, 20, 90, 90), (90, 90, 200))
        for cause, image in (wrong | {"#5a5ac8": labels}).items():
            image.save("map.png")
            refused = animate("remix", source_path, "--labels", "map.png")
            assert refused.exit_code == 1 and cause in refused.stderr


def test_refusals_name_the_cause(source_path, source2_path):
    media.write_photo(Path("wall.png"), torch.full((90, 90, 3), 99, dtype=torch.uint8))
    shutil.copy(source2_path, "donor.jpg")
    np.savez("empty.npz", genes_version=1)
    for words, status, cause in [
        ((source_path, "--part", "ears=donor.jpg"), 2, "hair, eyebrows, eyes, nose, mouth, face, body"),
        ((source_path, "--part", "nose=donor.jpg:1.5"), 2, "from 0 to 1"),
        ((source_path, "--part", "nose=donor.jpg", "--part", "nose=wall.png"), 2, "two donors"),
        ((source_path,), 2, "--part a donor, as hair=donor.jpg"),
        ((source_path, "--part", "hair=donor.jpg"), 1, "donor.jpg shows no hair to give: a hat covers the hair"),
        ((source_path, "--part", "nose=wall.png"), 1, "wall.png shows no face"),
        (("wall.png", "--part", "nose=donor.jpg"), 1, "wall.png shows no face"),
        ((source_path, "--part", "nose=empty.npz"), 1, "damaged or incomplete gene file"),
        ((source_path, "--part", "nose=donor.jpg", "-o", "donor.jpg", "--overwrite"), 1, "also an input"),
    ]:
        refused = animate("remix", *words)
        assert refused.exit_code == status and cause in refused.stderr
    assert not list(Path().glob("*remixed*"))


def test_donors_are_read_as_people_type_them():
    Path("odd:1").touch()
    typed = ["Hair=a=b.jpg:0,5", "eyes, nose=C:/faces/b.jpg:25%", "mouth=odd:1", "body=~/c.png"]
    assert parsing.donors(typed) == {
        "hair": (Path("a=b.jpg"), 0.5),
        "eyes": (Path("C:/faces/b.jpg"), 0.25),
        "nose": (Path("C:/faces/b.jpg"), 0.25),
        "mouth": (Path("odd:1"), 1),
        "body": (Path.home() / "c.png", 1),
    }


def test_a_remixed_photo_is_animated_from_files_batches_and_a_camera(source_path, long_haired_path, short_driver):
    remixed = torch.from_numpy(animator.Remixer({"hair": long_haired_path}).remix(source_path))
    option = "--remix", f"hair={long_haired_path}"
    Path("jobs.csv").write_text(
        f"source,driver,output,remix,end\n{source_path},{short_driver},job.mp4,{option[1]},0.2\n"
    )
    assert animate(source_path, short_driver, *option, "--end", 0.2, "-o", "file.mp4").exit_code == 0
    assert animate("batch", "jobs.csv", "-o", "out").exit_code == 0
    assert (
        animate("live", source_path, *option, "--camera", short_driver, "--no-window", "--record", "live.mp4").exit_code
        == 0
    )
    for name in ("file.mp4", "out/job.mp4", "live.mp4"):
        first = read_video(Path(name)).pixels[0]
        assert psnr(first, remixed) > psnr(first, read(source_path)) + 4


def test_a_video_receptor_does_not_flicker(parser, source_path, long_haired_path):
    torch.manual_seed(0)
    still = read(source_path)[:256, 96:352]
    write_video(Path("noisy.mp4"), [(still + 3 * torch.randn(still.shape)).clamp(0, 255).byte() for _ in range(10)])
    assert animate("remix", "noisy.mp4", "--part", f"hair,nose={long_haired_path}").exit_code == 0
    before, after = (read_video(Path(name)) for name in ("noisy.mp4", "noisy--remixed.mp4"))
    assert torch.equal(before.times, after.times)
    edited = (after.pixels[5].float() - before.pixels[5]).abs().amax(2) > 20
    flicker = [each.pixels.float().diff(dim=0).abs()[:, edited].mean() for each in (before, after)]
    assert edited.sum() > 2000 and flicker[1] < 1.3 * flicker[0]


def test_a_video_keeps_its_own_speech_and_sound(source_path, short_driver, system_ffmpeg):
    assert animate("remix", short_driver, "--part", f"mouth={source_path}", "-o", "out.mp4").exit_code == 0
    assert [stream["codec_type"] for stream in system_ffmpeg.probe(Path("out.mp4"))["streams"]] == ["video", "audio"]
    parser, videos = animator.Remixer(), [read_video(path).pixels for path in (short_driver, Path("out.mp4"))]
    assert len(videos[1]) == 36
    for frame in (0, 35):
        assert lip_gap(parser, videos[1][frame].numpy()) == pytest.approx(
            lip_gap(parser, videos[0][frame].numpy()), abs=0.025
        )


def test_the_frontal_view_and_its_inverse_agree(source2_path):
    frontal, places = (
        FrontalView(portrait(source2_path)[1]),
        torch.rand(200, 2, generator=torch.manual_seed(0)) * 2.4 - 1.2,
    )
    assert (frontal.from_picture(frontal.to_picture(places)) - places).norm(dim=1).max() < 0.03


def test_a_collage_keeps_full_size_detail_and_leaves_the_rest_exact():
    picture = torch.randint(256, (700, 900, 3), dtype=torch.uint8, generator=torch.manual_seed(0))
    cover, view = torch.zeros(70, 90), torch.eye(2, 3) * 10
    cover[10:60, 10:50] = 1
    shifted = WarpedLayer(None, pixel_centres(70, 90) * 10 + torch.tensor([7, 0]), cover)
    result = Composite(torch.zeros(3, 70, 90), [shifted]).over(picture, cover, view)
    assert torch.equal(result[:, 510:], picture[:, 510:]) and torch.equal(result[:90], picture[:90])
    assert psnr(result[110:590, 110:490], picture[110:590, 117:497]) > 35


def test_the_paper_s_preset_has_its_sizes():
    with torch.device("meta"):
        network = GeneNetwork(PRESETS["paper"])
        genes = network.encode(torch.empty(2, 7, 3, 256, 256))
        parts = network.decode_parts(genes)
        assert (genes.shape, parts.shape) == ((2, 7, 128), (2, 7, 4, 256, 256))
        assert network.decode(genes, parts, genes).shape == (2, 12, 256, 256)
