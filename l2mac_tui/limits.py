"""Sizes past which input is refused. All are far above real use; docs/reference.md lists them."""

INPUT_BYTES = 2_000_000  # a task, program, domain, theme or settings file
INSTRUCTIONS = 10_000
REQUIREMENTS = 10_000
PROGRAM_NESTING = 20
FILE_BYTES = 10_000_000  # larger files stay out of history
STORE_FILES = 200_000
OUTPUT_BYTES = 64_000_000  # a process that prints more is stopped
