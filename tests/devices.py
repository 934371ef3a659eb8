"""The array libraries and devices that X may be on. Those that are absent are skipped."""

import numpy as np
import pytest

DEVICES = ["strict", "torch-cpu", "torch-cuda", "cupy"]


class Device:
    """Moves values to a device, and back."""

    def __init__(self, name):
        self.name = name
        if name == "strict":
            self._xp = pytest.importorskip("array_api_strict")
            self._place = {"device": self._xp.Device("device1")}  # which NumPy cannot read
        elif name == "cupy":
            self._xp, self._place = pytest.importorskip("cupy"), {}
        else:
            self._xp = pytest.importorskip("torch")
            self._place = {"device": name.removeprefix("torch-")}
            if name == "torch-cuda" and not self._xp.cuda.is_available():
                pytest.skip("PyTorch has no GPU")

    def put(self, values):
        return None if values is None else self._xp.asarray(values, **self._place)

    def get(self, array):
        """Return an array's values, after checking that it is on this device."""
        here = self.put(np.zeros(1))
        assert (type(array), array.device) == (type(here), here.device)
        if self.name == "strict":
            return np.asarray(array.to_device(self._xp.Device("CPU_DEVICE")))
        return array.get() if self.name == "cupy" else array.cpu().numpy()
