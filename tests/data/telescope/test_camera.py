from typing import get_args

import numpy as np
import pytest

from newbob.data.telescope.camera import Camera
from newbob.data.telescope.settings import MappingName
from newbob.utils.errors import UserError

METHODS = get_args(MappingName)


def single_pixels(camera, method, size=None):
    """The image of a unit charge in each pixel."""
    mapping = camera.mapping(method, size or camera.natural_size(method))
    return mapping.spread(np.eye(len(camera.points)))


@pytest.mark.parametrize("degrees", [0, 10.9, 30, -30, 40.893])
@pytest.mark.parametrize("method", METHODS)
def test_every_pixel_keeps_its_charge(hexagons, method, degrees):
    images = single_pixels(Camera(*hexagons(degrees=degrees)), method)
    np.testing.assert_allclose(images.sum((1, 2)), 1, rtol=1e-5)
    assert images.min() >= (-0.1 if method == "bicubic" else 0)
    assert not images[:, 0, 0].any()  # outside the camera


@pytest.mark.parametrize("size", [4, 7, 50])
@pytest.mark.parametrize("method", ["bilinear", "nearest", "rebinning"])
def test_charge_is_kept_on_any_grid(hexagons, method, size):
    images = single_pixels(Camera(*hexagons()), method, size)
    np.testing.assert_allclose(images.sum((1, 2)), 1, rtol=1e-5)


@pytest.mark.parametrize("method", METHODS)
def test_rotation_is_undone(hexagons, method):
    straight, turned = Camera(*hexagons()), Camera(*hexagons(degrees=19))
    assert np.degrees(turned.rotation) == pytest.approx(19)
    np.testing.assert_allclose(turned.points, straight.points, atol=1e-9)
    side = np.arange(straight.natural_size(method))
    centres = [single_pixels(each, method).sum(2) @ side for each in (straight, turned)]
    np.testing.assert_allclose(*centres, atol=0.5)


def test_bilinear_reproduces_a_plane(hexagons):
    camera = Camera(*hexagons(degrees=7))
    image = camera.mapping("bilinear", 30).sample((camera.points @ [2, -3] + 1)[None])[0]
    centres = ((np.arange(30) + 0.5) / 30 - 0.5) * 2 * (4 + 1 / np.sqrt(3))
    expected = 2 * centres[:, None] - 3 * centres + 1
    np.testing.assert_allclose(image[8:22, 8:22], expected[8:22, 8:22], atol=1e-4)


def test_bicubic_reproduces_a_quadratic_and_refuses_a_coarse_grid(hexagons):
    def quadratic(x, y):
        return x**2 - 2 * x * y + 3 * y**2 + y

    camera = Camera(*hexagons(rings=6, degrees=7))
    image = camera.mapping("bicubic", 30).sample(quadratic(*camera.points.T)[None])[0]
    centres = ((np.arange(30) + 0.5) / 30 - 0.5) * 2 * (6 + 1 / np.sqrt(3))
    expected = quadratic(centres[:, None], centres)
    np.testing.assert_allclose(image[9:21, 9:21], expected[9:21, 9:21], atol=1e-4)

    coarsest = single_pixels(camera, "bicubic", 16)
    np.testing.assert_allclose(coarsest.sum((1, 2)), 1, rtol=1e-5)
    assert np.abs(coarsest).sum((1, 2)).max() < 2
    with pytest.raises(UserError, match="image_size of 16 or more"):
        camera.mapping("bicubic", 15)


def test_oversampling_gives_quarters_and_offsets_alternate_rows(hexagons):
    images = single_pixels(Camera(*hexagons()), "oversampling")
    corners = np.array([np.argwhere(image)[0] for image in images])
    for image, (i, j) in zip(images, corners, strict=True):
        np.testing.assert_array_equal(image[i : i + 2, j : j + 2], 0.25)
    assert images.sum(0).max() == 0.25
    assert len({(i + j // 2) % 2 for i, j in corners}) == 1


def test_axial_addressing_keeps_neighbours_adjacent(hexagons):
    x, y = hexagons()
    cells = np.array([np.argwhere(image == 1)[0] for image in single_pixels(Camera(x, y), "axial")])
    first, second = np.nonzero(np.isclose(np.hypot(x[:, None] - x, y[:, None] - y), 0.05))
    steps = set(map(tuple, cells[first] - cells[second]))
    assert steps == {(1, 0), (-1, 0), (0, 1), (0, -1), (1, -1), (-1, 1)}


def test_square_pixels_become_cells_across_gaps_between_modules():
    side = np.arange(16) + 0.3 * (np.arange(16) // 8)
    camera = Camera(np.repeat(side, 16), np.tile(side, 16))
    charges = np.arange(256.0)
    assert camera.natural_size("bilinear") == 16
    np.testing.assert_array_equal(
        camera.mapping("bilinear", 16).spread(charges[None]).flat, charges
    )


def test_a_grid_that_is_too_small_is_refused(hexagons):
    with pytest.raises(UserError, match="image_size of 18 or more"):
        Camera(*hexagons()).mapping("oversampling", 17)
