"""From one instruction's last reply to the next one's first request: python -m tests.benchmarks.briefing [FILES]

It runs 20 instructions among 10,000 source files, in Python and in TypeScript. The time includes finishing the earlier
instruction. The figures are medians of one run.
"""

import json
import sys
from itertools import pairwise
from statistics import median

from tests.benchmarks.common import COMMAND, PLAIN, bench, timed
from tests.support.calls import complete

INSTRUCTIONS = 20
FORMS = {
    "py": "from lib{other}.file{n} import part_{n}_0\n" + "def part_{n}_K(amount, rate=19):\n    return amount\n\n",
    "ts": 'import {{ a }} from "../lib{other}/file{n}"\n' + "export function part_{n}_K(amount: number) {{\n}}\n",
}


def source(suffix, number, files):
    imports, definition = FORMS[suffix].format(n=number, other=(number + 77) % files // 50).split("\n", 1)
    return "\n".join([imports, *(definition.replace("K", str(k)) for k in range(20))])


def waits(files, suffix):
    with bench() as rig:
        rig.project({f"lib{n // 50}/file{n}.{suffix}": source(suffix, n, files) for n in range(files)})
        chosen = range(0, files - 1, files // INSTRUCTIONS)
        texts = [f"In lib{n // 50}/file{n}.{suffix}, call part_{n + 1}_3() with the rate." for n in chosen]
        (program := rig.root.with_name("program.json")).write_text(json.dumps(texts))
        rig.server.model = lambda _: complete()
        timed(*COMMAND, "run", "Build it.", "-C", rig.root, "--program", program, "--headless", *PLAIN)
        assert all("# Signatures" in seen.opening for seen in rig.server.requests)
        return [later.time - earlier.time for earlier, later in pairwise(rig.server.requests)]


if __name__ == "__main__":
    for language in FORMS:
        seconds = waits(int(sys.argv[1]) if sys.argv[1:] else 10_000, language)
        print(f"{language}: median {median(seconds):.2f} s, longest {max(seconds):.2f} s")
