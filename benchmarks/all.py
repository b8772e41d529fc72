"""Every table of docs/figures.md, in its order. It takes about five hours on two cores.

python benchmarks/all.py DATA_FOLDER [--peers FOLDER] [--only NAME ...]
"""

import argparse
import subprocess
import sys
import tempfile
import venv
from pathlib import Path

from measure import print_machine

HERE = Path(__file__).parent
NAMES = ("speed", "estimates", "wired", "nnin", "nosdic", "honn", "device", "commands", "splitting")


def peer(folder: Path, work: Path) -> list[object]:
    """The peer gets an environment of its own."""
    venv.create(work, with_pip=True)
    python = work / "bin" / "python"
    install = [python, "-m", "pip", "install", "-q", "-r", folder / "requirements.txt"]
    subprocess.run(install, check=True, stdout=sys.stderr)
    return ["--peer", python, folder / "alkaid_mlp.py"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds the sets that docs/figures.md lists")
    parser.add_argument("--peers", type=Path, help="holds alkaid_mlp.py and its requirements.txt")
    parser.add_argument("--only", choices=NAMES, nargs="+", default=NAMES)
    data, peers, names = vars(parser.parse_args()).values()
    print_machine()
    failed = []
    with tempfile.TemporaryDirectory() as work:
        for name in names:
            print(f"\n## {name}", flush=True)
            command = {
                "estimates": [HERE / "estimates.py", "--verify"],
                "splitting": [HERE.parent / "examples" / "node_splitting.py"],
            }.get(name, [HERE / f"{name}.py", data.resolve()])
            if name == "wired" and peers:
                command += peer(peers.resolve(), Path(work, "peer"))
            if subprocess.run([sys.executable, *command], cwd=work, check=False).returncode:
                failed.append(name)
    sys.exit(f"These failed: {', '.join(failed)}" if failed else 0)


if __name__ == "__main__":
    main()
