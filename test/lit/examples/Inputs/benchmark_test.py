import fcntl
import math
import tempfile
import time
import unittest
from pathlib import Path

import numpy as np
from case import Case, parse_cases
from commands import Commands, StepError
from frames import FramesResult, frames_of, preprocess
from gpu_lock import GpuLock
from measure import Check, limit_for, relative_l2


class Measure(unittest.TestCase):
    def test_relative_l2(self):
        self.assertAlmostEqual(relative_l2(np.float32([3, 5]), np.float32([3, 4])), 0.2)

    def test_nan_and_other_shapes_are_infinitely_far(self):
        self.assertEqual(relative_l2(np.float32([3, np.nan]), np.float32([3, 4])), math.inf)
        self.assertEqual(relative_l2(np.ones((1, 2)), np.ones(2)), math.inf)

    def test_the_limit_grows_only_where_pytorch_misses_it(self):
        self.assertEqual(limit_for("fp16", 0.009), 0.01)
        self.assertAlmostEqual(limit_for("fp16", 0.02), 0.03)
        self.assertEqual(limit_for("fp16", math.inf), 0.01)
        self.assertEqual(limit_for("fp32", 0.02), 1e-4)

    def test_a_check_must_be_able_to_fail(self):
        self.assertIsNone(Check("y", 0.01, 0.01, None, other_input=0.11).problem())
        self.assertIn("too weak", Check("y", 0.01, 0.01, None, other_input=0.09).problem())
        self.assertIn("is off by", Check("y", 0.011, 0.01, None, other_input=1).problem())


class Frames(unittest.TestCase):
    def test_a_blue_pixel(self):
        blue = np.uint8([[[[255, 0, 0]]]])
        np.testing.assert_allclose(preprocess(blue).ravel(), [-0.485 / 0.229, -0.456 / 0.224, 0.594 / 0.225], 1e-6)
        np.testing.assert_array_equal(frames_of(preprocess(blue)), blue)

    def test_frames_must_be_as_exact_and_as_fast(self):
        self.assertTrue(FramesResult(1e-3, 1e-2, 100, 100).passed())
        self.assertFalse(FramesResult(2e-2, 1e-2, 100, 100).passed())
        self.assertFalse(FramesResult(1e-3, 1e-2, 102, 100).passed())


class Cases(unittest.TestCase):
    def test_defaults_lists_and_flags(self):
        self.assertEqual(parse_cases("crnn"), [Case("crnn", 1, "fp16")])
        flags = ("--cudnn", "none")
        self.assertEqual(parse_cases("yolo:1,8:fp32:--cudnn none"), [Case("yolo", n, "fp32", flags) for n in (1, 8)])


class Processes(unittest.TestCase):
    def setUp(self):
        self.file = Path(self.enterContext(tempfile.TemporaryDirectory())) / "file"

    def free_for(self, kind):
        with self.file.open() as other:
            try:
                fcntl.flock(other, kind | fcntl.LOCK_NB)
            except BlockingIOError:
                return False
        return True

    def test_timing_keeps_everyone_out_until_its_work_has_drained(self):
        free_while_draining = []
        lock = GpuLock(self.file, lambda: free_while_draining.append(self.free_for(fcntl.LOCK_SH)))
        with lock.hold(timing=True), lock.hold(timing=False):
            self.assertFalse(self.free_for(fcntl.LOCK_SH))
        self.assertEqual(free_while_draining, [False])
        self.assertTrue(self.free_for(fcntl.LOCK_EX))

    def test_other_work_keeps_out_only_timing(self):
        with GpuLock(self.file).hold(timing=False):
            self.assertTrue(self.free_for(fcntl.LOCK_SH))
            self.assertFalse(self.free_for(fcntl.LOCK_EX))

    def test_a_failure_quotes_the_log(self):
        with self.assertRaisesRegex(StepError, r"(?s)step ended with status 3.*\n +broken$"):
            Commands(60, 60).run("step", ["sh", "-c", "echo broken >&2; exit 3"], self.file, {})

    def test_a_time_limit_ends_the_command_and_its_children(self):
        start = time.monotonic()
        with self.assertRaisesRegex(StepError, "ran out of time"):
            Commands(0.1, 60).run("step", ["sh", "-c", "sleep 60 & sleep 60"], self.file, {})
        self.assertLess(time.monotonic() - start, 30)


unittest.main()
