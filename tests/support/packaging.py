"""The charts, as a release packages them."""

import shutil

import yaml

from tests.support.programs import ROOT, helm, run


def packaged_charts(folder, **defaults):
    """Copy the charts, with images to default to and the library chart built in.

    `defaults` replace those of the library chart.
    """
    for source in (ROOT / "charts", ROOT / "tests/charts"):
        shutil.copytree(source, folder, dirs_exist_ok=True)
    for name, changes in (("truready", defaults), ("task-controller", {})):
        path = folder / name / "values.yaml"
        values = yaml.safe_load(path.read_text()) | changes
        values["image"]["repository"] = name
        path.write_text(yaml.safe_dump(values))
    for chart in folder.glob("*/Chart.yaml"):
        if "dependencies" in chart.read_text():
            run(helm(4), "dependency", "update", "--skip-refresh", chart.parent)
    return folder
