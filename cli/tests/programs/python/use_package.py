"""Uses and misuses the installed package, on a model of `frames scalar` and on its tape."""

import gc
import sys
import threading
import unittest
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import distribution
from pathlib import Path

import gputape
import numpy as np
from numpy.testing import assert_array_equal

x, t = np.fromfile("in0", "u4").reshape(-1, 4, 16), np.fromfile("in1", "u4")
y = np.fromfile("out0", "u4").reshape(-1, 2, 32)


class Package(unittest.TestCase):
    def test_one_wheel_serves_every_python_and_has_its_types(self):
        self.assertIn("Tag: cp39-abi3-", distribution("gputape").read_text("WHEEL"))
        self.assertTrue(Path(gputape.__file__).with_name("py.typed").exists())


class Model(unittest.TestCase):
    def setUp(self):
        self.model = gputape.Model(Path("net.model"), device=0)

    def test_state_is_carried_until_a_reset_and_results_are_the_callers(self):
        results = [self.model.run(x=frame, t=number)["y"] for number, frame in enumerate(x)]
        self.model.reset()
        results.append(self.model.run(x=x, t=t)["y"])
        self.assertEqual(self.model.inputs["x"], gputape.Port("x", np.dtype("u4"), (4, 16)))
        del self.model
        gc.collect()
        assert_array_equal(results[:-1], y, strict=True)
        assert_array_equal(results[-1], y, strict=True)

    def test_the_layout_of_an_array_does_not_matter(self):
        for frames in np.asfortranarray(x), x.astype(">u4"), x.repeat(2, axis=2)[..., ::2], x.tolist():
            self.model.reset()
            assert_array_equal(self.model.run(x=frames, t=t)["y"], y)
        self.assertEqual(self.model.run(x=x[:0], t=0)["y"].shape, (0, 2, 32))
        self.assertEqual(self.model.run(x=x[:1], t=0)["y"].shape, (1, 2, 32))

    def test_a_misfit_is_named_and_changes_nothing(self):
        for inputs, message in [
            ({"x": x[0].astype("f4"), "t": 0}, r"uint32\[4, 16\], not float32\[4, 16\]"),
            ({"x": x[0].T, "t": 0}, r"uint32\[4, 16\].*not uint32\[16, 4\]"),
            ({"x": x[0], "t": 0.5}, "not float64"),
            ({"x": x[0], "t": -1}, "not int64"),
            ({"x": x[0], "t": "a"}, "<U1"),
            ({"x": x, "t": t[:3]}, "has 3 frames"),
            ({"x": x[0]}, "inputs x, t, and was given x"),
        ]:
            with self.assertRaisesRegex(ValueError, message):
                self.model.run(**inputs)
        assert_array_equal(self.model.run(x=x[0], t=0)["y"], y[0])
        self.model.close()
        self.assertRaisesRegex(gputape.Error, "closed", self.model.reset)
        self.assertRaisesRegex(gputape.Error, "not a model", gputape.Model, "run.tape")

    def test_threads_take_turns(self):
        with ThreadPoolExecutor(4) as pool:
            shared = list(pool.map(lambda _: self.model.run(x=x[0], t=1)["y"].tobytes(), range(40)))
        self.model.reset()
        self.assertCountEqual(shared, [self.model.run(x=x[0], t=1)["y"].tobytes() for _ in range(40)])

    def test_other_threads_run_during_a_step(self):
        # Python then hands the lock over only when a thread lets go of it.
        interval, go, seen = sys.getswitchinterval(), threading.Event(), []
        sys.setswitchinterval(1000)
        other = threading.Thread(target=lambda: seen.append(go.wait()))
        other.start()
        go.set()
        for _ in range(10000):
            if not seen:
                self.model.run(x=x[0], t=0)
        sys.setswitchinterval(interval)
        self.assertTrue(seen)


class Tape(unittest.TestCase):
    def test_any_argument_before_and_after_a_launch(self):
        # A process that has a driver loaded cannot fork its worker.
        with gputape.Model("net.model"):
            tape = gputape.Tape("run.tape")
            self.assertEqual([launch.kernel for launch in tape.launches], ["blend", "stir"] * 6)
            self.assertEqual(tape.arguments(8)[3], gputape.Argument(3, "k", "uint", False, 4))
            state, frame = tape.before(8, "a"), tape.before(8, 2)
            assert_array_equal(tape.after(tape.launches[8], "to"), (state ^ frame >> 3) * 5 + 4, strict=True)
            assert_array_equal(tape.after(6, "to"), frame)
        self.assertRaisesRegex(gputape.InputError, "numbered 0 to 11", tape.after, 12, 0)
        self.assertRaisesRegex(gputape.InputError, r"0 \(to\)", tape.after, 0, "z")


unittest.main()
