"""with_proofs.py TOOL COMMAND...: runs a command with proofs for every pair of stand-in devices.

The devices are all alike, so two are proven and their records copied. Proving the 64 pairs of
eight devices would take longer than the tests that need them.
"""

import json
import os
import subprocess
import sys
from pathlib import Path


def ask(tool, *arguments):
    small = {**os.environ, "FAKE_CUDA_MEMORY": "16M"}  # proofs grow with a device's memory
    return json.loads(subprocess.check_output([tool, *arguments, "--json"], env=small))


def main(tool, *command):
    devices = ask(tool, "devices")["devices"]
    uuids = [device["uuid"] for device in devices if device["name"].startswith("cuda:")]
    ask(tool, "explain", "--ranks", "cuda:0,cuda:1", "--sizes", "4K")
    (path,) = Path(os.environ["XDG_CACHE_HOME"], "gpuferry").glob("proofs-*.json")
    proofs = json.loads(path.read_text())
    from_first = [pair for pair in proofs["pairs"] if uuids[0] in pair["key"]["src"]]
    models = {pair["key"]["src"] == pair["key"]["dst"]: pair for pair in from_first}
    identity = from_first[0]["key"]["src"]
    names = [identity.replace(uuids[0], uuid) for uuid in uuids]
    proofs["pairs"] = [
        {**models[src == dst], "key": {**models[src == dst]["key"], "src": src, "dst": dst}}
        for src in names
        for dst in names
    ]
    path.write_text(json.dumps(proofs))
    os.execv(command[0], command)


if __name__ == "__main__":
    main(*sys.argv[1:])
