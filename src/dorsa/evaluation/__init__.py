"""Measure methods on a data set, and check or fit their calibration."""

from dorsa.evaluation.calibrating import CalibrationCheck, check_calibration
from dorsa.evaluation.evaluating import Evaluation, evaluate
from dorsa.evaluation.metrics import Metrics, Rate

__all__ = ["CalibrationCheck", "Evaluation", "Metrics", "Rate", "check_calibration", "evaluate"]
