"""Seeded machines, written out as each tool would. `machines.py FOLDER` saves some for fuzzing."""

import itertools
import random
import sys
from pathlib import Path


class Machine:
    """Two sockets with two switches each. NVLinks, peer access and rates are drawn at random."""

    def __init__(self, seed, count=None):
        draw = random.Random(seed)
        self.gpus = range(count or draw.randint(2, 12))
        self.pairs = list(itertools.permutations(self.gpus, 2))
        self.switch = sorted(draw.randrange(4) for _ in self.gpus)
        self.nics = [draw.choice(self.switch) for _ in range(draw.randrange(3))]
        self.nvlinks = {}
        for a, b in itertools.combinations(self.gpus, 2):
            self.nvlinks[a, b] = self.nvlinks[b, a] = draw.choice([0, 0, 1, 2, 12])
        self.access = {pair: bool(self.nvlinks[pair] or draw.randrange(2)) for pair in self.pairs}
        self.staged = {pair: draw.randint(100, 3000) / 100 for pair in self.pairs}
        self.peer = {pair: draw.randint(100, 30000) / 100 for pair in self.pairs}

    def link(self, a, b):
        count = self.nvlinks[a, b]
        return f"NV{count}" if count else path(self.switch[a], self.switch[b])

    def each(self, value):
        return {pair: value(*pair) for pair in self.pairs}

    def grid(self, labels, diagonal, cell, corner=""):
        rows = [[corner, *labels]]
        rows += [
            [labels[a], *(diagonal if a == b else cell(a, b) for b in self.gpus)] for a in self.gpus
        ]
        return "".join("\t".join(map(str, row)) + "\n" for row in rows)


def path(one, other):
    return "PIX" if one == other else "NODE" if one // 2 == other // 2 else "SYS"


def address(gpu):
    return f"0000:{gpu + 1:02x}:00.0"


# Each format gives its text, and what each key of a pair must then hold.


