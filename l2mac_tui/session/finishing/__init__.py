"""The parts of `finish`: commits, their messages, hooks, the branch and the pull request."""
