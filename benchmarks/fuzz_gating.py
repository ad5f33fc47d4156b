"""Fuzz the readers of gating templates and FlowJo workspaces.

    python benchmarks/fuzz_gating.py template|workspace [SECONDS] [SEED]

Seeds are the real files in CYTOTOPICS_DATA. Each mutant is read and, if accepted, applied to
events. Anything but a result or an InputError is a find, and so is a warning or a slow case.
Finds are saved in the temporary folder that the run names.
"""

import copy
import csv
import io
import os
import random
import sys
import tempfile
import time
import traceback
import warnings
from collections import Counter
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd

from cytotopics.cells.event_files import open_events
from cytotopics.cells.gating.flowjo.workspace import read_workspace
from cytotopics.cells.gating.opencyto.placing import fit_groups, fit_guide, place_gates
from cytotopics.cells.gating.opencyto.template_table import read_template
from cytotopics.cells.gating.views import view_gates
from cytotopics.cells.panel.channels import find_channel
from cytotopics.errors import InputError

DATA = Path(os.environ.get("CYTOTOPICS_DATA", Path(__file__).parents[2] / "shared" / "data"))
GATING = DATA / "fcs" / "gating"
SLOW_SECONDS = 5

NUMBERS = ["0", "1", "-1", "2", "3", "20", "0.5", "0.999999", "1e-300", "1e-9", "1e29", "-1e29"]
NUMBERS += ["1e308", "1e999", "Inf", "-Inf", "NaN", "", "1,5", "2000", "-0", "9" * 400, "²"]
WORDS = [
    "root",
    "/",
    "*",
    "+",
    "-",
    "+/-",
    "++",
    "-/++/-",
    "a:b",
    "!cd3",
    "cd3|cd4+",
    "/cd3",
    "cd3",
    "cd4+",
]
WORDS += ["TRUE", "NA", "NULL", "patient", "cd4+:cd8+", "CD3", "CD3,CD4", "é\0", "c(", ")", '"']
METHODS = {
    "mindensity": ["gate_range", "min", "max", "adjust", "positive"],
    "tailgate": ["tol", "bias", "adjust", "num_peaks", "ref_peak", "auto_tol", "side", "min"],
    "quantileGate": ["probs", "min", "max"],
    "flowClust": [
        "K",
        "neg",
        "pos",
        "quantile",
        "target",
        "cutpoint_method",
        "cutpoint_min",
        "transitional",
        "translation",
        "transitional_angle",
    ],
    "singletGate": ["prediction_level", "maxit", "wider_gate"],
    "boundary": ["min", "max"],
    "mindensity2": ["gate_range", "min", "max", "adjust", "peaks"],
    "polygon": ["x", "y"],
    "refGate": [],
    "boolGate": [],
    "polyFunctions": [],
}
CHANNELS = ["FSC-A", "FSC-H", "SSC-A", "CD14 19", "L_D", "LD", "CD3", "CD4", "CD8", "CD38", "HLA"]
CHANNELS += ["CCR7", "CD45RA"]
TAGS = ["Population", "NotNode", "AndNode", "EllipsoidGate", "PolygonGate", "RectangleGate", "log"]
TAGS += ["biex", "linear", "logicle", "fasinh", "Sample", "Subpopulations", "vertex", "CurlyQuad"]
EXTRA_GATES = """<Subpopulations>
<NotNode name="N"><Dependents><Dependent name="E"/></Dependents></NotNode>
<OrNode name="O"><Dependents><Dependent name="N"/><Dependent name="E"/></Dependents></OrNode>
<Population name="E"><Gate><EllipsoidGate eventsInside="0">
<dimension><fcs-dimension name="FSC-H"/></dimension>
<dimension><fcs-dimension name="SSC-H"/></dimension><foci>{}</foci><edge>{}</edge>
</EllipsoidGate></Gate></Population></Subpopulations>"""
EXTRA_SCALES = [
    '<logicle T="262144" W="0.5" M="4.5" A="0"><parameter name="FSC-H"/></logicle>',
    '<fasinh T="262144" M="4" A="0.5"><parameter name="SSC-H"/></fasinh>',
    '<log offset="10" decades="4.5"><parameter name="SSC-A"/></log>',
]


