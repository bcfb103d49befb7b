"""Federated learning for factory quality inspection."""

import os

from fedinspect.offline import stop_calls_home

__version__ = "0.1.0"

stop_calls_home()
# We report broken images by name; OpenCV's own log adds only noise.
os.environ.setdefault("OPENCV_LOG_LEVEL", "SILENT")
os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")
os.environ.setdefault("YOLO_VERBOSE", "false")
# NumPy's idle threads would spin for 25 ms after each product, on the cores that the next graph needs.
os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "10")
