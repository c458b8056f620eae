"""The entry point of a process in the background. `session/background.py` gives it its arguments."""

import os
import sys

from l2mac_tui.cli import main
from l2mac_tui.cli.launcher import Launcher
from l2mac_tui.config.credentials import take_entered_keys

if __name__ == "__main__":
    channel, purpose, *argv = sys.argv[1:]
    os.set_inheritable(int(channel), False)
    take_entered_keys()
    sys.exit(main(argv, Launcher(int(channel), takes_over=purpose == "take-over")))