def damage(content, rng):
    """Flip, drop, repeat or cut off bytes."""
    at, width = rng.randrange(len(content)), rng.choice([1, 1, 4, 40])
    middle = rng.choice([b"", rng.randbytes(width), content[at : at + width] * 3])
    return content[:at] + middle + (content[at + width :] if rng.random() < 0.9 else b"")


class Templates:
    suffix = ".csv"

    def __init__(self):
        paths = [*sorted(GATING.glob("template_*.csv")), DATA / "melanoma" / "gating_template.csv"]
        self.seeds = [list(csv.reader(path.read_text().splitlines())) for path in paths]
        rng = np.random.default_rng(0)
        shape = (300, len(CHANNELS))
        values = rng.normal(1000, 150, shape) + 2000 * (rng.random(shape) < 0.6)
        values[:, 9], values[:, 7] = 7, values[:, 7].round(-3)
        events = pd.DataFrame(values, columns=CHANNELS)
        self.draws = {"a": events, "b": events[:60], "c": events[:0]}

    def mutant(self, rng):
        rows = copy.deepcopy(rng.choice(self.seeds))[: rng.choice([3, 4, 6, 7, 20])]
        for _ in range(rng.choice([1, 1, 1, 2, 4])):
            row, column = rng.choice(rows[1:]), rng.randrange(10)
            move = rng.randrange(7)
            if move == 0:
                row[column] = rng.choice(WORDS + NUMBERS)
            elif move == 1:
                row[column] = rng.choice(rows)[rng.choice([column, 0])]
            elif move == 2:
                rows.insert(rng.randrange(1, len(rows)), list(row))
            elif move == 3:
                row[column] = damage(f"{row[column]} ".encode(), rng).decode("latin-1")
            else:
                row[4] = rng.choice(list(METHODS))
                if rng.random() < 0.7:
                    wide = row[4] == "singletGate" or (row[4] == "flowClust" and rng.random() < 0.5)
                    row[1], row[3] = rng.choice("+-"), ",".join(rng.sample(CHANNELS, 1 + wide))
                row[5] = self.arguments(row[4], rows, rng)
                row[6:8] = rng.choice([["", ""], ["TRUE", "patient"], ["TRUE", "4"]])
        text = io.StringIO()
        csv.writer(text).writerows(rows)
        return text.getvalue().encode()

    def arguments(self, method, rows, rng):
        if not METHODS[method]:
            return ":".join(rng.choice(rows)[0] for _ in range(rng.randint(1, 2)))
        values = ["TRUE", "FALSE", '"left"', '"quantile"', '"min_density"', *NUMBERS]
        values += [f"c({rng.choice(NUMBERS)}, {rng.choice(NUMBERS)})" for _ in range(8)]
        values += ["1", "2", "3", "0.5", "0.01", "1500", "c(1500, 2500)"] * 4
        names = rng.sample(METHODS[method], rng.randint(0, 2))
        return ", ".join(f"{name} = {rng.choice(values)}" for name in names)

    def use(self, path):
        template = read_template(path).bind(
            lambda name: find_channel(name, CHANNELS, [""] * len(CHANNELS))
        )
        groups = pd.DataFrame("x", index=list(self.draws), columns=list(template.group_columns))
        guide = fit_guide(template, self.draws, groups, 0)
        type(guide).model_validate_json(guide.model_dump_json())
        fit_groups(template, guide, self.draws, groups)
        view_gates(place_gates(template, guide, self.draws["a"]), self.draws["a"])
        template.population(template.rules[-1].name)