def nvidia_smi(m):
    labels = [f"GPU{gpu}" for gpu in m.gpus] + [f"NIC{nic}" for nic in range(len(m.nics))]
    switches = m.switch + m.nics
    lines = ["\t".join(["", *labels, "CPU Affinity", "NUMA Affinity", "GPU NUMA ID"])]
    for a, label in enumerate(labels):
        cells = [
            m.link(a, b) if (a, b) in m.nvlinks else path(switches[a], own)
            for b, own in enumerate(switches)
        ]
        cells[a] = " X "
        affinity = ["0-7,16-23", str(switches[a] // 2), "", "N/A"] if a in m.gpus else []
        lines.append("\t".join([label, *cells, *affinity]))
    lines += ["", "Legend:", "", "  X    = Self", "NIC Legend:"]
    lines += [f"  NIC{nic}: mlx5_{nic}" for nic in range(len(m.nics))]
    return "\n".join(lines) + "\n", {"link": m.each(m.link)}


def nvidia_smi_p2p(m):
    text = m.grid([f"GPU{gpu}" for gpu in m.gpus], "X", lambda *p: "OK" if m.access[p] else "CNS")
    return text, {"peer_access": m.access}


def amd_table(m, title, labels, diagonal):
    links = m.each(lambda *pair: "XGMI" if m.nvlinks[pair] else "PCIE")
    return f"{title}\n" + m.grid(labels, diagonal, lambda *pair: links[pair]), {"link": links}


def rocm_smi(m):
    return amd_table(m, "=== Link Type between two GPUs ===", [f"GPU{gpu}" for gpu in m.gpus], 0)


def amd_smi(m):
    return amd_table(m, "LINK TYPE TABLE:", [address(gpu) for gpu in m.gpus], "SELF")


def xpu_smi(m):
    links = m.each(lambda *pair: m.link(*pair).replace("NV", "XL"))
    labels = [f"GPU {gpu // 2}/{gpu % 2}" for gpu in m.gpus]
    return m.grid(labels, "S", lambda *pair: links[pair]), {"link": links}


def p2p_test(m):
    text = "".join(
        f"Device: {gpu}, Test GPU, pciBusID: {gpu + 1:x}, pciDeviceID: 0, pciDomainID:0\n"
        for gpu in m.gpus
    )
    text += "P2P Connectivity Matrix\n" + m.grid(m.gpus, 1, lambda *p: int(m.access[p]), "D\\D")
    for state, rates in ("Disabled", m.staged), ("Enabled", m.peer):
        text += f"Unidirectional P2P={state} Bandwidth Matrix (GB/s)\n"
        text += m.grid(m.gpus, "900.00", lambda *p, rates=rates: f"{rates[p]:.2f}", "D\\D")
    measured = m.each(
        lambda *p: {"staged": m.staged[p], **({"peer": m.peer[p]} if m.access[p] else {})}
    )
    return text, {"peer_access": m.access, "measured": measured}


def nvbandwidth(m):
    text = "Running device_to_device_memcpy_write_ce.\n"
    text += "memcpy CE GPU(row) <- GPU(column) bandwidth (GB/s)\n"
    text += m.grid(m.gpus, "N/A", lambda *p: f"{m.peer[p]:.2f}" if m.access[p] else "N/A")
    return text, {"measured": m.each(lambda *p: {"peer": m.peer[p]} if m.access[p] else {})}


def tree(m, socket, switch, device):
    """Nests the devices in the opening and closing tags of their switches and sockets."""
    text = ""
    for node in range(2):
        text += socket[0].format(node=node, mask=1 << node)
        for own in 2 * node, 2 * node + 1:
            devices = "".join(device(gpu) for gpu in m.gpus if m.switch[gpu] == own)
            text += switch[0] + devices + switch[1]
        text += socket[1]
    return text


def nccl_xml(m):
    def device(a):
        links = "".join(
            f'<nvlink target="{address(b)}" count="{m.nvlinks[a, b]}" tclass="0x030200"/>\n'
            for b in m.gpus
            if m.nvlinks.get((a, b))
        )
        return (
            f'<pci busid="{address(a)}" class="0x030200" link_speed="16.0 GT/s PCIe" '
            f'link_width="16">\n<gpu dev="{a}" sm="80">\n{links}</gpu></pci>\n'
        )

    body = tree(
        m, ('<cpu numaid="{node}">\n', "</cpu>\n"), ('<pci class="0x060400">\n', "</pci>\n"), device
    )
    links = m.each(lambda *pair: m.link(*pair).replace("NODE", "PHB"))
    return f'<system version="1">\n{body}</system>\n', {"link": links}


def hwloc_xml(m):
    bridge = '<object type="Bridge">\n'

    def device(gpu):
        return (
            f'{bridge}<object type="PCIDev" pci_busid="{address(gpu)}" pci_type="0302 [10de:0001]">'
            f'<object type="OSDev" gp_index="{gpu + 50}" name="nvml{gpu}"/></object></object>\n'
        )

    socket = ('<object type="Package" nodeset="0x{mask}">\n', "</object>\n")
    body = tree(m, socket, (3 * bridge, 3 * "</object>"), device)
    indexes = " ".join(f"OSDev:{gpu + 50}" for gpu in m.gpus)
    values = " ".join(str(25000 * m.nvlinks.get((a, b), 0)) for a in m.gpus for b in m.gpus)
    body += (
        f'<distances2hetero nbobjs="{len(m.gpus)}" name="NVLinkBandwidth">\n'
        f"<indexes>{indexes}</indexes>\n<u64values>{values}</u64values></distances2hetero>\n"
    )
    links = m.each(lambda *pair: "NVLINK" if m.nvlinks[pair] else m.link(*pair))
    return f'<topology version="3.0">\n{body}</topology>\n', {"link": links}


TABLES = [nvidia_smi, nvidia_smi_p2p, rocm_smi, amd_smi, xpu_smi, p2p_test, nvbandwidth]
FORMATS = [*TABLES, nccl_xml, hwloc_xml]

if __name__ == "__main__":
    for render, count in itertools.product(FORMATS, (2, 4)):
        Path(sys.argv[1], f"{render.__name__}-{count}").write_text(render(Machine(1, count))[0])
