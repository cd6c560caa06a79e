"""Dead channels fail their field, and pictures in transmitted light are refused."""

import cv2
import numpy as np
import pytest
import tifffile
from helpers import STAININGS, count, counts, field, images, run_command
from PIL import Image

import paracount
from paracount.assays.leishmania.bright_field import is_bright_field
from paracount.assays.leishmania.exposure import thumbnail_step
from paracount.assays.malaria.simulation.field import simulate_smear
from paracount.assays.malaria.simulation.scene import Smear


def noise(image):
    return np.random.default_rng(0).normal(100, 3, image.shape).astype(np.uint16)


def cut_short(image):
    return np.where(np.arange(image.size).reshape(image.shape) < 0.6001 * image.size, image, 0)


def saturated(image):
    return np.where(noise(image) > 92, 4095, 4000).astype(np.uint16)


@pytest.mark.parametrize(
    ("channel", "spoil", "cause"),
    [
        ("stain", np.zeros_like, "the parasite channel is blank: every pixel is 0"),
        ("dna", lambda image: np.full_like(image, 100), "the DNA channel is blank: every pixel is 100"),
        ("cytoplasm", np.zeros_like, "the cytoplasm channel is blank"),
        ("stain", saturated, "the parasite channel is saturated throughout"),
        ("stain", cut_short, "the parasite channel is only partly written: 40% of its rows are 0"),
        ("stain", noise, "the parasite channel holds only camera noise"),
    ],
)
def test_a_dead_channel_fails_its_field_at_any_tile_size(channel, spoil, cause):
    channels = images(field())
    channels[channel] = spoil(channels[channel])
    whole, tiled = count(channels), count(channels, tile_size=260)
    assert whole.fields["error"][0].startswith(cause)
    assert whole.fields.equals(tiled.fields)
    assert whole.fields.loc[0, ["status", "counted"]].tolist() == ["failed", False]
    assert whole.wells["percent_infected"].isna().all()


def test_the_published_method_fails_a_dead_channel_too():
    results = count(images(field()) | {"stain": np.zeros_like(field().stain)}, method="published")
    assert results.fields["status"].tolist() == ["failed"]


def test_a_dark_reporter_in_an_uninfected_well_counts_as_no_parasites():
    channels = images(field(infected_share=0, free_parasites=0))
    clipped = np.maximum(noise(channels["stain"]), 106) - 106
    for stain in (noise(channels["stain"]), clipped):
        assert counts(count(channels | {"stain": stain})) == [pytest.approx(40, abs=3), 0, 0]


def test_an_empty_well_has_no_hosts():
    assert counts(count(images(field(hosts=0, free_parasites=0)))) == [0, 0, 0]


def test_a_black_margin_in_every_channel_is_no_fault():
    padded = {name: np.pad(image, [(0, 100), (0, 0)]) for name, image in images(field()).items()}
    assert counts(count(padded)) == pytest.approx(counts(count(images(field()))), abs=4)


@pytest.fixture(scope="module")
def giemsa():
    return simulate_smear(Smear(height_px=400, width_px=500, pixel_um=0.2, parasitaemia=12), [0]).image


def phase_contrast():
    cells = cv2.GaussianBlur(field().cytoplasm.astype(np.float32), (0, 0), 1.5)
    halos = cv2.GaussianBlur(cells, (0, 0), 5) - cells
    return np.random.default_rng(0).poisson(2000 + 1000 * halos / np.abs(halos).max()).astype(np.uint16)


def test_bright_field_is_refused_in_grey_at_any_depth_and_tile_size(giemsa):
    for picture in (giemsa[..., 1], giemsa[..., 1].astype(np.uint16) * 257, phase_contrast()):
        for tile_size in (None, 150):
            with pytest.raises(paracount.InputError, match="bright-field or phase-contrast"):
                count(picture, {}, tile_size=tile_size)


@pytest.mark.parametrize("options", [[], ["--nuclei", "blue"]])
def test_a_giemsa_picture_is_refused_as_such(giemsa, tmp_path, capsys, options):
    Image.fromarray(giemsa).save(tmp_path / "film.png")
    assert run_command("leishmania", tmp_path / "film.png", "-o", tmp_path / "out", *options) == 2
    assert "paracount malaria" in capsys.readouterr().err
    tifffile.imwrite(tmp_path / "dna.tif", field().dna)
    assert run_command("leishmania", tmp_path / "dna.tif", "-o", tmp_path / "out", "--pixel-size", 0.5) == 0


def test_one_bright_field_picture_among_others_fails_alone(giemsa):
    fields = count([field().dna, giemsa[..., 1]], {}).fields
    assert fields["status"].tolist() == ["ok", "failed"]


def test_crowded_nuclei_on_a_high_offset_are_counted():
    crowded = field(hosts=150).dna
    assert counts(count({"dna": crowded + 30_000}, STAININGS["dna"])) == counts(
        count({"dna": crowded}, STAININGS["dna"])
    )


def judged(file, offset=0):
    picture = cv2.imread(str(file), cv2.IMREAD_ANYDEPTH | cv2.IMREAD_GRAYSCALE)
    step = thumbnail_step(picture.shape)
    return is_bright_field(picture[::step, ::step] + np.float32(offset))


def test_real_pictures_are_told_apart(real_data):
    stains = list(real_data.glob("fluorescence/*/images/*"))
    assert len(stains) == 185
    assert [file.name for file in stains if judged(file) or judged(file, 30_000)] == []
    sets = ("iml", "md2019", "mpidb", "phone", "uninfected", "leukocytes", "anaemias")
    smears = [file for name in sets for file in sorted(real_data.glob(f"smears/{name}/images/*"))[:60:6]]
    assert np.mean([judged(file) for file in smears]) >= 0.9