class Workspaces:
    suffix = ".wsp"

    def __init__(self):
        self.file = open_events(GATING / "mouse_lymphocytes.fcs")
        self.chunk = next(self.file.chunks())[:300]
        self.seed = ElementTree.parse(GATING / "mouse_lymphocytes.wsp").getroot()
        for parent in list(self.seed.iter()):
            for child in list(parent):
                spare = parent is self.seed and child.tag != "SampleList"
                keyword = child.tag == "Keyword" and child.get("name") != "$FIL"
                if spare or keyword or child.tag == "Graph":
                    parent.remove(child)
        vertex = '<vertex><coordinate value="{}"/><coordinate value="{}"/></vertex>'.format
        edge = vertex(96, 90) + vertex(61, 161) + vertex(67, 113) + vertex(90, 139)
        gates = EXTRA_GATES.format(vertex(62.8, 157.4) + vertex(94.2, 93.6), edge)
        self.seed.find(".//Subpopulations").extend(ElementTree.fromstring(gates))
        self.seed.find(".//Transformations").extend(map(ElementTree.fromstring, EXTRA_SCALES))

    def mutant(self, rng):
        root = copy.deepcopy(self.seed)
        by_tag = {}
        for parent in root.iter():
            for child in parent:
                by_tag.setdefault(child.tag, []).append((parent, child))
        for _ in range(rng.randint(1, 3)):
            parent, element = rng.choice(rng.choice(list(by_tag.values())))
            other = rng.choice(rng.choice(list(by_tag.values())))[1]
            move, key = rng.randrange(9), rng.choice(list(element.attrib) or ["name"])
            if move == 0 and element in parent:
                parent.remove(element)
            elif move == 1:
                parent.append(copy.deepcopy(rng.choice([element, other])))
            elif move == 2:
                element.tag = rng.choice(TAGS)
            elif move == 3:
                element.attrib.pop(key, None)
            elif move == 4:
                element.set(key, rng.choice([*other.attrib.values(), "N", "O", "Time"]))
            else:
                element.set(key, rng.choice(NUMBERS))
        return ElementTree.tostring(root, "utf-8", xml_declaration=True)

    def use(self, path):
        drawn = read_workspace(path).match({"a": self.file}).gates["a"]
        drawn = type(drawn).model_validate_json(drawn.model_dump_json())
        values = drawn.scaler(self.file.channels)(self.chunk)
        counts = {gate: int(mask.sum()) for gate, mask in drawn.tree.apply(values).items()}
        drawn.disagreements(counts, len(values))
        view_gates(drawn.tree, pd.DataFrame(values, columns=drawn.tree.channels))


def main(kind, seconds="600", seed="0"):
    target = {"template": Templates, "workspace": Workspaces}[kind]()
    folder = Path(tempfile.mkdtemp(prefix=f"fuzz-{kind}-"))
    path, rng, tally = folder / f"case{target.suffix}", random.Random(seed), Counter()
    warnings.simplefilter("error")
    while time.process_time() < float(seconds):
        content = target.mutant(rng)
        path.write_bytes(damage(content, rng) if rng.random() < 0.15 else content)
        started, outcome = time.process_time(), "read"
        try:
            target.use(path)
        except InputError:
            outcome = "refused"
        except Exception as error:
            frames = traceback.extract_tb(error.__traceback__)
            last = next(frame for frame in reversed(frames) if "cytotopics" in frame.filename)
            outcome = f"{type(error).__name__} at {Path(last.filename).name}:{last.lineno}"
        if tally.total() > 100 and time.process_time() - started > SLOW_SECONDS:
            outcome = "slow"
        if outcome not in ("read", "refused") and not tally[outcome]:
            print(outcome, path.rename(folder / f"find{len(tally)}{target.suffix}"), flush=True)
        tally[outcome] += 1
        if tally.total() % 1000 == 0:
            print(f"{time.process_time():.0f} s: {dict(tally)}", flush=True)
    print(f"{tally.total():,} cases in {folder}: {dict(tally)}")
    return int(bool(tally.keys() - {"read", "refused"}))


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
