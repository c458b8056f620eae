"""Sizes past which input is refused. All are far above real use; docs/reference.md lists them."""

INPUT_BYTES = 2_000_000  # a task, program, domain, theme or settings file
INSTRUCTIONS = 10_000
REQUIREMENTS = 10_000
LANES = 32  # instructions at once
FAULTS = 100  # that one reviewer reports
READS = 100  # paths that one instruction lists
PROGRAM_LINES = 30_000  # that are not blank, in a Markdown or plain text program, which is slow to read
PROGRAM_NESTING = 20
FILE_BYTES = 10_000_000  # larger files stay out of history
STORE_FILES = 200_000
OUTPUT_BYTES = 64_000_000  # a process that prints more is stopped
PATH_DEPTH = 100  # deeper files stay out of history
COPY_BYTES = 100_000_000  # an ignored file or folder that is larger is not copied before a command
COPY_FILES = 2_000  # nor a folder with more files
ALL_COPIES_BYTES = 1_000_000_000
ALL_COPIES_FILES = 10_000
MOUNTS = 1_000  # files and folders that the sandbox hides or makes read-only
