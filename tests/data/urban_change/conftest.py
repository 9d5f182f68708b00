import numpy as np
import pytest
import rasterio

PLACE = {"crs": "EPSG:32631", "transform": rasterio.Affine(10, 0, 500_000, 0, -10, 4_000_000)}


@pytest.fixture
def raster(tmp_path):
    """Writes [H, W] or [H, W, bands] below tmp_path/site, by default as a georeferenced GeoTIFF."""

    def write(name, values, **profile):
        path = tmp_path / "site" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        bands = np.moveaxis(np.atleast_3d(values), -1, 0)
        shape = dict(zip(("count", "height", "width"), bands.shape, strict=True))
        profile = {"driver": "GTiff", "dtype": bands.dtype, **shape, **PLACE, **profile}
        with rasterio.open(path, "w", **profile) as dataset:
            dataset.write(bands)
        return path

    return write
