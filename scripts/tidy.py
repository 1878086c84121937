"""tidy.py BUILD_FOLDER FILE...: runs clang-tidy on the files, several to a translation unit.

Most of clang-tidy's time goes on system headers, so the files of a folder are joined into one. That
is only a short cut: a file that draws a complaint there, perhaps because it shares a private name
with a neighbour, is judged alone.
"""

import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

CONFIG = Path(__file__).resolve().parent.parent / ".clang-tidy"
FLAG = re.compile(r"-[DIW]|-std=|-isystem")
COMPLAINT = re.compile(r"(?m)^(.+?):(\d+):\d+: error: .*\[([\w.-]+)\S*\]$")
# An #undef makes readability-duplicate-include forget the includes before it.
SEPARATOR = "\n#undef INGOT_NEXT_FILE\n"

Flags = tuple[str, ...]


def flags_by_file(build: Path) -> dict[Path, Flags]:
    """The flags that affect parsing. Clang cannot read the build's precompiled headers."""
    compiler = shlex.split(os.environ.get("CXX", "g++"))
    runtime = subprocess.check_output([*compiler, "-print-libgcc-file-name"], text=True)
    library = f"--gcc-install-dir={Path(runtime.strip()).resolve().parent}"
    found = {}
    for entry in json.loads((build / "compile_commands.json").read_text()):
        words = shlex.split(entry["command"].replace("-isystem ", "-isystem"))
        found[Path(entry["file"]).resolve()] = (library, *filter(FLAG.match, words))
    return found


def must_be_alone(text: str) -> bool:
    """Highway's kernels include themselves, and a neighbour could hide an unused `using`."""
    names = re.findall(r"(?m)^\s*using [\w:]+::(\w+);", text)
    unused = any(len(re.findall(rf"\b{name}\b", text)) == 1 for name in names)
    return unused or "hwy/foreach_target.h" in text


def tidy(file: Path, flags: Iterable[str]) -> str:
    """What clang-tidy said, if it failed."""
    command = ["clang-tidy-22", "--quiet", f"--config-file={CONFIG}", str(file), "--", *flags]
    result = subprocess.run(command, capture_output=True, text=True)
    if result.returncode == 0:
        return ""
    return result.stdout or f"{file}: clang-tidy ended with {result.returncode}\n{result.stderr}"


def tidy_together(files: list[Path], flags: Flags) -> list[str]:
    if len(files) < 2:
        return [tidy(file, flags) for file in files]
    texts = [file.read_text() + SEPARATOR for file in files]
    owners = [file for file, text in zip(files, texts, strict=True) for _ in text.splitlines()]
    with tempfile.TemporaryDirectory() as folder:
        unit = Path(folder, "joined.cpp")
        unit.write_text("".join(texts))
        report = tidy(unit, [*flags, f"-iquote{files[0].parent}", "-ferror-limit=0"])
    if not report:
        return []

    complaints = COMPLAINT.findall(report)
    parsed = all(check != "clang-diagnostic-error" for _, _, check in complaints)
    suspects = {owners[int(line) - 1] for path, line, _ in complaints if path == str(unit)}
    if complaints and parsed and not suspects:
        return [report]  # All of it is about headers.
    suspects = suspects or set(files)
    reports = [tidy(file, flags) for file in sorted(suspects)]
    return reports + tidy_together([file for file in files if file not in suspects], flags)


def main(build: str, *names: str) -> int:
    flags = flags_by_file(Path(build))
    groups: dict[tuple[Path, Flags], list[Path]] = defaultdict(list)
    for file in sorted(Path(name).resolve() for name in names):
        if file not in flags:
            sys.exit(f"{file} is not part of the build in {build}. Is that up to date?")
        groups[file if must_be_alone(file.read_text()) else file.parent, flags[file]].append(file)

    failed = False
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        for reports in pool.map(lambda key: tidy_together(groups[key], key[1]), groups):
            print("".join(reports), end="", flush=True)
            failed |= any(reports)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
