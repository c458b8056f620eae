"""Sizes past which input is refused. All are far above real use; docs/reference.md has the nearest."""

# What the user or a model writes.
INPUT_BYTES = 2_000_000  # a task, program, domain, theme or settings file
RECIPE_BYTES = 50_000
INSTRUCTIONS = 10_000
REQUIREMENTS = 10_000
LANES = 32  # instructions that run at once
FAULTS = 100  # faults that one reviewer reports
MUTANTS = 1_000  # for one instruction
READS = 100  # paths that one instruction lists
PROGRAM_LINES = 30_000  # non-blank lines of a Markdown or plain text program, which is slow to parse
PROGRAM_NESTING = 20
WAIT_MINUTES = 525_600  # of --max-wait: a year

# The file store.
STORE_FILES = 200_000
FILE_BYTES = 10_000_000  # larger files stay out of history
PATH_DEPTH = 100  # deeper files stay out of history

# The backups of ignored files that are made before a command.
COPY_BYTES = 100_000_000  # a larger file or folder is not copied
COPY_FILES = 2_000  # a folder with more files is not copied
ALL_COPIES_BYTES = 1_000_000_000
ALL_COPIES_FILES = 10_000

# Processes.
OUTPUT_BYTES = 64_000_000  # a process that prints more is stopped
PROCESSES = 1_000  # of one environment; past that, the command with the most is stopped
BACKGROUND_COMMANDS = 10  # of one agent
SERVICES = 10
MCP_SERVERS = 100  # in one file
MCP_TOOLS = 2_000  # of one server
MCP_MESSAGE_BYTES = 20_000_000
MOUNTS = 1_000  # files and folders that the sandbox hides or makes read-only

# An exported run.
EXPORT_BYTES = 2_000_000_000  # the file, and again all that it unpacks to
EXPORT_EVENTS_BYTES = 300_000_000  # its events, which are all held in memory
EXPORT_CHECKOUT_BYTES = 10_000_000_000  # the files of its last commit

# Pictures and pages.
PICTURE_BYTES = 30_000_000
PICTURE_PIXELS = 64_000_000
ATTACHED_PICTURES = 50  # that one task or message names
PAGE_BYTES = 5_000_000  # of what read_url downloads
