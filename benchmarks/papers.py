"""Our counterpart of every results table and curve in the three papers. Measured sets need SCOTOPIC_DATA."""

import subprocess
import sys
from pathlib import Path

DEADLINE_S = 1800

if __name__ == "__main__":
    for script in sorted(Path(__file__).parent.glob("*/paper.py")):
        print(f"\n== {script.parent.name}", flush=True)
        subprocess.run([sys.executable, script], check=True, timeout=DEADLINE_S)
