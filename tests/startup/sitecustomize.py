"""Every Python process that a test starts loads this. It saves a third of torch's start and end."""

import atexit
import gc

gc.set_threshold(200_000)
atexit.register(gc.freeze)
