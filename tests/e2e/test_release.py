"""The lab runs what `make release` has built."""

import json
import os
import subprocess
import tarfile
from pathlib import Path

import yaml

from sidecar.base.version import __version__


def test_the_wheel_the_chart_and_the_images_have_one_version(lab):
    folder = Path(os.environ["E2E_RELEASE"])
    chart, wheel = f"readygate-{__version__}.tgz", f"readygate-{__version__}-py3-none-any.whl"
    assert {path.name for path in folder.iterdir()} == {chart, wheel}
    with tarfile.open(folder / chart) as archive:
        assert yaml.safe_load(archive.extractfile("readygate/Chart.yaml"))["version"] == __version__
    for variable in ("E2E_IMAGE", "E2E_FULL_IMAGE"):
        command = ["buildah", "inspect", "--type=image", os.environ[variable]]
        config = json.loads(subprocess.run(command, check=True, capture_output=True).stdout)["OCIv1"]["config"]
        assert (config["Labels"]["org.opencontainers.image.version"], config["User"]) == (__version__, "65532:65532")
