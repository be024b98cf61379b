"""Calibrate a method on a data set of real hands, and write the calibration next to the method.

    python scripts/calibrate.py consensus DATASET

The file holds a few quantiles of strangers' scores and nothing about any one person.
"""

import sys
from importlib.resources import files
from pathlib import Path

from dorsa.evaluation import check_calibration

if __name__ == "__main__":
    method, dataset = sys.argv[1:]
    check = check_calibration(dataset, method)
    Path(str(files(f"dorsa.methods.{method}")), "calibration.json").write_text(check.fitted.to_json() + "\n")
    print(f"{check.stranger_pairs:,} pairs of strangers among {check.people} people")
    for promised, ratio in check.cross_validation.items():
        print(f"promised {promised:g}: people held out matched at {ratio:.2f} times that rate")
