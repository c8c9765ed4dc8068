"""nvidia-bug-report.sh, with the file name and the option --safe-mode of the script in NVIDIA's 390.48 driver."""

import gzip
import subprocess
import sys


def main() -> int:
    commands = [["dmesg"]] if "--safe-mode" in sys.argv else [["dmesg"], ["nvidia-smi", "-q", "-x"]]
    with gzip.open("nvidia-bug-report.log.gz", "wb") as log:
        log.write(b"Start of NVIDIA bug report log file.\n")
        for command in commands:
            log.write(subprocess.run(command, capture_output=True, check=False).stdout)
    print("Running nvidia-bug-report.sh... complete.")
    return 0
