"""The file store: a git work tree. The only package that imports GitPython and watchdog."""
